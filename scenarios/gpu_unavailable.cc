#include "kernels/gpu/discovery.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(gpu_unavailable, why_not_on_gpu,
         "Six ways for a machine with a GPU to offer none. Discovery is given the facts of each.") {
  const CudaFacts healthy{.built = true,
                          .driver_version = 12040,
                          .runtime_version = 12040,
                          .oldest_capability = 75,
                          .cards = {{"T4", 75, std::int64_t{15} << 30, std::int64_t{15} << 30}}};
  s.check(diagnose(healthy).usable.size() == 1, "a healthy machine has its card");

  struct Case {
    std::string_view code;
    std::string_view remedy;
    void (*spoil)(CudaFacts&);
  };
  const std::vector<Case> cases = {
      {"not_built", "toolkit", [](CudaFacts& f) { f = {}; }},
      {"no_driver", "install its driver", [](CudaFacts& f) { f.driver_version = 0; }},
      {"old_driver", "Update the driver",
       [](CudaFacts& f) { f.driver_version = 11040, f.driver_too_old = true; }},
      {"old_card", "ARCHITECTURES=61", [](CudaFacts& f) { f.cards[0] = {"GTX 1080", 61}; }},
      {"hidden", "Unset", [](CudaFacts& f) { f.cards = {}, f.visible_devices = "-1"; }},
      {"memory_taken", "other process", [](CudaFacts& f) { f.cards[0].free_bytes = 40 << 20; }},
  };

  GraphBuilder g;
  const Output y = g.sqrt(g.constant({1.F, 4.F, 9.F}, "x"), "y");
  bool always_on_cpu = true;
  std::vector<std::string> causes;
  for (const auto& [code, remedy, spoil] : cases) {
    CudaFacts facts = healthy;
    spoil(facts);
    const GpuDiagnosis found = diagnose(facts);
    const GpuProblem& problem = found.problems.at(0);
    s.check(problem.code == code && problem.fix.find(remedy) != std::string::npos,
            fmt::format("'{}' is named, with its remedy", code));
    s.expect_error(ErrorCode::unavailable, {remedy}, [&] { choose_cards(facts, 1); });
    Session session(g, s.devices(static_cast<int>(choose_cards(facts).size())));
    const Ran ran = s.run(causes.empty() ? "In each case" : "", session, {y});
    always_on_cpu = always_on_cpu && ran.op("y").is_on("CPU");
    causes.push_back(fmt::format("\"{}\"", problem.message));
  }

  s.judge({"Each silently puts the work on the CPU.", Verdict::holds, verdict(always_on_cpu),
           "No step failed, unless it insisted on a card.  'placelab devices' names each cause, "
           "with a remedy. For these made-up "
           "machines it says:  " +
               join(causes, " ")});
}

}  // namespace placelab::scenarios
