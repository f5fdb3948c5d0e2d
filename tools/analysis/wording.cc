#include "tools/analysis/wording.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"

namespace placelab {
namespace {

std::string folded(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (letter != '_') plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> above(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string counted(std::int64_t count, std::string_view noun, std::string_view plural) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
  return fmt::format("{} {}{}", digits, count == 1 || plural.empty() ? noun : plural,
                     count == 1 || !plural.empty() ? "" : "s");
}

Suggestions::Suggestions(std::string_view wanted) : wanted_(folded(wanted.substr(0, 200))) {}

void Suggestions::consider(std::string_view name) {
  const std::string other = folded(name);
  const size_t allowed = std::min<size_t>(3, (wanted_.size() + 2) / 4 + 1);
  const size_t gap =
      std::max(other.size(), wanted_.size()) - std::min(other.size(), wanted_.size());
  const size_t distance = gap <= allowed ? edit_distance(wanted_, other) : SIZE_MAX;
  if (distance <= allowed && distance < wanted_.size()) {
    found_.emplace_back(distance, name);
  } else if (wanted_.size() > 2 && other.find(wanted_) != std::string::npos) {
    found_.emplace_back(allowed + gap, name);
  }
}

std::vector<std::string_view> Suggestions::closest() const {
  auto sorted = found_;
  std::sort(sorted.begin(), sorted.end());
  std::vector<std::string_view> names;
  for (const auto& [distance, name] : sorted) {
    if (names.size() == kNamesShown || (sorted[0].first <= 3 && distance > sorted[0].first)) break;
    if (std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  }
  return names;
}

std::string Suggestions::question() const {
  return found_.empty() ? "" : fmt::format(" Did you mean '{}'?", join(closest(), "' or '"));
}

}  // namespace placelab
