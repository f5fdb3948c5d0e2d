// Internal.
#pragma once

#include <filesystem>
#include <string_view>

namespace placelab {

/// A file or a folder that is written beside its target, and takes its place only when it is whole.
/// Until then, an exception, SIGINT, SIGTERM or SIGHUP removes it; the signal then takes its
/// course. Failures throw std::system_error.
class StagedOutput {
 public:
  explicit StagedOutput(const std::filesystem::path& target);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  ~StagedOutput();

  /// Nothing is there at first.
  const std::filesystem::path& path() const { return path_; }
  /// These make the file `to`, which is path() or in it, with the owner and mode of any `like`.
  static void write(const std::filesystem::path& to, std::string_view contents,
                    const std::filesystem::path& like);
  static void copy(const std::filesystem::path& to, const std::filesystem::path& like);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
};

}  // namespace placelab
