#include "core/graph/device_name.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <vector>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

// Each of these two takes "*" or a value from the front of `text`.
bool consume_word(std::string_view& text, Symbol& word) {
  word = {};
  if (consume(text, "*")) return true;
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0])) == 0) return false;
  const auto* end = std::find_if(text.begin(), text.end(),
                                 [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  word = Symbol(text.substr(0, end - text.begin()));
  return consume(text, word.view());
}

bool consume_number(std::string_view& text, int& number) {
  number = DeviceName::kAny;
  if (consume(text, "*")) return true;
  if (text.starts_with('-')) return false;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

bool consume_field(std::string_view& text, DeviceName& name) {
  if (consume(text, "/job:")) return consume_word(text, name.job);
  if (consume(text, "/replica:")) return consume_number(text, name.replica);
  if (consume(text, "/task:")) return consume_number(text, name.task);
  if (consume(text, "/device:")) {
    name.id = DeviceName::kAny;
    return consume_word(text, name.type) && (!consume(text, ":") || consume_number(text, name.id));
  }
  const bool cpu = consume(text, "/cpu:") || consume(text, "/CPU:");
  if (!cpu && !consume(text, "/gpu:") && !consume(text, "/GPU:")) return false;
  name.type = Symbol(cpu ? "CPU" : "GPU");
  return consume_number(text, name.id);
}

// One segment of a scope, in the spelling that parse() reads.
std::string normalised(std::string_view segment) {
  const bool spelled_out = consume(segment, "device:");
  const std::string_view head = segment.substr(0, segment.find(':'));
  const std::string type = upper(head);
  const bool known = type == "CPU" || type == "GPU" || (type == "TPU" && !spelled_out);
  if (!known && !spelled_out) return fmt::format("/{}", segment);
  return fmt::format("/device:{}{}", known ? type : head, segment.substr(head.size()));
}

}  // namespace

std::optional<DeviceName> DeviceName::parse(std::string_view text) {
  DeviceName name;
  if (text == "/") return name;
  while (!text.empty()) {
    if (!consume_field(text, name)) return std::nullopt;
  }
  return name;
}

DeviceName DeviceName::parse_scope(std::string_view text) {
  DeviceName name;
  for (std::string_view rest = text; !rest.empty(); consume(rest, "/")) {
    const std::string_view segment = rest.substr(0, rest.find('/'));
    rest.remove_prefix(segment.size());
    if (segment.empty()) continue;
    const std::optional<DeviceName> field = parse(normalised(segment));
    if (!field) {
      reject(
          "'{}' is not a device name: cannot read '{}'. Write \"/GPU:0\", \"CPU\" or "
          "\"/job:J/replica:R/task:T/device:TYPE:ID\".",
          text, segment);
    }
    if (!name.type.empty() && !field->type.empty()) reject("'{}' names two device types", text);
    name = name.overlaid(*field);
  }
  return name;
}

DeviceName DeviceName::local(std::string_view type, int id) {
  static const Symbol localhost("localhost");
  return {localhost, 0, 0, Symbol(type), id};
}

DeviceName DeviceName::overlaid(const DeviceName& top) const {
  return {top.job.empty() ? job : top.job, top.replica == kAny ? replica : top.replica,
          top.task == kAny ? task : top.task, top.type.empty() ? type : top.type,
          top.id == kAny ? id : top.id};
}

std::optional<DeviceName> DeviceName::merged(const DeviceName& other, bool soft) const {
  DeviceName ours = other.overlaid(*this);
  const DeviceName theirs = overlaid(other);
  if (ours == theirs) return ours;
  if (!soft || ours.job != theirs.job || ours.replica != theirs.replica ||
      ours.task != theirs.task) {
    return std::nullopt;
  }
  if (ours.type != theirs.type) ours.type = {};
  ours.id = kAny;
  return ours;
}

std::string DeviceName::brief() const {
  const bool here = local(type.view(), id).compatible_with(*this);
  if (!here || type.empty()) return to_string(*this);
  return id == kAny ? type.str() : fmt::format("{}:{}", type, id);
}

std::string to_string(const DeviceName& name) {
  std::string text;
  if (!name.job.empty()) text += fmt::format("/job:{}", name.job);
  if (name.replica != DeviceName::kAny) text += fmt::format("/replica:{}", name.replica);
  if (name.task != DeviceName::kAny) text += fmt::format("/task:{}", name.task);
  if (name.type.empty()) return text;
  return fmt::format("{}/device:{}:{}", text, name.type,
                     name.id == DeviceName::kAny ? "*" : std::to_string(name.id));
}

}  // namespace placelab
