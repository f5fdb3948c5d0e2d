#include "tools/tensorflow/releases.h"

#include <re2/re2.h>

#include <algorithm>

#include "builtin_catalogs.h"
#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {

// A word such as "cpu" or "macos" names a build with other kernels, and so is not passed over.
std::optional<Release> Release::parse(std::string_view typed) {
  static const RE2 kSpelling(
      R"((?:tensorflow|tf|nightly|gpu|rocm|and-cuda|cuda|[-_ =~v\[\]])*(\d{1,3})\.(\d{1,3}))"
      R"((?:[-.*x+](?:[-.*x+\d]|rc|dev|post|nv)*|rc\d+)?(?:[-_ +(]*(?:rocm|cuda)[\d.]*\)?)?)");
  const std::string plain = lower(trimmed(typed, " \t\r\n'\""));
  Release release{plain.find("rocm") != std::string::npos};
  if (!RE2::FullMatch(plain, kSpelling, &release.major, &release.minor)) return std::nullopt;
  return release;
}

std::string Release::name() const {
  return fmt::format("{}.{}{}", major, minor, rocm ? "-rocm" : "");
}

const std::vector<Release>& builtin_releases() {
  static const std::vector<Release> releases = [] {
    std::vector<Release> all;
    for (const auto& [name, json] : kBuiltinCatalogs) all.push_back(Release::parse(name).value());
    std::ranges::sort(all);
    return all;
  }();
  return releases;
}

Release nearest_release(Release wanted) {
  return std::ranges::min(builtin_releases(), {}, [&](Release release) {
    return std::pair(release.rocm != wanted.rocm, std::abs(1000 * (release.major - wanted.major) +
                                                           release.minor - wanted.minor));
  });
}

Release newest_release() { return nearest_release({.major = 999}); }

}  // namespace placelab
