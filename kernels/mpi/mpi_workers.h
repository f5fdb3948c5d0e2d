#pragma once

#include <memory>

#include "core/distribute/workers.h"

namespace placelab {

/// The processes that `mpirun` started, or this one alone. Link the CMake target `placelab_mpi`.
///
/// Every process must call it. The first call starts MPI, unless the program has, and then it is
/// also ended at exit. A process that exits while others wait for it makes them throw Aborted, and
/// one that is killed makes `mpirun` end the job. Use it from one thread at a time.
std::shared_ptr<Workers> mpi_workers();

}  // namespace placelab
