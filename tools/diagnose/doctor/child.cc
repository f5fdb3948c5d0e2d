#include "tools/diagnose/doctor/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "core/base/interrupt.h"
#include "core/base/scope.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr size_t kKeptBytes = 4 << 20;  // At each end.
constexpr auto kTick = std::chrono::milliseconds(10);

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// False if nothing came within a tick.
bool read_some(int pipe, std::string& output) {
  pollfd waiting{pipe, POLLIN, 0};
  if (poll(&waiting, 1, kTick.count()) <= 0) return false;
  std::array<char, 1 << 16> piece{};
  const ssize_t count = read(pipe, piece.data(), piece.size());
  if (count <= 0) {
    std::this_thread::sleep_for(kTick);
    return false;
  }
  output.append(piece.data(), count);
  if (output.size() > 3 * kKeptBytes) output.erase(kKeptBytes, kKeptBytes);
  return true;
}

}  // namespace

ChildRun run_child(std::vector<std::string> words, std::vector<std::string> variables,
                   double limit_s) {
  std::set<std::string> names;
  for (char* const* own = environ; *own != nullptr; ++own) variables.emplace_back(*own);
  for (const std::string& entry : std::exchange(variables, {})) {
    if (names.insert(entry.substr(0, entry.find('='))).second) variables.push_back(entry);
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error(ErrorCode::resource_exhausted, "no pipe: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  // It stays in this process's group, so that Ctrl-C ends it too.
  const int failure = posix_spawnp(&child, words[0].c_str(), &actions, nullptr,
                                   pointers_to(words).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  bool running = failure == 0;
  const Scope clean_up([&] {
    close(ends[0]);
    if (!running) return;
    kill(child, SIGKILL);
    // A process that hangs inside a driver cannot be killed, so the wait has an end.
    for (int i = 0; i < 200 && waitpid(child, nullptr, WNOHANG) == 0; ++i)
      std::this_thread::sleep_for(kTick);
  });
  if (failure != 0)
    throw Error(failure == ENOENT ? ErrorCode::not_found : ErrorCode::invalid_argument,
                "cannot run '{}': {}", words[0], std::strerror(failure));

  ChildRun run;
  const auto start = std::chrono::steady_clock::now();
  // The pipe's end is no sign, since the program's own children may hold it open.
  for (int status = 0; read_some(ends[0], run.output) || running;) {
    poll_interrupt();
    if (running && waitpid(child, &status, WNOHANG) != 0) {
      running = false;
      run.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      run.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    }
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > limit_s) {
      run.timed_out = running;
      break;
    }
  }
  return run;
}

}  // namespace placelab
