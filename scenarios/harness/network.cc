#include "scenarios/harness/network.h"

#include <cmath>

#include "scenarios/harness/graphs.h"

namespace placelab::scenarios {
namespace {

using std::int64_t;

// Uniform in [-limit, limit).
Tensor uniform(const Shape& shape, double limit, int seed) {
  std::vector<float> values(shape.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(2 * limit * (sample_at(i, seed) - 1));
  return Tensor::of(shape, values);
}

}  // namespace

std::vector<Tensor> Network::initial_weights(int seed) const {
  return {uniform({inputs, hidden}, std::sqrt(3. / static_cast<double>(inputs)), seed + 1),
          uniform({hidden}, 0.1, seed + 2),
          uniform({hidden, outputs}, std::sqrt(3. / static_cast<double>(hidden)), seed + 3),
          uniform({outputs}, 0.1, seed + 4)};
}

std::array<Tensor, 2> Network::data() const {
  const Tensor x = uniform({batch, inputs}, 1, 100);
  std::vector<float> targets;
  for (int64_t i = 0; i < batch * outputs; ++i) {
    const auto row = x.values<float>().subspan(i / outputs * inputs, inputs);
    targets.push_back(std::sin(2 * row[i % outputs % inputs]) +
                      row[(i % outputs + 1) % inputs] / 2);
  }
  return {x, Tensor::of({batch, outputs}, targets)};
}

Trainer::Trainer(Strategy& strategy, const Network& network, int seed)
    : strategy_(strategy), network_(network), data_(network.data()) {
  const Scope mirrored = strategy.scope();
  for (const Tensor& weight : network.initial_weights(seed))
    weights_.push_back(strategy.variable(strategy.constant(weight), "weight"));
}

double Trainer::step() {
  const PerReplica x = strategy_.distribute(data_[0]);
  const PerReplica y = strategy_.distribute(data_[1]);
  const PerReplica loss = strategy_.run([&](Replica& replica) {
    const auto shares = network_.gradients(replica, network_.read(replica, weights_),
                                           replica.own(x), replica.own(y));
    const auto totals = replica.all_reduce(ReduceOp::sum, shares);
    network_.descend(replica, weights_, totals);
    return totals.back();
  });
  return strategy_.fetch(loss[0]).to_doubles()[0];
}

std::vector<std::vector<Tensor>> Trainer::weights() {
  std::vector<std::vector<Tensor>> all;
  for (const EagerVariable& weight : weights_) {
    const PerReplica copies = strategy_.copies(weight);
    all.resize(copies.size());
    for (size_t r = 0; r < copies.size(); ++r) all[r].push_back(strategy_.fetch(copies[r]));
  }
  return all;
}

// Each replica hashes its bytes, and puts that at its own place in a vector that all then sum.
bool Trainer::copies_agree() {
  const PerReplica hashes = strategy_.run([&](Replica& replica) {
    std::string bytes;
    for (const EagerTensor& weight : network_.read(replica, weights_)) {
      const Tensor value = replica.fetch(weight);
      bytes.append(value.data<char>(), value.bytes());
    }
    std::vector<int64_t> places(strategy_.replicas());
    places[replica.id()] = static_cast<int64_t>(std::hash<std::string>()(bytes));
    return replica.constant(Tensor::of(places));
  });
  const std::vector<int64_t> all =
      strategy_.fetch(strategy_.reduce(ReduceOp::sum, hashes)).to_indices();
  return std::count(all.begin(), all.end(), all[0]) == std::ssize(all);
}

std::vector<std::vector<double>> train_in_float64(const Network& network, int steps) {
  const auto [batch, inputs, hidden, outputs, rate] = network;
  const std::vector<double> x = network.data()[0].to_doubles();
  const std::vector<double> y = network.data()[1].to_doubles();
  std::vector<std::vector<double>> w;
  for (const Tensor& weight : network.initial_weights()) w.push_back(weight.to_doubles());
  for (int step = 0; step < steps; ++step) {
    std::vector<std::vector<double>> next = w;
    for (int64_t row = 0; row < batch; ++row) {
      std::vector<double> h = w[1];
      for (int64_t i = 0; i < inputs * hidden; ++i)
        h[i % hidden] += x[row * inputs + i / hidden] * w[0][i];
      for (double& value : h) value = std::tanh(value);
      for (int64_t o = 0; o < outputs; ++o) {
        double error = w[3][o] - y[row * outputs + o];
        for (int64_t j = 0; j < hidden; ++j) error += h[j] * w[2][j * outputs + o];
        const double push = 2 * error * rate / static_cast<double>(batch);
        next[3][o] -= push;
        for (int64_t j = 0; j < hidden; ++j) {
          next[2][j * outputs + o] -= push * h[j];
          const double back = push * w[2][j * outputs + o] * (1 - h[j] * h[j]);
          next[1][j] -= back;
          for (int64_t i = 0; i < inputs; ++i)
            next[0][i * hidden + j] -= back * x[row * inputs + i];
        }
      }
    }
    w = std::move(next);
  }
  return w;
}

double weight_error(const std::vector<Tensor>& found,
                    const std::vector<std::vector<double>>& expected) {
  double worst = 0;
  for (size_t t = 0; t < expected.size(); ++t) {
    const std::vector<double> values = found.at(t).to_doubles();
    double largest = 0;
    for (const double value : expected[t]) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < expected[t].size(); ++i) {
      const double error = std::abs(values.at(i) - expected[t][i]) / largest;
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

}  // namespace placelab::scenarios
