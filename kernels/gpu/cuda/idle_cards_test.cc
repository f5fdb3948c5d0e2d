// The module and its driver, on a fake CUDA with three cards that notes which get a context.
// This file is also the fake NVML, as a library with that one's name.
#include <cuda_runtime_api.h>

#include <set>

#ifdef PLACELAB_FAKE_NVML
#pragma GCC visibility push(default)
extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, void** /*card*/) { return 0; }
int nvmlDeviceGetMemoryInfo(void* /*card*/, unsigned long long* total_free_used) {
  total_free_used[1] = 1234;
  return 0;
}
}
#else
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "core/graph/error.h"
#include "kernels/gpu/cuda/cudnn_convolver.h"
#include "kernels/gpu/cuda/device_code.h"
#include "kernels/gpu/cuda/module.h"

namespace {
std::set<int> contexts;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 3, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* /*prop*/, int /*device*/) {
  return cudaSuccess;
}
cudaError_t cudaDeviceGetPCIBusId(char* /*pciBusId*/, int /*len*/, int /*device*/) {
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attr*/, int device) {
  *value = device == 2 ? cudaComputeModeExclusiveProcess : cudaComputeModeDefault;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  return contexts.insert(device), cudaErrorDevicesUnavailable;
}

// As on a machine with no cuDNN.
void* dlopen(const char* file, int mode) noexcept {
  const auto real = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"));
  const bool hidden = file != nullptr && std::string_view(file).starts_with("libcudnn");
  return real(hidden ? "libcudnn_absent.so" : file, mode);
}

namespace placelab {

cudaError_t launch_body(const Launch& /*launch*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cub_sum_rows(const RowSum& /*sum*/, void* /*scratch*/, size_t& /*scratch_bytes*/,
                         cudaStream_t /*stream*/) {
  return cudaSuccess;
}

TEST(CudaModule, MakesAContextOnlyOnACardThatIsUsedOrExclusive) {
  CudaFacts facts;
  placelab_cuda_module()->probe(facts);
  ASSERT_EQ(facts.cards.size(), 3);
  EXPECT_EQ(facts.cards[0].free_bytes, 1234);
  EXPECT_NE(facts.cards[2].error, "");
  placelab_cuda_module()->open(0)->description();
  EXPECT_EQ(contexts, std::set{2});
  EXPECT_THROW(placelab_cuda_module()->open(1)->allocate(1), Error);
  EXPECT_EQ(contexts, (std::set{1, 2}));
}

TEST(CudaModule, SaysThatAConvolutionNeedsCudnn) {
  EXPECT_THAT(
      [] { make_cudnn_convolver(nullptr); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("a convolution on a GPU needs cuDNN")));
}

}  // namespace placelab
#endif
