// In a loop of small ops, making and checking tensors takes longer than the work. Here every shape
// is worked out once, and each op is left with only addresses.
#include "kernels/cpu/hot_loop.h"

#include <cstring>
#include <deque>
#include <map>
#include <ranges>

#include "core/base/interrupt.h"
#include "core/ops/shape_math.h"
#include "kernels/cpu/loops.h"

namespace placelab {
namespace {

using std::int64_t;
using Work = std::vector<std::function<void()>>;

constexpr int64_t kSmallBytes = 16 << 10;

struct Value {
  TensorType type;
  std::byte** data;  // Indexing changes where a value is, from trip to trip.
  const Tensor* constant = nullptr;
  bool in_place = false;  // A large variable, which scatters write to where it is.

  int64_t bytes() const { return *type.bytes(); }
};

// The loop is left to the executor.
struct Unsuited {};
void require(bool holds) {
  if (!holds) throw Unsuited();
}

int64_t index_at(const std::byte* data, bool wide, int64_t i) {
  return wide ? reinterpret_cast<const int64_t*>(data)[i]
              : reinterpret_cast<const std::int32_t*>(data)[i];
}

class HotLoop {
 public:
  HotLoop(const std::vector<bool>& constant, Tensor* slots) : constant_(constant), slots_(slots) {}

  void plan(const HostBlock& condition, const HostBlock& body) {
    const Block& block = *body.block;
    for (size_t i = 0; i < block.arguments.size(); ++i) {
      Tensor& variable = slots_[block.arguments[i]];
      require(variable.on_host());
      SlotId source = block.results[i];
      for (const HostBlock::Op& op : std::views::reverse(body.ops)) {
        if (op.node->op == "Identity" && op.step->outputs[0] == source) source = op.step->inputs[0];
      }
      const bool changes = source != block.arguments[i];
      const bool large = variable.bytes() > kSmallBytes;
      // A copy is as good as the variable, if the loop is left to the executor after all.
      if (changes && !variable.unique()) variable = variable.copied_to(Memory::host());
      values_[block.arguments[i]] = values_[condition.block->arguments[i]] = {
          variable.type(), &addresses_.emplace_back(variable.data<std::byte>()), nullptr,
          changes && large};
    }
    for (const HostBlock::Op& op : condition.ops) add(op, test_, false);
    verdict_ = value(condition.block->results[0]);
    require(verdict_.type.dtype == DType::boolean && verdict_.bytes() == 1);
    for (const HostBlock::Op& op : body.ops) add(op, trip_, true);

    // A result may be another variable, so all are read before any is written.
    Work stores;
    for (size_t i = 0; i < block.arguments.size(); ++i) {
      const Value variable = value(block.arguments[i]);
      const Value result = value(block.results[i]);
      require(result.type == variable.type && result.in_place == variable.in_place);
      if (result.data == variable.data) continue;
      require(variable.bytes() <= kSmallBytes);
      const Value next = fresh(result.type);
      add_copy(trip_, result, next);
      add_copy(stores, next, variable);
    }
    trip_.insert(trip_.end(), stores.begin(), stores.end());
  }

  void run() const {
    for (unsigned trip = 1;; ++trip) {
      if (trip % 1024 == 0) poll_interrupt();
      for (const auto& work : test_) work();
      if (**verdict_.data == std::byte{0}) return;
      for (const auto& work : trip_) work();
    }
  }

 private:
  Value value(SlotId slot) {
    if (!constant_[slot]) return values_.at(slot);
    return {slots_[slot].type(), &addresses_.emplace_back(slots_[slot].data<std::byte>()),
            &slots_[slot]};
  }

  Value fresh(const TensorType& type) {
    require(*type.bytes() <= kSmallBytes);
    return {type,
            &addresses_.emplace_back(
                cells_.emplace_back(Tensor::allocate(type.dtype, type.shape)).data<std::byte>())};
  }

  static void add_copy(Work& work, const Value& from, const Value& to) {
    work.emplace_back(
        [from = from.data, to = *to.data, bytes = from.bytes()] { std::memcpy(to, *from, bytes); });
  }

