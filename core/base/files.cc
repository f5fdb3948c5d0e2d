#include "core/base/files.h"

#include <iconv.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_file(const std::string& path, std::int64_t limit_bytes) {
  const std::unique_ptr<std::FILE, Closer> file(std::fopen(path.c_str(), "rb"));
  if (!file) {
    const ErrorCode code = errno == ENOENT ? ErrorCode::not_found : ErrorCode::invalid_argument;
    throw Error(code, "{}", last_error());
  }
  const auto check_size = [&](std::uintmax_t size) {
    if (std::cmp_greater(size, limit_bytes))
      reject("it is past the limit of {}", bytes_text(static_cast<double>(limit_bytes)));
  };
  std::string text;
  std::error_code no_size;  // A pipe has none.
  if (const std::uintmax_t size = std::filesystem::file_size(path, no_size); !no_size) {
    check_size(size);
    text.reserve(size);
  }
  std::array<char, 1 << 16> chunk{};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    check_size(text.size() + count);
    text.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) reject("{}", last_error());
  return text;
}

std::string TextDecoder::decode(std::string bytes, bool is_last) {
  if (std::exchange(is_first_, false)) {
    if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
      iconv_t opened = iconv_open("UTF-8", "UTF-16");
      if (reinterpret_cast<std::intptr_t>(opened) == -1) reject("it is UTF-16. Save it as UTF-8");
      utf16_.reset(opened, iconv_close);
    }
  }
  if (!utf16_) return bytes;
  pending_ += bytes;
  std::string text(2 * pending_.size(), '\0');
  char* in = pending_.data();
  char* out = text.data();
  size_t in_left = pending_.size();
  size_t out_left = text.size();
  iconv(utf16_.get(), &in, &in_left, &out, &out_left);
  if (in_left > 0 && (is_last || errno != EINVAL))
    reject("it starts as UTF-16, and goes on as something else");
  pending_.erase(0, pending_.size() - in_left);
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace placelab
