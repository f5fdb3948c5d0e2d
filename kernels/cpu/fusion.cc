// A pass takes a block of elements through all its ops while that block is in the nearest cache.
// Passes are planned for the inputs' shapes, and planned again when those change.
#include "kernels/cpu/fusion.h"

#include <map>
#include <set>

#include "core/ops/shape_math.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/parallel.h"

namespace placelab {
namespace {

using std::int64_t;

constexpr int64_t kBlock = 512;
constexpr int64_t kBlockBytes = kBlock * sizeof(double);
constexpr int kScratchBlocks = 8;
// A result this large would only push the inputs out of the cache, so it is written past it.
constexpr int64_t kStreamedBytes = 16 << 20;

// Element i is `stride * i` bytes into one of a pass's tensors, or else it is in a scratch block.
struct Operand {
  int index = 0;
  int stride = 0;
  bool scratch = false;
};

struct Operation {
  Loop loop;
  Operand a;
  Operand b;
  Operand out;
  bool streams = false;
};

struct Result {
  SlotId slot;
  DType dtype;
  int tensor;         // Its number in the pass.
  SlotId donor = -1;  // An input that it may write over, if nothing else holds that.
};

struct Pass {
  size_t first = 0;
  size_t last = 0;
  bool broadcasts = false;  // Then it is one op, which walks its inputs itself.
  Shape shape;
  int64_t grain = 0;
  std::vector<Operation> operations;
  std::vector<std::pair<int, SlotId>> inputs;  // Those that are not constant, with their numbers.
  std::vector<Result> results;
  std::vector<std::byte*> data;  // By number.
  std::vector<SlotId> dead;
};

void run_blocks(const Pass& pass, bool streams, int64_t begin, int64_t end) {
  alignas(64) std::array<std::byte, (kScratchBlocks + 1) * kBlockBytes> scratch;
  std::byte* const staging = &scratch[kScratchBlocks * kBlockBytes];
  for (int64_t at = begin; at < end; at += kBlock) {
    const int64_t count = std::min(kBlock, end - at);
    const auto address = [&](Operand operand) {
      return operand.scratch ? &scratch[operand.index * kBlockBytes]
                             : pass.data[operand.index] + at * operand.stride;
    };
    for (const auto& [loop, a, b, out, past_cache] : pass.operations) {
      const bool staged = streams && past_cache;
      loop(address(a), address(b), staged ? staging : address(out), count);
      if (staged) loops().stream(staging, address(out), count * out.stride);
    }
  }
  if (streams) loops().end_streaming();
}

class CpuFusion final : public Fusion {
 public:
  CpuFusion(Backend& cpu, std::span<const ElementwiseStep> steps, const std::vector<bool>& constant)
      : cpu_(cpu), steps_(steps), constant_(constant) {
    std::set<SlotId> seen;
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = *steps[i].step;
      for (const SlotId slot : step.inputs) {
        if (seen.insert(slot).second && !constant[slot])
          planned_for_.emplace_back(slot, Shape::unknown());
      }
      seen.insert(step.outputs[0]);
      for (const SlotId slot : step.dead) deaths_[slot] = i;
    }
  }

  bool run(Tensor* slots) override {
    const auto same = [&](const auto& input) { return slots[input.first].shape() == input.second; };
    if ((passes_.empty() || !std::all_of(planned_for_.begin(), planned_for_.end(), same)) &&
        !plan(slots))
      return false;
    for (Pass& pass : passes_) {
      pass.broadcasts ? run_alone(pass, slots) : run_fused(pass, slots);
      for (const SlotId slot : pass.dead) slots[slot].reset();
    }
    return true;
  }

  size_t last_in_pass(size_t position) const override {
    return std::partition_point(passes_.begin(), passes_.end(),
                                [&](const Pass& pass) { return pass.last < position; })
        ->last;
  }

 private:
  // Gives the result its memory, and says whether that is fresh.
  static bool provide(const Result& result, const Shape& shape, Tensor* slots) {
    const bool fresh = result.donor < 0 || !slots[result.donor].unique();
    if (fresh) {
      slots[result.slot] = Tensor::allocate(result.dtype, shape);

    } else {
      slots[result.slot].view(slots[result.donor], 0, shape, slots[result.donor].size());
    }
    return fresh;
  }

  void run_alone(const Pass& pass, Tensor* slots) const {
    const auto [step, formula] = steps_[pass.first];
    provide(pass.results[0], pass.shape, slots);
    Tensor& result = slots[step->outputs[0]];
    if (result.size() > 0)
      cpu_.combine(formula, slots[step->inputs[0]], slots[step->inputs[1]], result);
  }

  static void run_fused(Pass& pass, Tensor* slots) {
    for (const auto& [number, slot] : pass.inputs)
      pass.data[number] = slots[slot].data<std::byte>();
    bool streams = !pass.results.empty();
    int64_t size = 0;
    for (const Result& result : pass.results) {
      const bool fresh = provide(result, pass.shape, slots);
      const Tensor& tensor = slots[result.slot];
      pass.data[result.tensor] = tensor.data<std::byte>();
      size = tensor.size();
      streams = streams && fresh && size >= kStreamedBytes / 8 && tensor.bytes() >= kStreamedBytes;
    }
    parallel_for(size, pass.grain,
                 [&](int64_t begin, int64_t end) { run_blocks(pass, streams, begin, end); });
  }

