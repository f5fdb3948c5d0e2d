#include "tools/commands/kernel_history.h"

#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// Some releases are not built in, and the kernel may have come with one of those.
std::string since_text(Release since) {
  const auto before = std::prev(std::ranges::find(builtin_releases(), since));
  return fmt::format("since {}{}", since.name(),
                     before->minor + 1 == since.minor
                         ? ""
                         : fmt::format(" or earlier (not in {})", before->name()));
}

}  // namespace

std::optional<Release> gpu_since(const KernelListing::Op& op, const std::string& type) {
  std::optional<Release> since;
  for (const auto& [release, types] : op.history) {
    if (!release.rocm)
      since = has_kernel(types, type) ? std::optional(since.value_or(release)) : std::nullopt;
  }
  return since;
}

std::vector<std::string> describe_history(const KernelListing::Op& op, const std::string& type) {
  if (op.history.empty()) return {};
  const Release oldest = op.history.front().release;
  const std::string kernel = "a GPU kernel" + (type.empty() ? "" : " for " + type);
  const std::optional<Release> since = gpu_since(op, type);
  std::vector<std::string> earlier;
  std::map<Release, std::vector<std::string>> added;
  for (const auto& [release, types] : op.history) {
    if (release.rocm) continue;
    if (has_kernel(types, type) && (!since || release < *since)) earlier.push_back(release.name());
    if (release != newest_release() || !types || !type.empty()) continue;
    for (const std::string& each : *types) {
      if (const auto own = gpu_since(op, each); own && own != since) added[*own].push_back(each);
    }
  }
  std::vector<std::string> lines;
  if (since) {
    lines.push_back(fmt::format(
        "TensorFlow has had {} {}.", kernel,
        since == oldest ? fmt::format("since {} or earlier", oldest.name()) : since_text(*since)));
  } else if (earlier.empty()) {
    lines.push_back(fmt::format("No CUDA build of TensorFlow from {} to {} has {}.", oldest.name(),
                                newest_release().name(), kernel));
  }
  if (!earlier.empty())
    lines.push_back(fmt::format("TensorFlow {} had {}, and a later version dropped it.",
                                join(earlier), kernel));
  for (const auto& [release, types] : added)
    lines.push_back(
        fmt::format("The GPU kernel has supported {} {}.", join(types), since_text(release)));
  return lines;
}

std::vector<std::string> describe_back_ends(const KernelListing& listing,
                                            const KernelListing::Op& op) {
  const auto kernel = [&](const KernelListing::Types& types) {
    if (listing.dtype || !types || types->empty())
      return fmt::format("{} GPU kernel{}", has_kernel(types) ? "a" : "no",
                         listing.dtype ? " for " + to_string(*listing.dtype) : "");
    return "GPU kernels for " + join(*types);
  };
  std::vector<std::string> lines;
  if (listing.catalog->knows_xla)
    lines.push_back(fmt::format("XLA has {}.", kernel(xla_types(op))));
  for (const auto& [release, types] : op.history) {
    if (release.rocm)
      lines.push_back(fmt::format("ROCm, in TensorFlow {}.{}, has {}.", release.major,
                                  release.minor, kernel(types)));
  }
  return lines;
}

}  // namespace placelab
