#include "kernels/calibrate.h"

#include "tests/testing.h"

namespace placelab {
namespace {

class Calibrate : public OnDriver {};
RUN_ON(Calibrate, "virtual", "cuda");

// The figures are times, so only their form is checked: reading refuses any that is not positive.
TEST_P(Calibrate, GivesAProfileThatCanBeRead) {
  const std::optional<Devices> found = devices(GetParam() == "virtual" ? 2 : 1);
  if (!found) return;
  const Calibration tiny{.scale = 1e-3};
  Profile profile{"test", calibrate_cpu(tiny)};
  calibrate_gpu(*found, 4, tiny, profile);
  const Profile read = parse_profile(to_json(profile));
  EXPECT_EQ(read.cpu.source, "measured");
  EXPECT_THAT(read.cpu.assumed, IsEmpty());
  EXPECT_EQ(read.gpu.value().sms, 4);
  EXPECT_EQ(read.link.assumed.empty(), found->size() > 2);
}

}  // namespace
}  // namespace placelab
