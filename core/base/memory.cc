#include "core/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "core/base/scope.h"
#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::int64_t kPage = 4096;
constexpr size_t kClassesPerDoubling = 16;

size_t size_class(std::int64_t capacity) {
  const auto bytes = static_cast<std::uint64_t>(capacity);
  const size_t doubling = std::bit_width(bytes) - 1;
  return doubling * kClassesPerDoubling + (bytes >> (doubling - 4)) % kClassesPerDoubling;
}

// A process that passes the limit of its cgroup, or of one above that, is killed.
std::int64_t host_bytes() {
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version_2 = line.starts_with("0::");
    if (!version_2 && line.find(":memory:") == std::string::npos) continue;
    std::string group = line.substr(line.find(':', line.find(':') + 1) + 1) + "/";
    for (size_t end = 0; (end = group.rfind('/')) != std::string::npos;) {
      group.resize(end);
      std::ifstream file(version_2 ? "/sys/fs/cgroup" + group + "/memory.max"
                                   : "/sys/fs/cgroup/memory" + group + "/memory.limit_in_bytes");
      if (std::int64_t limit = 0; file >> limit && limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

class HostMemory final : public Memory {
 public:
  explicit HostMemory(std::int64_t bytes) : Memory("host memory", bytes, bytes / 8) {}

  void upload(const void* source, Buffer& target, std::int64_t bytes) override {
    std::memcpy(target.data, source, bytes);
  }
  void download(Buffer& source, void* target, std::int64_t bytes) override {
    std::memcpy(target, source.data, bytes);
  }

 private:
  void* obtain(std::int64_t bytes) override {
    // Huge pages spare a large tensor most of its page faults and TLB misses.
    constexpr std::int64_t kHugePage = 2 << 20;
    const bool huge = bytes >= kHugePage;
    void* data = nullptr;
    if (posix_memalign(&data, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
    if (huge) madvise(data, bytes, MADV_HUGEPAGE);  // Only advice: a refusal is harmless.
    return data;
  }
  void give_back(void* data) noexcept override { std::free(data); }
};

}  // namespace

// Taking a lock twice for each tensor would be much of a small op's time.
struct Memory::ThreadCache {
  static constexpr int kPerSize = 8;

  // Null once the thread is ending, since static objects free their tensors after that.
  static ThreadCache* own() {
    thread_local bool ended = false;
    if (ended) return nullptr;
    thread_local ThreadCache cache{ended};
    return &cache;
  }

  ~ThreadCache() {
    ended = true;
    for (Shelf& shelf : shelves) {
      while (shelf.count > 0) host().release_to_shared_cache(shelf.buffers[--shelf.count]);
    }
  }

  struct Shelf {
    int count = 0;
    std::array<Buffer*, kPerSize> buffers;
  };
  Shelf& shelf(std::int64_t capacity) {
    return shelves[std::countr_zero(static_cast<std::uint64_t>(capacity / kAlignment))];
  }

  bool& ended;
  std::array<Shelf, std::bit_width(static_cast<std::uint64_t>(kPage / kAlignment))> shelves{};
};

Memory::Memory(std::string name, std::int64_t capacity_bytes, std::int64_t cache_limit_bytes)
    : name_(std::move(name)),
      capacity_bytes_(capacity_bytes),
      cache_limit_bytes_(cache_limit_bytes),
      cached_(64 * kClassesPerDoubling) {}

Memory& Memory::host() {
  // Never destroyed, since static objects hold tensors too.
  static Memory* memory = [] {
    Memory* made = new HostMemory(host_bytes());
    made->is_host_ = true;
    return made;
  }();
  return *memory;
}

std::int64_t Memory::rounded(std::int64_t bytes) {
  const auto wanted = static_cast<std::uint64_t>(std::max(bytes, kAlignment));
  if (wanted <= kPage) return static_cast<std::int64_t>(std::bit_ceil(wanted));
  const std::uint64_t step = std::bit_floor(wanted) / kClassesPerDoubling;
  const std::uint64_t next = (wanted + step - 1) & ~(step - 1);
  return static_cast<std::int64_t>(std::min<std::uint64_t>(next, INT64_MAX));
}

BufferRef Memory::allocate(std::int64_t bytes) {
  const std::int64_t capacity = rounded(bytes);
  BufferRef taken;
  if (ThreadCache* cache = is_host_ && capacity <= kPage ? ThreadCache::own() : nullptr) {
    if (ThreadCache::Shelf& shelf = cache->shelf(capacity); shelf.count > 0) {
      taken.buffer_ = shelf.buffers[--shelf.count];
      taken.buffer_->references.store(1, std::memory_order_relaxed);
      return taken;
    }
  }
  Buffer* buffer = take_cached(capacity);
  if (buffer == nullptr) buffer = take_fresh(capacity);
  if (buffer == nullptr) {
    throw Error(ErrorCode::resource_exhausted,
                "out of memory on {}: asked for {} with {} of {} in use. Use smaller tensors, or "
                "place some on another device.",
                name_, bytes_text(static_cast<double>(bytes)),
                bytes_text(static_cast<double>(usage().in_use_bytes)),
                bytes_text(static_cast<double>(capacity_bytes_)));
  }
  buffer->keep_alive = weak_from_this().lock();
  buffer->references.store(1, std::memory_order_relaxed);
  taken.buffer_ = buffer;
  return taken;
}

Buffer* Memory::take_cached(std::int64_t capacity) {
  const std::scoped_lock lock(mutex_);
  Buffer*& first = cached_[size_class(capacity)];
  if (first == nullptr) return nullptr;
  cached_bytes_ -= capacity;
  usage_.in_use_bytes += capacity;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.in_use_bytes);
  return std::exchange(first, first->next_cached);
}

Buffer* Memory::take_fresh(std::int64_t capacity) {
  auto buffer = std::make_unique<Buffer>();
  buffer->capacity = capacity;
  buffer->memory = this;
  // Linux promises memory that it does not have, so obtain() alone would not notice.
  std::unique_lock lock(mutex_);
  const std::int64_t room = capacity_bytes_ - usage_.in_use_bytes;
  if (capacity > room) return nullptr;
  const bool cache_in_the_way = capacity > room - cached_bytes_;
  usage_.in_use_bytes += capacity;  // Now, so that no other thread counts on the same room.
  lock.unlock();
  const Scope settle([&, made = buffer.get()] {
    lock.lock();
    if (made->data == nullptr) usage_.in_use_bytes -= capacity;
    usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.in_use_bytes);
  });
  if (cache_in_the_way) trim();
  buffer->data = obtain(capacity);
  if (buffer->data == nullptr) {
    trim();
    buffer->data = obtain(capacity);
  }
  return buffer->data == nullptr ? nullptr : buffer.release();
}

void Memory::release(Buffer* buffer) noexcept {
  if (ThreadCache* cache = is_host_ && buffer->capacity <= kPage ? ThreadCache::own() : nullptr) {
    if (ThreadCache::Shelf& shelf = cache->shelf(buffer->capacity);
        shelf.count < ThreadCache::kPerSize) {
      shelf.buffers[shelf.count++] = buffer;
      return;
    }
  }
  release_to_shared_cache(buffer);
}

void Memory::release_to_shared_cache(Buffer* buffer) noexcept {
  // This may be the last reference to *this, so it goes last.
  const std::shared_ptr<Memory> self = std::move(buffer->keep_alive);
  std::unique_lock lock(mutex_);
  buffer->next_cached = std::exchange(cached_[size_class(buffer->capacity)], buffer);
  usage_.in_use_bytes -= buffer->capacity;
  cached_bytes_ += buffer->capacity;
  const bool too_much = cached_bytes_ > cache_limit_bytes_;
  lock.unlock();
  if (too_much) trim();
}

void Memory::trim() {
  const std::scoped_lock lock(mutex_);
  for (Buffer*& first : cached_) {
    while (first != nullptr) {
      const std::unique_ptr<Buffer> buffer(std::exchange(first, first->next_cached));
      give_back(buffer->data);
    }
  }
  cached_bytes_ = 0;
}

Memory::Usage Memory::usage() const {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

}  // namespace placelab
