#include "scenarios/harness/scenario.h"
#include "scenarios/harness/training.h"

namespace placelab::scenarios {

SCENARIO(multi_worker, can_it_change,
         "The same training across 1, 2 and 4 processes, each with one GPU. Only the chief starts "
         "with the right weights.") {
  if (!has_mpi()) throw Skip{"this build has no MPI"};
  double worst = 0;
  for (const int workers : {1, 2, 4}) {
    const Json result =
        run_workers(workers, {"train", s.on_cuda() ? "--gpu=cuda" : "--gpu=virtual"});
    s.check(result["replicas"] == workers, "each worker has a replica");
    s.check(result["copies_agree"] == true, "the copies have the same bits after every step");
    s.check(result["last_loss"] < result["first_loss"].get<double>() / 2,
            "the loss is at least halved");
    worst = std::max(worst, result["error"].get<double>());
  }

  s.judge({"A strategy scales out.", Verdict::holds, verdict(worst <= 1e-5),
           fmt::format("After {} steps on 1, 2 and 4 workers, the weights were within {:.1e} of "
                       "float64's on one "
                       "device. The training sweep shows when that also saves time.",
                       kTrainingSteps, worst)});
}

}  // namespace placelab::scenarios
