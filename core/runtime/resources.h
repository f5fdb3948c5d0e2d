// Internal. State that outlives a step.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>

#include "core/graph/tensor.h"

namespace placelab {

struct VariableState {
  std::mutex mutex;
  std::string name;
  Tensor value;
};

/// A constant's copies on GPUs.
struct ResidentConstant {
  std::mutex mutex;
  std::map<const Memory*, Tensor> copies;
};

/// By type and key. Thread-safe.
class Resources {
 public:
  /// Made on first use.
  template <class T>
  std::shared_ptr<T> get(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<void>& entry = entries_[typeid(T)][key];
    if (!entry) entry = std::make_shared<T>();
    return std::static_pointer_cast<T>(entry);
  }

  /// Frees the constants' copies on GPUs. Each is made again when it is next needed.
  void evict_constants() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, entry] : entries_[typeid(ResidentConstant)]) {
      auto& constant = *static_cast<ResidentConstant*>(entry.get());
      const std::scoped_lock in_use(constant.mutex);
      constant.copies.clear();
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::type_index, std::map<std::string, std::shared_ptr<void>>> entries_;
};

/// One node's part of some Resources. Every plan that has the node finds the same state.
struct NodeState {
  Resources& resources;
  std::string key;

  template <class T>
  std::shared_ptr<T> get() const {
    return resources.get<T>(key);
  }
};

}  // namespace placelab
