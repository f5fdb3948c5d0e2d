#include "kernels/gpu/virtual/strict_heap.h"

#include <algorithm>
#include <new>

#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr std::int64_t kGuardBytes = 256;
constexpr std::align_val_t kAlignment{256};
constexpr std::byte kPoison{0xff};

}  // namespace

StrictHeap::Block::Block(std::int64_t bytes)
    : data_(static_cast<std::byte*>(operator new(bytes + 2 * kGuardBytes, kAlignment)) +
            kGuardBytes),
      bytes_(bytes) {
  std::fill_n(data_ - kGuardBytes, bytes + 2 * kGuardBytes, kPoison);
}

StrictHeap::Block::~Block() { operator delete(data_ - kGuardBytes, kAlignment); }

void StrictHeap::Block::check() const {
  if (freed_) throw Error(ErrorCode::internal, "virtual GPU: queued work uses freed memory");
  for (const std::byte* guard : {data_ - kGuardBytes, data_ + bytes_}) {
    if (std::count(guard, guard + kGuardBytes, kPoison) != kGuardBytes) {
      throw Error(ErrorCode::internal, "virtual GPU: a kernel wrote outside its buffer");
    }
  }
}

void* StrictHeap::allocate(std::int64_t bytes) {
  if (bytes > free_bytes_) return nullptr;
  try {
    const auto block = std::make_shared<Block>(bytes);
    blocks_[block->data()] = block;
    free_bytes_ -= bytes;
    return block->data();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void StrictHeap::free(void* data) {
  const auto found = blocks_.find(static_cast<const std::byte*>(data));
  if (found == blocks_.end())
    throw Error(ErrorCode::internal, "virtual GPU: freeing a foreign pointer");
  found->second->freed_ = true;
  free_bytes_ += found->second->bytes_;
  blocks_.erase(found);
}

std::shared_ptr<const StrictHeap::Block> StrictHeap::find(Region region,
                                                          std::string_view use) const {
  if (region.bytes == 0) return nullptr;
  const auto after = blocks_.upper_bound(region.as<const std::byte>());
  if (after != blocks_.begin()) {
    const std::shared_ptr<Block>& block = std::prev(after)->second;
    const auto offset = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(region.data) -
                                                  reinterpret_cast<std::uintptr_t>(block->data()));
    if (offset + region.bytes <= block->bytes_) return block;
  }
  throw Error(ErrorCode::internal, "virtual GPU: {} bytes given as {} are not in that memory",
              region.bytes, use);
}

}  // namespace placelab
