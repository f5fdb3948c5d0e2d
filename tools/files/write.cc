#include "tools/files/write.h"

#include <fstream>

#include "core/graph/error.h"
#include "tools/files/staged_output.h"

namespace placelab {

void write_file(const std::string& path, std::string_view contents) try {
  // A rename would replace a device, such as /dev/stdout, instead of writing to it.
  if (std::filesystem::is_other(path)) {
    if (std::ofstream(path, std::ios::binary) << contents << std::flush) return;
    throw std::system_error(errno, std::generic_category());
  }
  StagedOutput output(path);
  StagedOutput::write(output.path(), contents, path);
  output.commit();
} catch (const std::system_error& error) {
  reject("cannot write '{}': {}", path, error.code().message());
}

void check_replaceable(const std::string& path, std::string_view kind,
                       const std::function<bool()>& is_of_kind) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path, ignored))
    return;
  try {
    if (is_of_kind()) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it is something else.
  }
  reject("writing '{}' would overwrite a file that is no {}. Give another name, or delete it first",
         path, kind);
}

}  // namespace placelab
