#include "tools/files/staged_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <tuple>

#include "core/base/interrupt.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 1 << 20;

std::mutex writers_mutex;
int writers = 0;
std::atomic<int> held_signal = 0;

void hold(int signal) { held_signal = signal; }

// A program's own handlers stay as they are.
void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction now{};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler == from) std::signal(signal, to);
  }
}

void stop_if_asked() {
  if (held_signal != 0) throw std::system_error(EINTR, std::generic_category());
  poll_interrupt();
}

template <class T>
T checked(T result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

struct File {
  File(const fs::path& path, int flags, mode_t mode = 0)
      : descriptor(checked(open(path.c_str(), flags | O_CLOEXEC, mode))) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor); }

  const int descriptor;
};

// `next` gives the contents piece by piece, and then an empty one.
void create(const fs::path& to, const fs::path& like, const auto& next) {
  struct stat old{};
  const bool inherits = stat(like.c_str(), &old) == 0;
  const File file(to, O_WRONLY | O_CREAT | O_EXCL, inherits ? 0600 : 0666);
  if (inherits) {
    // Only root may give a file away, and some file systems have no modes.
    std::ignore = fchown(file.descriptor, old.st_uid, old.st_gid);
    fchmod(file.descriptor, old.st_mode & 0777);
  }
  for (std::string_view piece; !piece.empty() || !(piece = next()).empty();) {
    stop_if_asked();
    piece.remove_prefix(
        checked(::write(file.descriptor, piece.data(), std::min(piece.size(), kChunkBytes))));
  }
  checked(fsync(file.descriptor));
}

}  // namespace

StagedOutput::StagedOutput(const fs::path& target)
    : target_(fs::weakly_canonical(fs::absolute(target))) {
  if (!target_.has_filename()) target_ = target_.parent_path();
  static std::atomic<int> count = 0;
  path_ = fmt::format("{}.{}-{}.partial", target_.string(), getpid(), count++);
  fs::remove_all(path_);  // A killed process may have had this id.
  const std::scoped_lock lock(writers_mutex);
  if (writers++ == 0) replace_handlers(SIG_DFL, hold);
}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  const std::scoped_lock lock(writers_mutex);
  if (--writers > 0) return;
  replace_handlers(hold, SIG_DFL);
  if (const int signal = held_signal.exchange(0)) std::raise(signal);
}

void StagedOutput::write(const fs::path& to, std::string_view contents, const fs::path& like) {
  create(to, like, [&] { return std::exchange(contents, {}); });
}

void StagedOutput::copy(const fs::path& to, const fs::path& like) {
  const File source(like, O_RDONLY);
  std::string chunk(kChunkBytes, '\0');
  create(to, like, [&] {
    return std::string_view(chunk.data(),
                            checked(read(source.descriptor, chunk.data(), chunk.size())));
  });
}

void StagedOutput::commit() {
  stop_if_asked();
  fs::rename(path_, target_);
}

}  // namespace placelab
