// Internal. Each function throws an Error that gives the reason.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace placelab {

/// A failure or a signal leaves the old file as it was. Otherwise the new one has its mode.
void write_file(const std::string& path, std::string_view contents);
/// Throws if `path` is a file with anything in it, and `is_of_kind` is false or throws an Error.
void check_replaceable(const std::string& path, std::string_view kind,
                       const std::function<bool()>& is_of_kind);

}  // namespace placelab
