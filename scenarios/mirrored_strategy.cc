#include "scenarios/harness/scenario.h"
#include "scenarios/harness/training.h"

namespace placelab::scenarios {

SCENARIO(mirrored_strategy, can_it_change,
         "A variable of 10 in a mirrored scope on two GPUs, and its square. Then a network is "
         "trained on 1 to 4 replicas.") {
  Strategy strategy(s.devices(2));
  const Scope mirrored = strategy.scope();
  const EagerVariable v = strategy.variable(strategy.scalar(10.F), "v");

  const Ran outside = s.run("As published, outside run", strategy, [&] {
    return PerReplica{strategy.square(strategy.read(v), "square")};
  });
  s.expect_values(outside.value(), {100});
  s.check(outside.devices_of("Square").size() == 1, "outside run there is just one square");

  const Ran inside = s.run("Inside run", strategy, [&] {
    return strategy.run([&](Replica& r) {
      return r.square(r.read(v, fmt::format("read_{}", r.id())), fmt::format("square_{}", r.id()));
    });
  });
  for (const Tensor& value : inside.values) s.expect_values(value, {100});
  s.expect_placed(inside.op("read_1"), "GPU:1", "resource");

  double worst = 0;
  for (const auto& [cpus, gpus] : {std::pair(1, 1), {1, 2}, {3, 0}, {4, 0}}) {
    Strategy trained(s.devices(gpus, {.cpus = cpus}));
    const Json result = train(trained);
    s.check(result["copies_agree"] == true, "the copies have the same bits after every step");
    s.check(result["last_loss"] < result["first_loss"].get<double>() / 2,
            "the loss is at least halved");
    worst = std::max(worst, result["error"].get<double>());
  }
  s.check(worst <= 1e-5, "the weights are those of float64 on one device");

  s.judge({"Variables are replicated, and work is spread.", Verdict::holds,
           verdict(join(inside.devices_of("Square")) == "GPU:0, GPU:1"),
           fmt::format("But only inside run: as published, the square is outside it and is "
                       "computed once. After {} "
                       "training steps on 1 to 4 replicas, the weights were within {:.1e} of "
                       "float64's on one device.",
                       kTrainingSteps, worst)});
}

}  // namespace placelab::scenarios
