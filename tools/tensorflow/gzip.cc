#include "tools/tensorflow/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr int kGzipWindow = 16 + MAX_WBITS;

void give(z_stream& stream, std::string_view input) {
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
}

void aim(z_stream& stream, std::string& output) {
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
}

void inflate_pieces(std::string_view packed, const auto& take) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  give(stream, packed);
  for (std::string piece(1 << 18, '\0');;) {
    aim(stream, piece);
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) reject("its gzip stream is truncated, at byte {}", packed.size());
    if (status != Z_OK && status != Z_STREAM_END) {
      reject("its gzip stream is damaged, near byte {}", packed.size() - stream.avail_in);
    }
    take(std::string_view(piece.data(), piece.size() - stream.avail_out));
    if (status != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return;
    inflateReset(&stream);  // A file may have several members.
  }
}

}  // namespace

std::string gunzip(std::string_view packed, std::int64_t limit_bytes) {
  std::int64_t size = 0;
  inflate_pieces(packed, [&](std::string_view piece) {
    size += std::ssize(piece);
    if (size > limit_bytes)
      reject("it expands past the limit of {}", bytes_text(static_cast<double>(limit_bytes)));
  });
  std::string plain;
  plain.reserve(size);
  inflate_pieces(packed, [&](std::string_view piece) { plain += piece; });
  return plain;
}

std::string gzip(std::string_view plain) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  give(stream, plain);
  aim(stream, packed);
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) throw Error(ErrorCode::internal, "gzip failed");
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace placelab
