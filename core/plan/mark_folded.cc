#include "core/graph/site_view.h"
#include "core/ops/refusals.h"
#include "core/ops/work.h"
#include "core/plan/passes.h"

namespace placelab {
namespace {

// TensorFlow declines a result of this size or more, unless the inputs are at least as large.
constexpr double kLargeBytes = 100 << 10;
constexpr double kLargeBytesInXla = 10 << 20;

// Recursion follows the nesting of bodies, which is limited.
class Folder : SiteView<FlatGraph> {
 public:
  Folder(Placement& placement, SiteId id)
      : SiteView(placement.graph, id), placement_(placement), constant_(graph) {}

  // By argument, and by result: whether it is a constant.
  std::vector<bool> fold(const std::vector<bool>& arguments, const std::vector<bool>& fed = {}) {
    for (size_t i = 0; i < arguments.size(); ++i)
      constant_.fill(site.function->arguments[i], arguments[i]);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (const Expansion* bodies = expansion(id)) {
        fold_inside(id, *bodies);
      } else if (!fed.empty() && fed[id]) {
        placed(id).fate = Fate::runs;
      } else if (graph[id].op.is(Trait::constant)) {
        constant_.fill(id, true);
      } else if (placed(id).fate == Fate::folded || can_fold(id)) {
        placed(id).fate = Fate::folded;
        constant_.fill(id, true);
      }
    }
    std::vector<bool> results;
    for (size_t i = 0; site.function && i < site.function->results.size(); ++i)
      results.push_back(constant_[result(i)]);
    return results;
  }

 private:
  // No constant gets past a Switch or an Enter.
  void fold_inside(NodeId id, const Expansion& bodies) {
    const bool open = is_open_call(id);
    std::vector<bool> arguments;
    for (const Endpoint input : graph[id].inputs) {
      if (open) arguments.push_back(constant_[input]);
    }
    for (const SiteId body : bodies.bodies) {
      const std::vector<bool> results = Folder(placement_, body).fold(arguments);
      for (int port = 0; open && port < std::ssize(results); ++port)
        constant_[{id, port}] = results[port];
    }
  }

  bool can_fold(NodeId id) {
    using enum Trait;
    const Node& node = graph[id];
    const bool compiled = placed(id).compiled;
    if (compiled && node.op.is(folds_from_shape)) return true;
    if (node.stateful || node.inputs.empty() || node.outputs.empty()) return false;
    if (node.op.is(has_default, enter, next_iteration, switches, merge, loop_condition))
      return false;
    // TensorFlow folds by running the CPU's kernel, and gives up if that fails.
    for (const records::Refusal* refusal : node.op.record().refusals) {
      if ((refusal->kernels & records::Refusal::kCpu) != 0 && refusal->applies(flat, placed(id)))
        return false;
    }
    double input_bytes = 0;
    for (const Endpoint input : node.inputs) {
      if (!constant_[input]) return false;
      input_bytes += assumed_bytes(graph.type(input));
    }
    double bytes = 0;
    for (const TensorType& type : placed(id).outputs) {
      if (type.dtype == DType::resource || type.dtype == DType::variant) return false;
      bytes += assumed_bytes(type);
    }
    const bool small =
        compiled ? bytes < kLargeBytesInXla : bytes < kLargeBytes || node.op.is(fills);
    const Target& target = placement_.target;
    return (small || bytes <= input_bytes) && node.attrs.functions().empty() &&
           target.catalog().find(node, target.devices()[0].type) != nullptr;
  }

  Placement& placement_;
  PerTensor<bool> constant_;
};

}  // namespace

void mark_folded(Placement& placement, const StepRequest& step) {
  std::vector<bool> fed(placement.graph.sites[0].nodes.size());
  for (const PlanRequest::Feed& feed : step.request.feeds) fed[feed.tensor.node] = true;
  Folder(placement, 0).fold({}, fed);
}

}  // namespace placelab
