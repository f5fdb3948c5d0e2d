#include "core/graph/device_name.h"

#include "tests/testing.h"

namespace placelab {
namespace {

std::string parsed(std::string_view text) {
  const std::optional<DeviceName> name = DeviceName::parse(text);
  return name ? to_string(*name) : "malformed";
}

std::string merged(const char* a, const char* b, bool soft) {
  const auto name = DeviceName::parse_scope(a).merged(DeviceName::parse_scope(b), soft);
  return name ? to_string(*name) : "conflict";
}

TEST(DeviceName, ReadsWhatThePlacerReads) {
  EXPECT_EQ(parsed("/"), "");
  EXPECT_EQ(parsed("/gpu:1/task:2/job:ps"), "/job:ps/task:2/device:GPU:1");
  EXPECT_EQ(parsed("/device:GPU"), "/device:GPU:*");
  EXPECT_EQ(parsed("/job:a/job:*/CPU:*"), "/device:CPU:*");
  EXPECT_EQ(parsed("/device:gpu:0"), "/device:gpu:0");
  for (const auto* bad : {"GPU:0", "/gpu", "/tpu:0", "/gpu:-1", "/gpu:0x", "/job:1a",
                          "/task:", "/gpu:99999999999", "1"}) {
    EXPECT_EQ(parsed(bad), "malformed") << bad;
  }
}

TEST(DeviceName, ReadsWhatPeopleWrite) {
  for (const auto* text : {"gpu:1", "/Gpu:1", "GPU:1/", "device:gpu:1"}) {
    EXPECT_EQ(to_string(DeviceName::parse_scope(text)), "/device:GPU:1");
  }
  EXPECT_ERROR(DeviceName::parse_scope("/cuda:0"), "cannot read 'cuda:0'");
  EXPECT_ERROR(DeviceName::parse_scope("/cpu:0/gpu:0"), "two device types");
}

TEST(DeviceName, SoftMergingForgetsTypeAndIdButNeverTheJob) {
  EXPECT_EQ(merged("/job:a", "GPU:1", false), "/job:a/device:GPU:1");
  EXPECT_EQ(merged("GPU:0", "GPU:1", false), "conflict");
  EXPECT_EQ(merged("GPU:0", "GPU:1", true), "/device:GPU:*");
  EXPECT_EQ(merged("/task:1/GPU:1", "CPU:1", true), "/task:1");
  EXPECT_EQ(merged("/job:a", "/job:b", true), "conflict");
}

}  // namespace
}  // namespace placelab