  size_t death_of(SlotId slot) const {
    return deaths_.contains(slot) ? deaths_.at(slot) : SIZE_MAX;
  }

  bool plan(const Tensor* slots) {
    passes_.clear();
    shapes_.clear();
    std::vector<Pass> passes;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = *steps_[i].step;
      const auto shape_of = [&](SlotId slot) -> const Shape& {
        return shapes_.try_emplace(slot, slots[slot].shape()).first->second;
      };
      const Shape& a = shape_of(step.inputs.front());
      const Shape& b = shape_of(step.inputs.back());
      Shape shape;
      try {
        shape = broadcast_shape(a, b);
        shape.elements();
      } catch (const Error&) {
        return false;
      }
      const auto lines_up = [&](const Shape& input) {
        return input.elements() == shape.elements() || input.elements() == 1;
      };
      const bool broadcasts = !lines_up(a) || !lines_up(b);
      if (passes.empty() || broadcasts || passes.back().broadcasts || passes.back().shape != shape)
        passes.push_back({i, i, broadcasts, shape});
      passes.back().last = i;
      shapes_[step.outputs[0]] = shape;
    }
    for (Pass& pass : passes) lay_out(pass, slots);
    for (auto& [slot, shape] : planned_for_) shape = slots[slot].shape();
    passes_ = std::move(passes);
    return true;
  }

  // Decides where each value of a pass lives.
  void lay_out(Pass& pass, const Tensor* slots) const {
    pass.grain =
        std::max<int64_t>(kGrain / static_cast<int64_t>(pass.last - pass.first + 1), 4 * kBlock);
    std::map<SlotId, Operand> places;
    std::vector<int> free_blocks;
    for (int block = kScratchBlocks; block > 0; --block) free_blocks.push_back(block - 1);
    std::vector<std::pair<SlotId, DType>> donors;
    std::set<SlotId> inputs;
    std::set<SlotId> read;
    for (size_t i = pass.first; i <= pass.last; ++i) {
      read.insert(steps_[i].step->inputs.begin(), steps_[i].step->inputs.end());
    }
    const auto add_tensor = [&](int stride) {
      pass.data.push_back(nullptr);
      return Operand{static_cast<int>(pass.data.size() - 1), stride};
    };
    for (size_t i = pass.first; i <= pass.last; ++i) {
      const auto [step, formula] = steps_[i];
      const FormulaInfo& info = kFormulas[formula];
      const auto varies = [&](SlotId slot) {
        return shapes_.at(slot).elements() == pass.shape.elements();
      };
      for (const SlotId slot : step->inputs) {
        if (places.contains(slot)) continue;
        const Operand input = places[slot] = add_tensor(varies(slot) ? size_of(info.in) : 0);
        if (constant_[slot]) {
          pass.data[input.index] = slots[slot].data<std::byte>();
        } else {
          pass.inputs.emplace_back(input.index, slot);
          inputs.insert(slot);
        }
      }
      for (const SlotId slot : step->dead) {
        if (inputs.contains(slot) && varies(slot)) donors.emplace_back(slot, info.in);
      }

      const SlotId output = step->outputs[0];
      Operand& out = places[output];
      if (death_of(output) <= pass.last && !free_blocks.empty() && !pass.broadcasts) {
        out = {free_blocks.back(), 0, true};
        free_blocks.pop_back();
      } else {
        out = add_tensor(size_of(info.out));
        Result& result = pass.results.emplace_back(Result{output, info.out, out.index});
        const auto donor = std::find_if(donors.begin(), donors.end(), [&](const auto& entry) {
          return entry.second == info.out;
        });
        if (donor != donors.end()) {
          result.donor = donor->first;
          donors.erase(donor);
        }
      }
      const Loop loop = loops().formulas[formula].choose(varies(step->inputs.front()),
                                                         varies(step->inputs.back()));
      pass.operations.push_back({loop, places[step->inputs.front()], places[step->inputs.back()],
                                 out, !out.scratch && !read.contains(output)});
      for (const SlotId slot : step->dead)
        places[slot].scratch ? free_blocks.push_back(places[slot].index)
                             : pass.dead.push_back(slot);
    }
  }

  Backend& cpu_;
  std::span<const ElementwiseStep> steps_;
  const std::vector<bool>& constant_;
  std::map<SlotId, size_t> deaths_;
  std::vector<std::pair<SlotId, Shape>> planned_for_;
  std::map<SlotId, Shape> shapes_;
  std::vector<Pass> passes_;
};

}  // namespace

std::unique_ptr<Fusion> make_fusion(Backend& cpu, std::span<const ElementwiseStep> steps,
                                    const std::vector<bool>& constant) {
  return std::make_unique<CpuFusion>(cpu, steps, constant);
}

}  // namespace placelab
