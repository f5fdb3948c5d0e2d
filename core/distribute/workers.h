#pragma once

#include <string>
#include <vector>

#include "core/graph/tensor.h"

namespace placelab {

/// The processes that train together; see mpi_workers(). Worker 0 is the chief. Deriving from it
/// is internal.
class Workers {
 public:
  virtual ~Workers() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // The rest is internal. Every worker must make the same calls, from one thread at a time.

  /// Each says what it is about to do. Empty if all said the same, and otherwise what each said.
  /// Throws Aborted, now and from then on, if a worker has left.
  virtual std::vector<std::string> compare(const std::string& intent) = 0;
  /// On the host, for float32, float64, int32 and int64. `sum` may be `part`.
  virtual void all_reduce(const Tensor& part, Tensor& sum) = 0;
  /// Overwrites a host tensor with the chief's.
  virtual void broadcast(Tensor& tensor) = 0;
};

}  // namespace placelab
