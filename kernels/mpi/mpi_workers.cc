#include "mpi/mpi_workers.h"

#include <mpi.h>

#include <array>
#include <cstdlib>

#include "core/graph/error.h"

namespace placelab {
namespace {

constexpr std::string_view kLeaving = "has exited";

// MPI counts in int. It also takes a scratch buffer in proportion to each call, whose page faults
// make one large call several times slower than its pieces.
template <class Transfer>
void in_pieces(const Tensor& tensor, const Transfer& transfer) {
  constexpr std::int64_t kPiece = 1 << 20;
  for (std::int64_t done = 0; done < tensor.size(); done += kPiece) {
    transfer(done * size_of(tensor.dtype()),
             static_cast<int>(std::min(kPiece, tensor.size() - done)));
  }
}

MPI_Datatype mpi_type(DType dtype) {
  return dtype == DType::float32   ? MPI_FLOAT
         : dtype == DType::float64 ? MPI_DOUBLE
         : dtype == DType::int32   ? MPI_INT32_T
                                   : MPI_INT64_T;
}

// No return code is checked: MPI's default handler prints an error and ends the job, which is all
// that can be done once the workers can no longer reach each other.
class MpiWorkers final : public Workers {
 public:
  MpiWorkers() {
    int started = 0;
    MPI_Initialized(&started);
    if (started == 0) {
      int provided = 0;
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
      std::atexit([] {
        int ended = 0;
        MPI_Finalized(&ended);
        if (ended == 0) MPI_Finalize();
      });
    }
    int level = 0;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_FUNNELED) {
      throw Error(ErrorCode::failed_precondition,
                  "replicas and kernels use threads, so start MPI with MPI_Init_thread and at "
                  "least MPI_THREAD_FUNNELED");
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);  // So that the program's own messages stay apart.
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, whoever calls it.
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::vector<std::string> compare(const std::string& intent) override {
    std::vector<std::string> intents;
    if (departed_ < 0) intents = exchange(intent);
    if (departed_ < 0) return intents;
    throw Error(ErrorCode::aborted, "worker {} {}, so the others cannot go on", departed_,
                kLeaving);
  }

  void all_reduce(const Tensor& part, Tensor& sum) override {
    in_pieces(sum, [&](std::int64_t offset, int count) {
      MPI_Allreduce(part.data() == sum.data() ? MPI_IN_PLACE : part.data<std::byte>() + offset,
                    sum.data<std::byte>() + offset, count, mpi_type(sum.dtype()), MPI_SUM, comm_);
    });
  }

  void broadcast(Tensor& tensor) override {
    in_pieces(tensor, [&](std::int64_t offset, int count) {
      MPI_Bcast(tensor.data<std::byte>() + offset, count * size_of(tensor.dtype()), MPI_BYTE, 0,
                comm_);
    });
  }

 private:
  // Leaving is one more intent, so that whoever is waiting for this worker hears of it.
  static int leave(MPI_Comm /*comm*/, int /*key*/, void* self, void* /*extra*/) {
    auto& workers = *static_cast<MpiWorkers*>(self);
    if (workers.departed_ < 0) workers.exchange(std::string(kLeaving));
    workers.departed_ = workers.rank_;
    return MPI_SUCCESS;
  }

  // The usual case costs one reduction of 16 bytes: the hashes are equal if no bit is set in one
  // and clear in another.
  std::vector<std::string> exchange(const std::string& intent) {
    const std::uint64_t hash = std::hash<std::string>()(intent);
    std::array bits = {hash, ~hash};
    MPI_Allreduce(MPI_IN_PLACE, bits.data(), 2, MPI_UINT64_T, MPI_BOR, comm_);
    if ((bits[0] & bits[1]) == 0) return {};

    constexpr int kLongest = 4096;
    std::string mine = intent;
    mine.resize(kLongest);
    std::string all(static_cast<size_t>(size_) * kLongest, '\0');
    MPI_Allgather(mine.data(), kLongest, MPI_CHAR, all.data(), kLongest, MPI_CHAR, comm_);
    std::vector<std::string> intents;
    for (size_t start = 0; start < all.size(); start += kLongest) {
      const std::string padded = all.substr(start, kLongest);
      intents.push_back(padded.substr(0, padded.find('\0')));
      if (departed_ < 0 && intents.back() == kLeaving)
        departed_ = static_cast<int>(intents.size() - 1);
    }
    return intents;
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int departed_ = -1;
};

}  // namespace

std::shared_ptr<Workers> mpi_workers() {
  // Never destroyed: MPI_Finalize may need it after the statics are gone.
  static const auto* workers = new std::shared_ptr<Workers>(std::make_shared<MpiWorkers>());
  return *workers;
}

}  // namespace placelab
