#include <malloc.h>
#include <sys/mman.h>

#include <cstdint>
#include <vector>

#include "tools/cli/commands.h"

namespace {

// A large graph is millions of small allocations, whose page faults were a quarter of its time. So
// the heap grows in one step, in huge pages where the system has them. All of this is only advice.
void prepare_heap() {
  constexpr int kStep = 256 << 20;
  constexpr std::uintptr_t kHugePage = 2 << 20;
  mallopt(M_TOP_PAD, kStep);            // NOLINT(concurrency-mt-unsafe): there is one thread.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // NOLINT(concurrency-mt-unsafe)
  std::vector<char> grows_the_heap;
  grows_the_heap.reserve(kHugePage);
  auto* start = grows_the_heap.data() + kHugePage;
  madvise(start - reinterpret_cast<std::uintptr_t>(start) % kHugePage, kStep - kHugePage,
          MADV_HUGEPAGE);
}

}  // namespace

int main(int argc, char** argv) {
  prepare_heap();
  return placelab::cli::run(argc, argv);
}
