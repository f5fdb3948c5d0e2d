// Internal. Models that are folders.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace placelab {

/// The file with the graph: `path` itself, a SavedModel's, that of the highest numbered version, or
/// a checkpoint's. Throws for a folder that has none.
std::string find_model(const std::string& path);

/// The files that make one model with the graph in `file`, that included: weights, assets, indexes.
std::vector<std::filesystem::path> files_of_model(const std::filesystem::path& file);
/// The files in a folder, at any depth, whose names say that they may be graphs.
std::vector<std::filesystem::path> graphs_in(const std::filesystem::path& folder);

/// New contents, by a file's path as graphs_in() gives it.
using ChangedFiles = std::map<std::filesystem::path, std::string>;

/// Copies a folder, following links. The copy stands alone: its `checkpoint` files name its own
/// weights, and a changed SavedModel loses its fingerprint. A failure leaves nothing at `target`.
void copy_folder(const std::filesystem::path& source, const std::filesystem::path& target,
                 const ChangedFiles& changed);

}  // namespace placelab
