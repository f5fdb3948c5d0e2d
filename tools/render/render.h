// Internal.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace placelab {

struct Analysis;
using Json = nlohmann::ordered_json;

struct Section {
  static constexpr size_t kAll = SIZE_MAX;

  std::string title;  ///< Empty for an opening paragraph.
  /// Those that start with a space go on from the one before.
  std::vector<std::string> lines;
  size_t shown = 5;  ///< In a terminal.
};

/// What a command found, in each form. Every form keeps users' text as text.
struct Report {
  bool placed = true;
  std::vector<Section> sections;
  /// Its nodes and copies are listed in the JSON and the page. Null for a report on no model.
  std::shared_ptr<const Analysis> analysis;
  /// Each adds to the JSON, in turn.
  std::vector<std::function<void(Json&)>> details;

  /// Unless it has no lines.
  void add(Section section);

  std::string text() const;
  std::string json() const;
  /// One page, which needs no other file.
  std::string html() const;
};

}  // namespace placelab
