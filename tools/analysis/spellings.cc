#include "tools/analysis/spellings.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr std::string_view kWrapping = " \t\r\n'\"[]()<>";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

}  // namespace

Shape typed_shape(std::string_view text) {
  std::string plain = lower(text);
  for (const std::string_view separator : {"x", "×", "*", ";"})
    plain = replaced(plain, separator, ", ");
  std::string_view rest = trimmed(plain, kWrapping);
  for (const std::string_view prefix : {"tf.", "tensorshape", "shape"}) consume(rest, prefix);
  rest = trimmed(rest, kWrapping);
  if (rest.ends_with(',')) rest.remove_suffix(1);  // As in Python's (8,).
  Shape shape;
  for (size_t begin = 0; !rest.empty() && begin <= rest.size();) {
    const size_t end = std::min(rest.find(',', begin), rest.size());
    const std::string part = replaced(std::string(rest.substr(begin, end - begin)), "\t", " ");
    if (trimmed(part).empty()) reject("a dimension is missing");
    if (begin > 0 && part.size() == 3 && part[0] == '0')
      reject("',{}' may be a dimension, or the end of a number in the thousands", part);
    for (const std::string_view dim : split(part)) {
      const bool open = dim == "?" || dim == "none" || dim == "null";
      const auto size = open ? Shape::kUnknown : to_number(dim);
      if (!size) reject("'{}' is not a dimension", dim);
      shape.push_back(*size);
    }
    begin = end + 1;
  }
  return shape;
}

DeviceName typed_device(std::string_view text) {
  std::string name;
  for (const std::string_view segment : split(trimmed(text, kWrapping), '/')) {
    const std::string field = replaced(std::string(segment), " ", "");
    const std::string key = lower(field.substr(0, field.find(':')));
    const std::string value = field.substr(key.size());
    if (key == "job" || key == "replica" || key == "task") {
      name += fmt::format("/{}{}", key, value);
    } else if (key == "device" || key == "physical_device") {
      name += "/device" + upper(value);
    } else if (key == "cuda") {
      name += "/GPU" + value;
    } else {
      name += "/" + field;
    }
  }
  return DeviceName::parse_scope(name);
}

double typed_tolerance(std::string_view text) {
  const bool is_percent = trimmed(text).ends_with('%');
  const std::string_view digits = trimmed(text, " %+");
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || !(number >= 0) ||
      (!is_percent && number >= 1))
    reject("write the tolerance as 10% or 0.1, not '{}'", text);
  return is_percent ? number / 100 : number;
}

DType typed_dtype(std::string_view text) {
  static const std::map<std::string_view, std::string_view> aliases = {
      {"float", "float32"}, {"fp32", "float32"}, {"double", "float64"}, {"fp64", "float64"},
      {"half", "float16"},  {"fp16", "float16"}, {"bf16", "bfloat16"},  {"boolean", "bool"}};
  const std::string plain = lower(text);
  std::string_view name = trimmed(plain, kWrapping);
  for (const std::string_view prefix : {"dtype:", "tf.", "np.", "numpy.", "dt_"})
    consume(name, prefix);
  name = trimmed(name, kWrapping);
  const std::optional<DType> dtype = parse_dtype(aliases.contains(name) ? aliases.at(name) : name);
  if (!dtype)
    reject("'{}' is not a type. Write it as TensorFlow's Python does, such as float32 or int64.",
           text);
  return *dtype;
}

}  // namespace placelab
