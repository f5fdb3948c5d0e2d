// Internal. From a file's bytes to its messages.
#pragma once

#include <google/protobuf/text_format.h>

#include <string>
#include <vector>

#include "tools/tensorflow/schema.pb.h"

namespace placelab {

inline constexpr std::int64_t kMaxFileBytes = INT32_MAX;  // Protobuf's own limit.

struct Parsed {
  Parsed();

  google::protobuf::Arena arena;
  google::protobuf::Message* root = nullptr;
  proto::MetaGraph* meta = nullptr;  ///< The chosen one, unless the root is a graph.
  int meta_index = -1;               ///< If the root is a SavedModel.
  proto::Graph* graph = nullptr;
  bool gzipped = false;
  std::string text;  ///< As UTF-8, if it was text.
  std::vector<std::string> warnings;
};

/// Tells the kind by content. `name` only helps to say what a file that is no graph is.
void parse_model(std::string bytes, std::string_view name, const std::vector<std::string>& tags,
                 Parsed& parsed);

/// Throws with the line. `places` may be null.
void parse_text(const std::string& text, google::protobuf::Message& message,
                google::protobuf::TextFormat::ParseInfoTree* places = nullptr);

}  // namespace placelab
