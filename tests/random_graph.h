// Seeded graphs with scopes, colocation, variables, and nested branches, loops and calls.
#pragma once

#include <random>

#include "placelab.h"

namespace placelab {

class RandomGraph {
 public:
  /// With `depth` 0 there is no control flow.
  RandomGraph(unsigned seed, int depth) : random_(seed) {
    x = g.placeholder(DType::float32, {2, 2}, "x");
    for (int i = 0; i < 2; ++i) {
      const Scope scope = g.device(some_device());
      variables_.push_back(g.variable(constant()));
    }
    init = g.initializer();
    const Output first = grow({x}, 6, depth);
    fetches = {first, grow({x, first}, 3, depth)};
  }

  Feeds feeds() const { return {{x, Tensor::of<float>({2, 2}, {1, -2, 3, 0.5})}}; }

  GraphBuilder g;
  Output x;
  Output init;
  Outputs fetches;

 private:
  size_t below(size_t limit) { return random_() % limit; }

  const char* some_device() {
    static constexpr std::array kDevices = {"", "", "", "", "CPU:0", "GPU", "GPU:0", "GPU:1"};
    return kDevices[below(kDevices.size())];
  }

  Output constant() {
    return g.constant(Tensor::filled(DType::float32, {2, 2}, static_cast<double>(below(4))));
  }

  Output grow(Outputs pool, int count, int depth) {
    for (int i = 0; i < count; ++i) {
      const Output a = pool[pool.size() - 1 - below(std::min<size_t>(pool.size(), 2))];
      const Output b = pool[below(pool.size())];
      const Scope scope = below(8) == 0 ? g.colocate_with(b) : g.device(some_device());
      pool.push_back(depth > 0 && below(3) == 0 ? nest(a, b, depth - 1) : step(a, b));
    }
    return pool.back();
  }

  // Small integers and halves only, so that every device computes the same values.
  Output step(const Output& a, const Output& b) {
    const Variable& variable = variables_[below(variables_.size())];
    switch (below(8)) {
      case 0:
        return g.identity(a);
      case 1:
        return g.sub(a, b);
      case 2:
        return g.maximum(a, constant());
      case 3:
        return g.reshape(a, g.shape(b));
      case 4:
        return g.cast(g.relu(g.neg(g.cast(a, DType::int32))), DType::float32);
      case 5:
        return g.add(a, g.read(variable));
      case 6: {
        const Scope updated = g.after({g.assign_add(variable, constant())});
        return g.identity(a);
      }
      default:
        return g.transpose(a);
    }
  }

  Output nest(const Output& a, const Output& b, int depth) {
    const auto branch = [&] { return Outputs{grow({a, b}, 2, depth)}; };
    switch (below(4)) {
      case 0: {
        const Output total = g.sum(a);
        return g.cond(g.greater(total, g.scalar(0.F)), branch, branch)[0];
      }
      case 1:
        return g.switch_case(g.cast(g.sum(a), DType::int32), {branch, branch, branch})[0];
      case 2:
        return g.call([&](const Outputs& in) { return Outputs{grow({b, in[0]}, 3, depth)}; },
                      {a})[0];
      default:
        return g.while_loop(
            [&](const Outputs& state) { return g.less(state[0], g.scalar(kTrips)); },
            [&](const Outputs& state) {
              return Outputs{g.add(state[0], g.scalar(1)), grow({b, state[1]}, 2, depth)};
            },
            {g.scalar(0), a})[1];
    }
  }

  static constexpr int kTrips = 2;
  std::mt19937 random_;
  std::vector<Variable> variables_;
};

}  // namespace placelab
