// Internal. Names the files that people bring by mistake, and says how to get a graph instead.
#pragma once

#include <string_view>

namespace placelab {

inline constexpr std::string_view kHowToExport =
    "To export a graph, use tf.saved_model.save(model, \"folder\"), or model.export(\"folder\") in "
    "Keras 3, and give that folder.";

/// Throws if the bytes bear the mark of another format.
void reject_other_formats(std::string_view bytes);
/// For binary data that did not parse as a graph: says what it is, or where it is cut off.
[[noreturn]] void reject_binary(std::string_view bytes, std::string_view name);
/// Whether the first field looks like a NodeDef.
bool starts_with_node(std::string_view bytes);

}  // namespace placelab
