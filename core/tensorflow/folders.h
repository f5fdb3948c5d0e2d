// Internal. Models that are folders.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace placelab {

/// The file with the graph: `path` itself, a SavedModel's, that of the highest numbered version, or
/// a checkpoint's. Throws for a folder that has none.
std::string find_model(const std::string& path);

/// Copies a folder, following links, with other contents for the file at `changed` within it.
/// It works beside `target` and then renames, so a failure leaves nothing there.
void copy_folder(const std::filesystem::path& source, const std::filesystem::path& target,
                 const std::filesystem::path& changed, std::string_view contents);

}  // namespace placelab
