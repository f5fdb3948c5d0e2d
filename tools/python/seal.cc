// With seccomp, which binds every thread on any kernel since 3.17. Landlock would leave
// TensorFlow's running threads free on all but the newest.
#include "tools/python/seal.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab::python {
namespace {

constexpr std::string_view kRefused =
    "creat truncate truncate64 unlink unlinkat rmdir rename renameat renameat2 mkdir mkdirat "
    "mknod mknodat link linkat symlink symlinkat chmod fchmod fchmodat fchmodat2 chown fchown "
    "lchown fchownat utime utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr "
    "lremovexattr fremovexattr open_by_handle_at mount umount2 fork vfork execve execveat ptrace "
    "pidfd_send_signal socket connect bind";
// A filter cannot see their flags. Callers fall back on the older calls.
constexpr std::string_view kHidden = "openat2 clone3 io_uring_setup";

void check(int status) {
  if (status < 0)
    throw Error(ErrorCode::unimplemented, "seccomp is not available: {}", std::strerror(-status));
}

class Filter {
 public:
  Filter() {
    if (context_ == nullptr) check(-ENOMEM);
    check(seccomp_attr_set(context_, SCMP_FLTATR_CTL_TSYNC, 1));
  }
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;
  ~Filter() { seccomp_release(context_); }

  // A call that this machine lacks needs no rule.
  void refuse(std::string_view call, int error, const std::vector<scmp_arg_cmp>& only_if = {}) {
    const int number = seccomp_syscall_resolve_name(std::string(call).c_str());
    if (number >= 0)
      check(seccomp_rule_add_array(context_, SCMP_ACT_ERRNO(error), number, only_if.size(),
                                   only_if.data()));
  }
  void load() { check(seccomp_load(context_)); }

 private:
  scmp_filter_ctx context_ = seccomp_init(SCMP_ACT_ALLOW);
};

void load_filter(int gate) {
  Filter filter;
  for (const std::string_view call : split(kRefused)) filter.refuse(call, EPERM);
  for (const std::string_view call : split(kHidden)) filter.refuse(call, ENOSYS);
  const auto is_not = [](unsigned argument, int value) {
    return scmp_arg_cmp{argument, SCMP_CMP_NE, static_cast<scmp_datum_t>(value)};
  };
  for (const scmp_datum_t flag : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC}) {
    filter.refuse("open", EPERM, {{1, SCMP_CMP_MASKED_EQ, flag, flag}});
    filter.refuse("openat", EPERM, {is_not(0, gate), {2, SCMP_CMP_MASKED_EQ, flag, flag}});
  }
  filter.refuse("clone", EPERM, {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0}});
  for (const char* call : {"kill", "tgkill"}) filter.refuse(call, EPERM, {is_not(0, getpid())});
  filter.load();
}

// The two ends of a socketpair() have no address. Event loops wake themselves with one.
bool leads_outside(int socket) {
  const auto is_named = [&](auto* name_of) {
    sockaddr_storage address{};
    socklen_t size = sizeof(address);
    return name_of(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
           size > sizeof(sa_family_t);
  };
  return is_named(getsockname) || is_named(getpeername);
}

void disarm(int descriptor, int gate) {
  struct stat status{};
  const int mode = fcntl(descriptor, F_GETFL) & O_ACCMODE;
  if (fstat(descriptor, &status) != 0 || mode == O_RDONLY) return;
  const bool is_named_file = S_ISREG(status.st_mode) && status.st_nlink > 0;
  if (!is_named_file && !(S_ISSOCK(status.st_mode) && leads_outside(descriptor))) return;
  int harmless = -1;
  if (is_named_file && mode == O_RDWR) {
    harmless = open(fmt::format("/proc/self/fd/{}", descriptor).c_str(), O_RDONLY);
    lseek(harmless, lseek(descriptor, 0, SEEK_CUR), SEEK_SET);
  }
  if (harmless < 0) harmless = openat(gate, "/dev/null", O_WRONLY);
  if (dup2(harmless, descriptor) < 0) close(descriptor);
  close(harmless);
}

// As np.memmap makes them. One that cannot be mapped again can no longer be written.
void make_mappings_private() {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::string access;
    off_t offset = 0;
    fields >> std::hex >> begin >> dash >> end >> access >> offset;
    const std::string path = line.substr(std::min(line.find('/'), line.size()));
    if (access != "rw-s" || path.empty() || path.ends_with(" (deleted)")) continue;
    if (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) continue;
    void* start = reinterpret_cast<void*>(begin);  // NOLINT(performance-no-int-to-ptr)
    const int file = open(path.c_str(), O_RDONLY);
    if (file < 0 || mmap(start, end - begin, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, offset) == MAP_FAILED)
      mprotect(start, end - begin, PROT_READ);
    close(file);
  }
}

}  // namespace

void seal_process(int gate, const std::vector<int>& kept) {
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    descriptors.push_back(std::stoi(entry.path().filename()));
  load_filter(gate);
  for (const int descriptor : descriptors) {
    if (descriptor > STDERR_FILENO && std::ranges::count(kept, descriptor) == 0)
      disarm(descriptor, gate);
  }
  make_mappings_private();
}

}  // namespace placelab::python
