#include "kernels/backend.h"
#include "kernels/formulas.h"
#include "tests/testing.h"

namespace placelab {
namespace {

// Each test goes wrong on the virtual GPU if one of the queue's waits is missing.
class Queue : public OnDriver {
 protected:
  void SetUp() override { open(1); }
  void open(int gpus, DeviceOptions options = {}) {
    if (const auto found = devices(gpus, options)) devices_ = std::make_unique<Devices>(*found);
  }

  Backend& gpu(int id = 0) { return static_cast<Backend&>((*devices_)[1 + id]); }
  Tensor upload(double value, int id = 0, std::int64_t size = 1000) {
    return Tensor::filled(DType::float32, {size}, value).to(gpu(id).memory());
  }
  Tensor negated(const Tensor& x, int id = 0) {
    Tensor y = Tensor::allocate(x.dtype(), x.shape(), gpu(id).memory());
    gpu(id).map(find_formula("Neg", x.dtype(), x.dtype()), x, y);
    return y;
  }
  static bool all_are(const Tensor& tensor, double value) {
    return tensor.to_doubles() == std::vector<double>(tensor.size(), value);
  }

 private:
  std::unique_ptr<Devices> devices_;
};
RUN_ON(Queue, "virtual", "cuda");

TEST_P(Queue, AKernelWaitsForItsUploadAndTheHostForItsDownload) {
  EXPECT_TRUE(all_are(negated(upload(1)), -1));
}

TEST_P(Queue, AnUploadWaitsForTheLastReaderOfARecycledBuffer) {
  Tensor x = upload(1);
  const void* address = x.data();
  const Tensor y = negated(x);
  x = {};
  x = upload(2);
  ASSERT_EQ(x.data(), address);
  EXPECT_TRUE(all_are(y, -1));
  EXPECT_TRUE(all_are(x, 2));
}

TEST_P(Queue, AChunkIsNotRefilledBeforeItHasLeft) {
  std::vector<std::int32_t> values(9'000'001);  // More than the ring of chunks holds.
  std::iota(values.begin(), values.end(), 0);
  const Tensor back = Tensor::of(values).to(gpu().memory()).to_host();
  EXPECT_TRUE(std::equal(values.begin(), values.end(), back.values<std::int32_t>().begin()));
}

TEST_P(Queue, MemoryIsNotFreedUnderAKernel) {
  open(1, {.gpu_bytes = 3 << 20});
  const Tensor y = negated(upload(1, 0, 1 << 18));
  const Tensor crowding = Tensor::allocate(DType::boolean, {2 << 20}, gpu().memory());
  EXPECT_TRUE(all_are(y, -1));
}

TEST_P(Queue, ATimestampIsReadOnlyOnceItHasPassed) {
  const Tensor x = upload(1);
  const auto start = gpu().stamp();
  const Tensor y = negated(x);
  EXPECT_GE(gpu().stamp()->micros_since(*start), 0);
}

// So that NCCL's calls run where there is only one card.
TEST_P(Queue, ACliqueOfOneSumsInTheStreamsOrder) {
  const std::array<Device*, 1> members = {&gpu()};
  const std::unique_ptr<Collective> clique = gpu().join(members);
  if (!clique) GTEST_SKIP() << "it needs a card and NCCL";
  const std::vector sums = {upload(0), upload(0, 0, 3)};
  clique->all_reduce({{negated(upload(1)), upload(2, 0, 3)}}, {sums});
  EXPECT_TRUE(all_are(negated(sums[0]), 1));
  EXPECT_TRUE(all_are(sums[1], 2));
}

TEST_P(Queue, APeerWaitsForWhatItIsSent) {
  open(2);
  if (IsSkipped()) return;
  EXPECT_TRUE(all_are(negated(negated(upload(1)).to(gpu(1).memory()), 1), 1));
}

TEST_P(Queue, ASendWaitsForTheLastReaderOfARecycledBuffer) {
  open(2);
  if (IsSkipped()) return;
  const Tensor y = negated(upload(1, 1), 1);
  const Tensor sent = upload(2).to(gpu(1).memory());
  EXPECT_TRUE(all_are(y, -1));
  EXPECT_TRUE(all_are(sent, 2));
}

TEST_P(Queue, ASentTensorOutlivesItsSourceDevice) {
  open(2);
  if (IsSkipped()) return;
  const Tensor sent = upload(2).to(gpu(1).memory());
  open(1);
  EXPECT_TRUE(all_are(sent, 2));
}

}  // namespace
}  // namespace placelab
