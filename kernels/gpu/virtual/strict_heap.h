// Internal.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "kernels/layout.h"

namespace placelab {

/// Host memory that stands for a GPU's, and complains of misuse. Not thread-safe.
/// Fresh memory reads as NaN, or -1. Misuse throws Internal: it is the runtime's own bug.
class StrictHeap {
 public:
  class Block {
   public:
    explicit Block(std::int64_t bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    std::byte* data() const { return data_; }
    /// Throws if the block has been freed, or if something wrote outside it.
    void check() const;

   private:
    friend class StrictHeap;
    std::byte* data_;
    std::int64_t bytes_;
    bool freed_ = false;
  };

  explicit StrictHeap(std::int64_t capacity_bytes) : free_bytes_(capacity_bytes) {}

  /// Null if there is no room.
  void* allocate(std::int64_t bytes);
  void free(void* data);
  /// The block that holds all of `region`, or null for an empty region. Throws if there is none.
  std::shared_ptr<const Block> find(Region region, std::string_view use) const;

 private:
  std::int64_t free_bytes_;
  std::map<const std::byte*, std::shared_ptr<Block>> blocks_;
};

}  // namespace placelab
