#include "kernels/gpu/bodies.h"
#include "kernels/gpu/cuda/device_code.h"

namespace placelab {
namespace {

// __grid_constant__ lets a body index its parameters without a copy in each thread's local memory.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define PLACELAB_IN_PLACE
#else
#define PLACELAB_IN_PLACE __grid_constant__
#endif

template <class Body>
__global__ void __launch_bounds__(Launch::kThreadsPerBlock)
    run_body(const PLACELAB_IN_PLACE Buffers buffers,
             const PLACELAB_IN_PLACE typename Body::Params params) {
  Body::run(buffers, params, std::int64_t{blockIdx.x} * Launch::kThreadsPerBlock + threadIdx.x);
}

template <class... Body>
const void* kernel_at(int position, List<Body...>) {
  static const void* const kernels[] = {reinterpret_cast<const void*>(&run_body<Body>)...};
  return kernels[position];
}

}  // namespace

cudaError_t launch_body(const Launch& launch, cudaStream_t stream) {
  void* arguments[] = {const_cast<Buffers*>(&launch.buffers), const_cast<void*>(launch.params)};
  return cudaLaunchKernel(kernel_at(launch.body, Bodies()), dim3(launch.blocks),
                          dim3(Launch::kThreadsPerBlock), arguments, 0, stream);
}

}  // namespace placelab
