// The training workload: a two-layer network, its gradients written out, and SGD.
#pragma once

#include <array>

#include "placelab.h"

namespace placelab::scenarios {

/// prediction = tanh(x w1 + b1) w2 + b2, with the mean over the batch of the squared error as loss.
struct Network {
  std::int64_t batch = 50;  ///< Uneven on three replicas, and on four.
  std::int64_t inputs = 8;
  std::int64_t hidden = 16;
  std::int64_t outputs = 3;
  float learning_rate = 0.05F;

  /// w1, b1, w2 and b2, all seeded.
  std::vector<Tensor> initial_weights(int seed = 0) const;
  /// The inputs and the targets.
  std::array<Tensor, 2> data() const;

  /// For some rows of the batch: their share of each weight's gradient, and last of the loss.
  /// The shares of all rows add up to the whole, however the rows are split.
  template <class Value>
  std::vector<Value> gradients(Ops<Value>& ops, const std::vector<Value>& w, const Value& x,
                               const Value& y) const {
    const Value h = ops.tanh(ops.add(ops.matmul(x, w[0]), w[1]));
    const Value error = ops.sub(ops.add(ops.matmul(h, w[2]), w[3]), y);
    const Value d_out = ops.mul(error, ops.scalar(2.F / static_cast<float>(batch)));
    const Value slope = ops.sub(ops.scalar(1.F), ops.square(h));
    const Value d_hidden = ops.mul(ops.matmul(d_out, w[2], {.b = true}), slope);
    return {ops.matmul(x, d_hidden, {.a = true}), ops.sum(d_hidden, {{0}}),
            ops.matmul(h, d_out, {.a = true}), ops.sum(d_out, {{0}}),
            ops.mul(ops.sum(ops.square(error)), ops.scalar(1.F / static_cast<float>(batch)))};
  }

  template <class Value>
  std::vector<Value> read(Ops<Value>& ops, const std::vector<BasicVariable<Value>>& weights) const {
    std::vector<Value> values;
    for (const auto& weight : weights) values.push_back(ops.read(weight));
    return values;
  }

  template <class Value>
  std::vector<Value> descend(Ops<Value>& ops, const std::vector<BasicVariable<Value>>& weights,
                             const std::vector<Value>& gradients) const {
    const Value rate = ops.scalar(learning_rate);
    std::vector<Value> updates;
    for (size_t i = 0; i < weights.size(); ++i)
      updates.push_back(ops.assign_sub(weights[i], ops.mul(gradients[i], rate)));
    return updates;
  }
};

/// A network being trained by a strategy, which must outlive it.
class Trainer {
 public:
  Trainer(Strategy& strategy, const Network& network, int seed = 0);

  /// Returns the loss before the update.
  double step();
  /// Those of each local replica in turn.
  std::vector<std::vector<Tensor>> weights();
  /// Whether every copy on every worker has the same bits.
  bool copies_agree();

 private:
  Strategy& strategy_;
  Network network_;
  std::array<Tensor, 2> data_;
  std::vector<EagerVariable> weights_;
};

/// The same training in plain float64 loops, which share no code with the runtime.
std::vector<std::vector<double>> train_in_float64(const Network& network, int steps);

/// The largest difference over the largest expected weight, in the tensor where that is worst.
double weight_error(const std::vector<Tensor>& found,
                    const std::vector<std::vector<double>>& expected);

}  // namespace placelab::scenarios
