#include "scenarios/harness/training.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

namespace placelab::scenarios {
namespace {

std::string beside_this_program(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace

Json train(Strategy& strategy, int seed) {
  const Network network;
  Trainer trainer(strategy, network, seed);
  std::vector<double> losses;
  bool copies_agree = true;
  for (int step = 0; step < kTrainingSteps; ++step) {
    losses.push_back(trainer.step());
    copies_agree = trainer.copies_agree() && copies_agree;
  }
  const std::vector<Tensor> weights = trainer.weights()[0];
  Json result = {{"replicas", strategy.replicas()},
                 {"first_loss", losses.front()},
                 {"last_loss", losses.back()},
                 {"copies_agree", copies_agree},
                 {"error", weight_error(weights, train_in_float64(network, kTrainingSteps))}};
  for (const Tensor& weight : weights) result["weights"].push_back(weight.to_doubles());
  return result;
}

bool has_mpi() {
  return PLACELAB_WITH_MPI && std::filesystem::exists(beside_this_program("worker"));
}

Json run_workers(int count, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {beside_this_program("mpirun-local"), std::to_string(count),
                                    beside_this_program("worker")};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  std::FILE* output = std::tmpfile();
  if (output == nullptr) throw Error(ErrorCode::internal, "cannot make a temporary file");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Scope clean_up([&] {
    posix_spawn_file_actions_destroy(&actions);
    std::fclose(output);
  });
  posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
  pid_t job = 0;
  int status = 0;
  if (posix_spawn(&job, argv[0], &actions, nullptr, argv.data(), environ) != 0 ||
      waitpid(job, &status, 0) < 0 || status != 0 || std::fseek(output, 0, SEEK_SET) != 0) {
    throw Error(ErrorCode::aborted, "'worker {}' failed on {} workers", join(arguments, " "),
                count);
  }
  return Json::parse(output);
}

}  // namespace placelab::scenarios
