// scripts/mpirun-local preloads this into Open MPI's launcher, which listens on every address
// whatever its options say. Here that becomes loopback.
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) int bind(int socket, const sockaddr* given,
                                                           socklen_t size) noexcept {
  sockaddr_in four{};
  sockaddr_in6 six{};
  const void* address = given;
  if (size >= sizeof(four) && given->sa_family == AF_INET) {
    address = std::memcpy(&four, given, size = sizeof(four));
    if (four.sin_addr.s_addr == htonl(INADDR_ANY)) four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  } else if (size >= sizeof(six) && given->sa_family == AF_INET6) {
    address = std::memcpy(&six, given, size = sizeof(six));
    if (IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)) six.sin6_addr = in6addr_loopback;
  }
  return static_cast<int>(syscall(SYS_bind, socket, address, size));
}
