#include "kernels/gpu/cuda/nccl_clique.h"

#if PLACELAB_WITH_NCCL
#include <dlfcn.h>
#include <nccl.h>

#include <cstdio>

#include "core/graph/error.h"

namespace placelab {
namespace {

// Loaded by hand, so that a machine without NCCL still has CUDA.
struct Nccl {
  template <class Function>
  Function* find(const char* name) {
    void* address = library == nullptr ? nullptr : dlsym(library, name);
    complete = complete && address != nullptr;
    return reinterpret_cast<Function*>(address);
  }

  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  bool complete = true;
  decltype(&ncclCommInitAll) init_all = find<decltype(ncclCommInitAll)>("ncclCommInitAll");
  decltype(&ncclCommDestroy) destroy = find<decltype(ncclCommDestroy)>("ncclCommDestroy");
  decltype(&ncclCommAbort) abort = find<decltype(ncclCommAbort)>("ncclCommAbort");
  decltype(&ncclGroupStart) group_start = find<decltype(ncclGroupStart)>("ncclGroupStart");
  decltype(&ncclGroupEnd) group_end = find<decltype(ncclGroupEnd)>("ncclGroupEnd");
  decltype(&ncclAllReduce) all_reduce = find<decltype(ncclAllReduce)>("ncclAllReduce");
  decltype(&ncclGetErrorString) error_text =
      find<decltype(ncclGetErrorString)>("ncclGetErrorString");
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

void check(ncclResult_t status, std::string_view call) {
  if (status == ncclSuccess) return;
  static_cast<void>(cudaGetLastError());  // CUB would take it for its own.
  throw Error(ErrorCode::internal, "{} failed: {}. NCCL_DEBUG=WARN says more.", call,
              nccl().error_text(status));
}

ncclDataType_t nccl_type(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return ncclFloat16;
    case DType::float32:
      return ncclFloat32;
    case DType::float64:
      return ncclFloat64;
    case DType::int32:
      return ncclInt32;
    default:
      return ncclInt64;
  }
}

class NcclClique final : public Clique {
 public:
  NcclClique(const std::vector<int>& ordinals, std::vector<cudaStream_t> streams)
      : streams_(std::move(streams)), comms_(ordinals.size()) {
    check(nccl().init_all(comms_.data(), static_cast<int>(comms_.size()), ordinals.data()),
          "ncclCommInitAll");
  }

  // After a failure some cards may be waiting for others that never launched. Aborting frees them.
  ~NcclClique() override {
    for (ncclComm_t comm : comms_) {
      const ncclResult_t status = failed_ ? nccl().abort(comm) : nccl().destroy(comm);
      if (status != ncclSuccess)
        std::fprintf(stderr, "placelab: closing NCCL failed: %s\n", nccl().error_text(status));
    }
  }

  // One thread calls for every card, so the calls must be a group, or the first would wait for the
  // rest. A group also sends all the tensors in one launch, and must be ended even after a failure.
  void all_reduce(std::span<const AllReduce> sums) override {
    check(nccl().group_start(), "ncclGroupStart");
    ncclResult_t status = ncclSuccess;
    for (const AllReduce& sum : sums) {
      for (size_t i = 0; i < comms_.size() && status == ncclSuccess; ++i) {
        status = nccl().all_reduce(sum.parts[i].data, sum.sums[i].data, sum.count,
                                   nccl_type(sum.dtype), ncclSum, comms_[i], streams_[i]);
      }
    }
    const ncclResult_t ended = nccl().group_end();
    failed_ = status != ncclSuccess || ended != ncclSuccess;
    check(status, "ncclAllReduce");
    check(ended, "ncclGroupEnd");
  }

 private:
  std::vector<cudaStream_t> streams_;
  std::vector<ncclComm_t> comms_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Clique> make_nccl_clique(const std::vector<int>& ordinals,
                                         std::vector<cudaStream_t> streams) {
  return nccl().complete ? std::make_unique<NcclClique>(ordinals, std::move(streams)) : nullptr;
}

}  // namespace placelab
#else
std::unique_ptr<placelab::Clique> placelab::make_nccl_clique(
    const std::vector<int>& /*ordinals*/, std::vector<cudaStream_t> /*streams*/) {
  return nullptr;
}
#endif
