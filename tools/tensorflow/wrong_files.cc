#include "tools/tensorflow/wrong_files.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "core/graph/error.h"
#include "tools/tensorflow/varint.h"

namespace placelab {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUseFolder = "Give the SavedModel's folder, or its saved_model.pb.";
constexpr std::string_view kUsePython =
    "The command of the Python package takes it where Keras is installed: python -m placelab.";
constexpr std::string_view kUseMeta = "Give the checkpoint's .meta file, if it has one.";

[[noreturn]] void refuse(std::string_view what, std::string_view advice = "") {
  reject("it is {}, not a TensorFlow graph. {}{}{}", what, advice, advice.empty() ? "" : " ",
         kHowToExport);
}

// One field of a protobuf message, which may be cut short.
struct Field {
  std::uint64_t number;
  bool is_integer;
  std::string_view bytes;
  bool whole = true;
};

// Empty at the end, and at the kinds of field that no outer message of TensorFlow's has.
std::optional<Field> take_field(std::string_view& bytes) {
  const std::optional<std::uint64_t> tag = take_varint(bytes);
  if (!tag || *tag < 8 || (*tag % 8 != 0 && *tag % 8 != 2)) return std::nullopt;
  const std::optional<std::uint64_t> size = take_varint(bytes);
  if (!size || *tag % 8 == 0) return Field{*tag / 8, *tag % 8 == 0, {}, size.has_value()};
  const Field field{*tag / 8, false, bytes.substr(0, *size), *size <= bytes.size()};
  bytes.remove_prefix(field.bytes.size());
  return field;
}

// Empty unless the message starts with a name and an op.
std::string_view node_name(std::string_view message) {
  const std::optional<Field> name = take_field(message);
  const std::optional<Field> op = take_field(message);
  const auto is_word = [](const std::optional<Field>& field, std::uint64_t number) {
    return field && field->number == number && !field->bytes.empty() &&
           std::all_of(field->bytes.begin(), field->bytes.end(),
                       [](unsigned char c) { return c >= ' '; });
  };
  return is_word(name, 1) && is_word(op, 2) ? name->bytes : "";
}

// Follows the field that is cut short, and keeps the last node that it passes.
bool is_truncated(std::string_view message, int depth, std::string_view& last_node) {
  while (const std::optional<Field> field = take_field(message)) {
    const std::string_view name = field->number <= 3 ? node_name(field->bytes) : "";
    if (!name.empty()) last_node = name;
    if (field->whole) continue;
    if (name.empty() && depth < 4) is_truncated(field->bytes, depth + 1, last_node);
    return true;
  }
  return false;
}

}  // namespace

bool starts_with_node(std::string_view bytes) {
  const std::optional<Field> first = take_field(bytes);
  return first && first->number == 1 && !node_name(first->bytes).empty();
}

void reject_other_formats(std::string_view bytes) {
  const auto has = [&](size_t offset, std::string_view mark) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(mark);
  };
  if (bytes.empty()) reject("it is empty");
  if (has(0, "version https://git-lfs"))
    refuse("a Git LFS pointer", "Run 'git lfs pull' to fetch the real file.");
  if (has(0, "PK\x03\x04")) {
    if (bytes.find("config.json") == std::string_view::npos)
      refuse("a zip archive", "Unpack it first.");
    refuse("a Keras .keras archive, with layers and weights", kUsePython);
  }
  if (has(0, "\x89HDF")) refuse("an HDF5 file, such as a Keras .h5 model", kUsePython);
  if (has(4, "TFL3"))
    refuse("a TensorFlow Lite model (.tflite)",
           "It has no devices; use the model that it was converted from.");
  if (has(257, "ustar\0"sv) || has(257, "ustar  \0"sv)) refuse("a tar archive", "Unpack it first.");
  if (bytes.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"))
    refuse("a checkpoint's .index file, which lists weights", kUseMeta);
  if (has(0, "model_checkpoint_path")) refuse("a list of checkpoints", "Give its folder.");
  if (has(0, "<!DOCTYPE") || has(0, "<!doctype") || has(0, "<html"))
    refuse("a web page", "Download the raw file.");
}

void reject_binary(std::string_view bytes, std::string_view name) {
  if (name.ends_with(".xplane.pb")) refuse("a profile", "Use placelab diagnose.");
  // Raw weights have no mark of their own.
  if (name.find(".data-") != std::string_view::npos || name.ends_with(".data"))
    refuse("a checkpoint's .data file, which holds weights", kUseMeta);
  std::set<std::uint64_t> integers;
  std::set<std::uint64_t> messages;
  for (std::string_view rest = bytes; const std::optional<Field> field = take_field(rest);) {
    (field->is_integer ? integers : messages).insert(field->number);
  }
  if (integers.contains(2) && bytes.size() < 1000)
    refuse("a SavedModel's fingerprint.pb", kUseFolder);
  if (integers.contains(1) && messages.contains(7))
    refuse("an ONNX model", "Use the TensorFlow model that it was converted from.");
  if (!starts_with_node(bytes) &&
      bytes.substr(0, 200).find("_tf_keras") != std::string_view::npos) {
    refuse("a SavedModel's keras_metadata.pb", kUseFolder);
  }
  std::string_view node;
  const bool cut = is_truncated(bytes, 0, node);
  if (!node.empty() && cut)
    reject("it is truncated: it ends at byte {}, in or after node '{}'", bytes.size(), node);
  if (cut && (bytes[0] == '\x08' || bytes[0] == '\n'))
    reject("it is truncated: it ends at byte {}, before the first node", bytes.size());
  if (messages.contains(4) && messages.size() <= 2 && !messages.contains(1))
    reject("it has no nodes");
  reject(
      "it is not a GraphDef, a MetaGraphDef or a SavedModel; or it is damaged, or nests messages "
      "past the limit of 100. {}",
      kHowToExport);
}

}  // namespace placelab
