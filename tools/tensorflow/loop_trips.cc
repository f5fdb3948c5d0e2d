#include "tools/tensorflow/loop_trips.h"

#include <algorithm>
#include <cmath>

#include "core/ops/rules.h"

namespace placelab {
namespace {

using Facts = std::vector<records::Fact>;

// A number that changes by the same amount on each trip of a loop.
struct Counter {
  double start = records::kOpen;
  double step = records::kOpen;
};

// How often `low < high` holds, or `low <= high`, before it first does not. NaN if that is unknown.
double trips_while(const Counter& low, const Counter& high, bool or_equal) {
  const double gap = high.start - low.start;
  const double closing = low.step - high.step;
  if (gap < 0 || (gap == 0 && !or_equal)) return 0;
  if (gap >= 0 && closing <= 0) return HUGE_VAL;
  return or_equal ? std::floor(gap / closing) + 1 : std::ceil(gap / closing);
}

// A loop's condition, or its body.
class LoopBody {
 public:
  explicit LoopBody(const InferredBody& body)
      : function_(body.function), graph_(body.function.body), fact_(body.fact) {}

  Endpoint behind_identities(Endpoint tensor) const {
    while (graph_[tensor.node].is_identity() && !graph_[tensor.node].inputs.empty())
      tensor = graph_[tensor.node].inputs[0];
    return tensor;
  }

  double scalar(Endpoint tensor) const {
    return fact_(tensor).values.size() == 1 ? fact_(tensor).values[0] : records::kOpen;
  }

  // In a loop's body: what each trip adds to a number, or to the length of a list.
  double increment(size_t index) const {
    const auto is_own = [&](Endpoint tensor) {
      return behind_identities(tensor).node == function_.arguments[index];
    };
    const Endpoint result = graph_[function_.results[index]].inputs[0];
    if (is_own(result)) return 0;
    const Node& last = graph_[behind_identities(result).node];
    if (last.inputs.size() != 2) return records::kOpen;
    const bool adds = last.op.is_named("Add", "AddV2");
    if (!is_own(last.inputs[0]))
      return adds && is_own(last.inputs[1]) ? scalar(last.inputs[0]) : records::kOpen;
    if (adds) return scalar(last.inputs[1]);
    if (last.op.is_named("Sub")) return -scalar(last.inputs[1]);
    return last.op.is_named("TensorListPushBack") ? 1 : records::kOpen;
  }

  // In a loop's condition: the first trip at which one of its comparisons fails.
  void count_trips(const Facts& initial, const LoopBody& body, Expansion& loop) const {
    const std::vector<NodeId>& arguments = function_.arguments;
    const auto counter = [&](Endpoint tensor) -> Counter {
      const size_t index =
          std::find(arguments.begin(), arguments.end(), behind_identities(tensor).node) -
          arguments.begin();
      if (!std::isnan(scalar(tensor)) || index == arguments.size()) return {scalar(tensor), 0};
      return initial[index].values.size() == 1
                 ? Counter{initial[index].values[0], body.increment(index)}
                 : Counter();
    };
    double least = HUGE_VAL;
    std::vector<Endpoint> terms{graph_[function_.results[0]].inputs[0]};
    loop.may_stop_early = false;
    for (size_t i = 0; i < terms.size(); ++i) {
      const Node& term = graph_[behind_identities(terms[i]).node];
      if (term.op.is_named("LogicalAnd") && terms.size() < 100) {
        terms.insert(terms.end(), term.inputs.begin(), term.inputs.end());
        continue;
      }
      const bool rises = term.op.is_named("Less", "LessEqual");
      const bool falls = term.op.is_named("Greater", "GreaterEqual");
      double trips = scalar(terms[i]) == 1 ? HUGE_VAL : records::kOpen;
      if ((rises || falls) && term.inputs.size() == 2) {
        trips =
            trips_while(counter(term.inputs[rises ? 0 : 1]), counter(term.inputs[rises ? 1 : 0]),
                        term.op.is_named("LessEqual", "GreaterEqual"));
      }
      loop.may_stop_early = loop.may_stop_early || std::isnan(trips);
      least = std::fmin(least, trips);
    }
    loop.trips = least < 0x1p53 ? std::optional(static_cast<std::int64_t>(least)) : std::nullopt;
  }

  // In a loop's body. Its gradient makes as many trips as a counter says at the end.
  void finish_counters(const Facts& initial, double trips, Facts& state) const {
    for (size_t i = 0; i < state.size(); ++i) {
      const double added = trips * increment(i);
      const DType dtype = graph_[function_.arguments[i]].outputs[0].dtype;
      if (!(std::abs(added) < 0x1p31)) continue;
      if (initial[i].values.size() == 1 && state[i].shape.elements() == 1 &&
          (dtype == DType::int32 || dtype == DType::int64))
        state[i].values = {initial[i].values[0] + added};
      if (!initial[i].contents || !state[i].contents) continue;
      auto list = std::make_shared<records::Contents>(*state[i].contents);
      list->length = records::plus(initial[i].contents->length, static_cast<std::int64_t>(added));
      state[i].contents = std::move(list);
    }
  }

 private:
  const Function& function_;
  const Graph& graph_;
  const std::function<const records::Fact&(Endpoint)>& fact_;
};

}  // namespace

void count_loop(const InferredBody& condition, const InferredBody& body, const Facts& initial,
                Facts& last, Expansion& loop) {
  LoopBody(condition).count_trips(initial, LoopBody(body), loop);
  if (loop.trips && !loop.may_stop_early)
    LoopBody(body).finish_counters(initial, static_cast<double>(*loop.trips), last);
}

}  // namespace placelab
