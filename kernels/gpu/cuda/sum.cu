#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cuda/std/functional>

#include "kernels/gpu/cuda/device_code.h"

namespace placelab {
namespace {

constexpr std::int64_t kLengthWorthALaunch = 1 << 16;

struct RowStart {
  std::int64_t length;
  __host__ __device__ std::int64_t operator()(std::int64_t row) const { return row * length; }
};

template <class T>
cudaError_t sum_as(const RowSum& sum, void* scratch, size_t& bytes, cudaStream_t stream) {
  const T* in = sum.in.as<const T>();
  T* out = sum.out.as<T>();
  // Each thread adds its share in sequence, which in float32 would lose digits on a long row.
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  const cuda::std::plus<Total> plus;
  // A segmented sum gives each row one block, so a few long rows would leave most of the card idle.
  if (sum.rows == 1 || sum.length / sum.rows >= kLengthWorthALaunch) {
    cudaError_t status = cudaSuccess;
    for (int row = 0; row < sum.rows && status == cudaSuccess; ++row) {
      status = cub::DeviceReduce::Reduce(scratch, bytes, in + row * sum.length, out + row,
                                         sum.length, plus, Total{0}, stream);
    }
    return status;
  }
  const auto starts = thrust::make_transform_iterator(thrust::counting_iterator<std::int64_t>(0),
                                                      RowStart{sum.length});
  return cub::DeviceSegmentedReduce::Reduce(scratch, bytes, in, out, sum.rows, starts, starts + 1,
                                            plus, Total{0}, stream);
}

}  // namespace

cudaError_t cub_sum_rows(const RowSum& sum, void* scratch, size_t& scratch_bytes,
                         cudaStream_t stream) {
  switch (sum.dtype) {
    case DType::float32:
      return sum_as<float>(sum, scratch, scratch_bytes, stream);
    case DType::float64:
      return sum_as<double>(sum, scratch, scratch_bytes, stream);
    case DType::int64:
      return sum_as<std::int64_t>(sum, scratch, scratch_bytes, stream);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace placelab
