// Internal.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <optional>
#include <string_view>

namespace placelab {

/// Takes one from the front. Empty, with `bytes` as they were, if it is damaged or cut short.
inline std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                            static_cast<int>(std::min<size_t>(bytes.size(), 10)));
  std::uint64_t number = 0;
  if (!in.ReadVarint64(&number)) return std::nullopt;
  bytes.remove_prefix(in.CurrentPosition());
  return number;
}

}  // namespace placelab