  void add(const HostBlock::Op& op, Work& work, bool may_write) {
    std::vector<Value> in;
    for (const SlotId slot : op.step->inputs) {
      // No view of a variable that is written in place may see it change.
      const bool indexed =
          in.empty() && (op.node->op == "StridedSlice" || op.node->op == "TensorScatterUpdate" ||
                         op.node->op == "Identity");
      require(in.emplace_back(value(slot)).bytes() > 0 && (indexed || !in.back().in_place));
    }
    require(op.step->outputs.size() == 1);
    const bool last_use =
        may_write && !in.empty() &&
        std::count(op.step->dead.begin(), op.step->dead.end(), op.step->inputs[0]) > 0;
    Value& out = values_[op.step->outputs[0]];
    if (op.formula >= 0) {
      out = elementwise(op.formula, in.front(), in.back(), work);
    } else if (op.node->op == "Identity") {
      require(!in[0].in_place || last_use);
      out = in[0];
    } else if (op.node->op == "Reshape" && in[1].constant != nullptr) {
      out = {{in[0].type.dtype, reshaped_shape(in[0].type.shape, *in[1].constant)}, in[0].data};
    } else if (op.node->op == "StridedSlice") {
      out = index(*op.node, in, work);
    } else {
      require(op.node->op == "TensorScatterUpdate" && (!in[0].in_place || last_use));
      out = scatter(*op.node, in, work);
    }
  }

  Value elementwise(int formula, const Value& a, const Value& b, Work& work) {
    const Value out = fresh({kFormulas[formula].out, broadcast_shape(a.type.shape, b.type.shape)});
    const int64_t count = out.type.shape.elements();
    const auto varies = [&](const Value& input) {
      require(input.type.shape.elements() == count || input.type.shape.elements() == 1);
      return input.type.shape.elements() == count;
    };
    const Loop loop = loops().formulas[formula].choose(varies(a), varies(b));
    work.emplace_back(
        [loop, a = a.data, b = b.data, to = *out.data, count] { loop(*a, *b, to, count); });
    return out;
  }

  // x[i], or x[i, j], and so on.
  Value index(const Node& node, const std::vector<Value>& in, Work& work) {
    const Shape& shape = in[0].type.shape;
    const int64_t depth = in[1].type.shape.elements();
    const SliceBits masks(node.attrs);
    require(depth <= shape.rank() && masks.shrink_axis == (std::uint64_t{1} << depth) - 1 &&
            (masks.ellipsis | masks.new_axis) == 0 && in[3].constant != nullptr);
    const Shape rest(std::span(shape.begin() + depth, shape.end()));
    Value view{{in[0].type.dtype, rest}, &addresses_.emplace_back()};
    work.emplace_back([&node, shape, depth, from = in[0].data, at = in[1].data,
                       wide = in[1].type.dtype == DType::int64, to = view.data,
                       bytes = view.bytes()] {
      int64_t row = 0;
      for (int axis = 0; axis < depth; ++axis) {
        const int64_t i = index_at(*at, wide, axis);
        if (i < -shape[axis] || i >= shape[axis])
          reject("node '{}' ({}): slice index {} is out of bounds for a dimension of {}", node.name,
                 node.op, i, shape[axis]);
        row = row * shape[axis] + (i < 0 ? i + shape[axis] : i);
      }
      *to = *from + row * bytes;
    });
    if (!in[0].in_place) return view;
    Value copy = fresh(view.type);
    add_copy(work, view, copy);
    return copy;
  }

  Value scatter(const Node& node, const std::vector<Value>& in, Work& work) {
    const Shape& shape = in[0].type.shape;
    check_scatter(shape, in[1].type.shape, in[2].type.shape);
    const Value out = in[0].in_place ? in[0] : fresh(in[0].type);
    if (!in[0].in_place) add_copy(work, in[0], out);
    const int64_t depth = in[1].type.shape.end()[-1];
    const int64_t rows = in[1].type.shape.elements() / depth;
    work.emplace_back([&node, shape, depth, rows, at = in[1].data,
                       wide = in[1].type.dtype == DType::int64, from = in[2].data, to = *out.data,
                       bytes = in[2].bytes() / rows] {
      for (int64_t row = 0; row < rows; ++row) {
        int64_t target = 0;
        for (int axis = 0; axis < depth; ++axis) {
          const int64_t i = index_at(*at, wide, row * depth + axis);
          if (i < 0 || i >= shape[axis])
            reject("node '{}' ({}): indices[{}] has {}, and so does not index into shape {}",
                   node.name, node.op, row, i, shape);
          target = target * shape[axis] + i;
        }
        std::memcpy(to + target * bytes, *from + row * bytes, bytes);
      }
    });
    return out;
  }

  const std::vector<bool>& constant_;
  Tensor* slots_;
  std::map<SlotId, Value> values_;
  std::deque<std::byte*> addresses_;
  std::vector<Tensor> cells_;
  Work test_;
  Work trip_;
  Value verdict_{};
};

}  // namespace

bool finish_hot_loop(const HostBlock& condition, const HostBlock& body,
                     const std::vector<bool>& constant, Tensor* slots) {
  HotLoop loop(constant, slots);
  try {
    loop.plan(condition, body);
  } catch (const Unsuited&) {
    return false;
  } catch (const Error&) {
    return false;  // The op that is at fault will say so.
  }
  loop.run();
  return true;
}

}  // namespace placelab
