// What the unit tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "placelab.h"

namespace placelab {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// "InvalidArgument: the message", or "no error".
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return fmt::format("{}: {}", error.code(), error.what());
  }
  return "no error";
}

#define EXPECT_ERROR(statement, pattern) \
  EXPECT_THAT(error_of([&] { statement; }), ::testing::ContainsRegex(pattern))

inline Devices virtual_gpus(int count) {
  return local_devices({.cuda_gpus = 0, .virtual_gpus = count});
}
inline std::string brief(const std::string& device) {
  return DeviceName::parse_scope(device).brief();
}

/// For tests that run on each of "cpu", "virtual" and "cuda", or some of them.
class OnDriver : public ::testing::TestWithParam<std::string> {
 protected:
  /// Empty, with the test marked as skipped, if there are too few cards.
  std::optional<Devices> devices(int gpus, DeviceOptions options = {}) {
    options.cuda_gpus = GetParam() == "cuda" ? gpus : 0;
    options.virtual_gpus = GetParam() == "virtual" ? gpus : 0;
    try {
      return local_devices(options);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
      [&] { GTEST_SKIP() << error.what(); }();
      return std::nullopt;
    }
  }
};

#define RUN_ON(Suite, ...)                                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

}  // namespace placelab
