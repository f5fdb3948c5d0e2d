#include "kernels/gpu/cuda/module.h"

#include <cuda_runtime_api.h>

#include "kernels/gpu/cuda/cuda_driver.h"

namespace placelab {
namespace {

CudaCard probe_card(int ordinal) {
  CudaCard card;
  cudaDeviceProp properties{};
  size_t free = 0;
  size_t total = 0;
  cudaError_t status = cudaGetDeviceProperties(&properties, ordinal);
  card.name = properties.name;
  card.sms = properties.multiProcessorCount;
  card.capability = 10 * properties.major + properties.minor;
  card.total_bytes = static_cast<std::int64_t>(properties.totalGlobalMem);
  if (status == cudaSuccess) status = cudaSetDevice(ordinal);
  if (status == cudaSuccess) status = cudaMemGetInfo(&free, &total);
  card.free_bytes = static_cast<std::int64_t>(free);
  if (status != cudaSuccess && status != cudaErrorMemoryAllocation)
    card.error = cudaGetErrorString(status);
  return card;
}

class Module final : public CudaModule {
 public:
  void probe(CudaFacts& facts) const override {
    facts.oldest_capability = PLACELAB_OLDEST_CAPABILITY;
    facts.runtime_version = CUDART_VERSION;
    int count = 0;
    cudaError_t status = cudaDriverGetVersion(&facts.driver_version);
    if (status == cudaSuccess) status = cudaGetDeviceCount(&count);
    // The toolkit's stub library stands where a driver would, and is none.
    if (status == cudaErrorStubLibrary) facts.driver_version = 0;
    facts.driver_too_old = status == cudaErrorInsufficientDriver;
    if (status != cudaSuccess && status != cudaErrorNoDevice)
      facts.error = cudaGetErrorString(status);
    for (int ordinal = 0; status == cudaSuccess && ordinal < count; ++ordinal) {
      facts.cards.push_back(probe_card(ordinal));
    }
    static_cast<void>(cudaGetLastError());  // Every failure above is in `facts` now.
  }

  std::unique_ptr<Driver> open(int ordinal) const override { return make_cuda_driver(ordinal); }
};

}  // namespace
}  // namespace placelab

const placelab::CudaModule* placelab_cuda_module() {
  static const placelab::Module module;
  return &module;
}
