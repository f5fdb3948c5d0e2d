#include "kernels/gpu/virtual/virtual_driver.h"

#include "kernels/cpu/cpu_device.h"
#include "kernels/gpu/bodies.h"
#include "kernels/gpu/gpu_device.h"
#include "kernels/registry.h"
#include "tests/random_graph.h"
#include "tests/testing.h"

namespace placelab {
namespace {

Launch fill(Region out, const std::int64_t& count) {
  return {index_of<FillBody<std::uint8_t>>(Bodies()), {.out = out}, &count, 1};
}

void finish(Driver& driver) {
  const auto event = driver.make_event(false);
  driver.record(*event, Stream::compute);
  driver.synchronize(*event);
}

Devices with_faults(const std::shared_ptr<Faults>& faults) {
  return {{make_cpu_device(0), make_gpu_device(0, make_virtual_driver(1 << 20, faults), {}),
           make_gpu_device(1, make_virtual_driver(1 << 20, faults), {})},
          runtime_kernels()};
}

TEST(VirtualGpu, PoisonsFreshMemoryAndDefersWork) {
  const auto driver = make_virtual_driver(256);
  const Region region{driver->allocate(256), 256};
  EXPECT_EQ(driver->allocate(1), nullptr);
  driver->launch(fill(region, 256));
  EXPECT_TRUE(std::isnan(*region.as<float>()));
  finish(*driver);
  EXPECT_EQ(*region.as<float>(), 0);
}

TEST(VirtualGpu, SumsMoreElementsThanOneCallTakes) {
  const auto faults = std::make_shared<Faults>();
  faults->max_sum_elements = 7;
  Eager eager(with_faults(faults));
  for (const std::int64_t length : {1, 3, 7, 8, 100}) {
    std::vector<double> values(5 * length);
    std::iota(values.begin(), values.end(), 1);
    const EagerTensor sums = eager.sum(eager.constant(Tensor::of({5, length}, values)), {{1}});
    EXPECT_TRUE(sums.placement().is_on("GPU"));
    const std::vector<double> found = eager.fetch(sums).to_doubles();
    for (int row = 0; row < 5; ++row)
      EXPECT_EQ(found[row], row * length * length + length * (length + 1) / 2) << length;
  }
}

TEST(VirtualGpu, RejectsWhatARealOneWouldGetWrongQuietly) {
  const auto driver = make_virtual_driver(1024);
  const auto other = make_virtual_driver(1024);
  const Region own{driver->allocate(64), 64};
  std::array<std::byte, 64> host{};
  EXPECT_ERROR(driver->launch(fill({host.data(), 64}, 64)), "not in that memory");
  EXPECT_ERROR(driver->launch(fill({other->allocate(64), 64}, 64)), "not in that memory");
  EXPECT_ERROR(driver->launch(fill({own.data, 65}, 65)), "not in that memory");
  EXPECT_ERROR(driver->copy_in(Stream::upload, host.data(), own), "a copy's source");
  driver->launch(fill(own, 65));
  EXPECT_ERROR(finish(*driver), "wrote outside");
  driver->launch(fill(own, 64));
  driver->free(own.data);
  EXPECT_ERROR(finish(*driver), "freed memory");
}

TEST(VirtualGpu, AStepEndsWithItsWorkDone) {
  GraphBuilder g;
  const Output y = g.neg(g.scalar(2.F));
  const Devices devices = virtual_gpus(1);
  // Only a virtual GPU's memory can be read in place.
  EXPECT_EQ(*Session(g, devices).eval(y, {}, {.fetch_to_host = false}).data<float>(), -2);
}

TEST(VirtualGpu, AnyCallMayFailAndTheNextStepIsRight) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    const RandomGraph graph(seed, 1);
    const auto step = [&](Session& session) {
      session.eval(graph.init);
      return session.run(graph.fetches, graph.feeds())[1].to_doubles();
    };
    Session plain(graph.g, virtual_gpus(0), {.soft_placement = true});
    const std::vector<double> expected = step(plain);
    for (std::int64_t call = 0;; ++call) {
      const auto faults = std::make_shared<Faults>();
      const Devices devices = with_faults(faults);
      auto session =
          std::make_unique<Session>(graph.g, devices, SessionOptions{.soft_placement = true});
      faults->fail_at = call;
      const std::string error = error_of([&] { step(*session); });
      if (faults->calls <= call) break;
      ASSERT_THAT(error, HasSubstr("as was asked for")) << call;
      ASSERT_EQ(step(*session), expected) << call;
      session.reset();
      ASSERT_EQ(devices.memory(1).usage().in_use_bytes + devices.memory(2).usage().in_use_bytes, 0);
    }
  }
}

}  // namespace
}  // namespace placelab
