#include "tests/testing.h"

namespace placelab {
namespace {

TEST(Eager, AScopeIsAlwaysAWholeName) {
  Eager eager(local_devices({.cpus = 2, .virtual_gpus = 2}));
  const auto device = [&] { return brief(eager.scalar(1.F).device()); };
  EXPECT_EQ(device(), "GPU:0");
  EXPECT_EQ(eager.on("CPU", device), "CPU:0");
  const Scope second = eager.device("GPU:1");
  EXPECT_EQ(eager.on("CPU", device), "CPU:1");
  const Scope cleared = eager.device(std::nullopt);
  EXPECT_EQ(device(), "GPU:0");
}

TEST(Eager, NoTwoOpsShareAName) {
  Eager eager(virtual_gpus(0));
  std::vector<std::string> names;
  for (const char* wanted : {"x", "x", "x_1", "x_2", "x"})
    names.push_back(eager.scalar(1, wanted).placement().name);
  EXPECT_EQ(join(names, " "), "x x_1 x_1_1 x_2 x_3");
}

TEST(Eager, IsSoftUnlessAskedNotToBe) {
  Eager soft(virtual_gpus(1));
  EXPECT_EQ(soft.on("GPU:3", [&] { return soft.scalar(1.F); }).placement().reason_code,
            "soft_missing_device");
  EXPECT_ERROR(soft.on("/job:ps", [&] { return soft.scalar(1.F); }), "InvalidArgument: .*/job:ps");
  EXPECT_ERROR(soft.cast(soft.scalar(4), DType::string), "NotFound: Cast .*has no kernel");

  Eager strict(virtual_gpus(1), {.soft_placement = false});
  const Scope gpu = strict.device("GPU:0");
  EXPECT_ERROR(strict.relu(strict.scalar(1)), "InvalidArgument: .*no kernel there");
}

TEST(Eager, AVariableOutranksTheScope) {
  Eager eager(virtual_gpus(1));
  const EagerVariable v = eager.on("CPU", [&] { return eager.variable(eager.scalar(1.F), "v"); });
  const Scope gpu = eager.device("GPU");
  EXPECT_EQ(eager.assign_add(v, eager.scalar(2.F)).placement().reason,
            "It uses the variable 'v', which is on CPU:0, although it asked for GPU:0.");
  EXPECT_ERROR(v.handle.tensor(), "Use read");
  EXPECT_THAT(eager.fetch(eager.read(v)).to_doubles(), ElementsAre(3));
}

TEST(Eager, Int32DataStaysOnTheHost) {
  Eager eager(virtual_gpus(1));
  const EagerTensor y = eager.neg(eager.scalar(1));
  EXPECT_EQ(brief(y.device()), "GPU:0");
  EXPECT_EQ(brief(y.backing_device()), "CPU:0");
}

TEST(Eager, PinsSmallIntegerOpsOnlyIfAsked) {
  Eager eager(virtual_gpus(1), {.pin_small_ops = true});
  const auto device = [&](DType dtype, std::int64_t size) {
    return brief(
        eager.neg(eager.on("CPU", [&] { return eager.constant(Tensor::filled(dtype, {size}, 1)); }))
            .device());
  };
  EXPECT_EQ(device(DType::int64, 64), "CPU:0");
  EXPECT_EQ(device(DType::int64, 65), "GPU:0");
  EXPECT_EQ(device(DType::float32, 1), "GPU:0");
}

TEST(Eager, FollowsTheCopyPolicy) {
  std::vector<std::string> log;
  const auto outcome = [&](CopyPolicy policy, DType dtype, const char* op) {
    Eager eager(virtual_gpus(1), {.copy_policy = policy,
                                  .log = [&](const std::string& line) { log.push_back(line); }});
    const EagerTensor x =
        eager.on("CPU", [&] { return eager.constant(Tensor::filled(dtype, {}, 1)); });
    return error_of([&] { eager.apply(op, {x}); });
  };
  EXPECT_EQ(outcome(CopyPolicy::silent, DType::float32, "Neg"), "no error");
  EXPECT_THAT(outcome(CopyPolicy::explicit_only, DType::float32, "Neg"),
              HasSubstr("conflicting devices"));
  EXPECT_EQ(outcome(CopyPolicy::explicit_only, DType::float32, "Identity"), "no error");
  EXPECT_EQ(outcome(CopyPolicy::explicit_only, DType::int32, "Neg"), "no error");  // A host port.
  EXPECT_THAT(outcome(CopyPolicy::explicit_only, DType::int32, "ZerosLike"),
              HasSubstr("conflicting"));
  EXPECT_EQ(outcome(CopyPolicy::silent_for_int32, DType::int32, "ZerosLike"), "no error");
  EXPECT_THAT(outcome(CopyPolicy::silent_for_int32, DType::float32, "Neg"),
              HasSubstr("conflicting"));
  EXPECT_THAT(log, IsEmpty());
  EXPECT_EQ(outcome(CopyPolicy::warn, DType::float32, "Neg"), "no error");
  EXPECT_THAT(log, ElementsAre(HasSubstr("input #0 of Neg was expected to be on GPU:0")));
}

TEST(Eager, KeepsACopyAndLogsEachOp) {
  std::vector<std::string> log;
  Eager eager(virtual_gpus(1), {.log_placement = true,
                                .log = [&](const std::string& line) { log.push_back(line); }});
  const EagerTensor x = eager.on("CPU", [&] { return eager.scalar(2.F); });
  EXPECT_EQ(eager.trace([&] { eager.add(eager.neg(x), x); }).transfers.size(), 1);
  EXPECT_EQ(log.back(),
            "Executing op AddV2 in device /job:localhost/replica:0/task:0/device:GPU:0");
}

TEST(Eager, FreesWhatIsNoLongerHeld) {
  const Devices devices = virtual_gpus(1);
  Eager eager(devices);
  eager.neg(eager.read(eager.variable(eager.scalar(1.F))));
  EXPECT_EQ(devices.memory(1).usage().in_use_bytes, 0);
}

}  // namespace
}  // namespace placelab
