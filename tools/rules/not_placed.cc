// The placer finds these, in core/placement/problems.cc.
#include "tools/analysis/chains.h"
#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_not_placed(const Subject& subject) {
  if (subject.model.placed()) return {};
  const Placement& placement = subject.placement;
  Chains chains(placement);
  Findings found;
  for (const Problem& problem : placement.problems) {
    const bool needs_cudnn = subject.model.node(problem.node).op.is(Trait::cudnn_recurrent) &&
                             !placement.target.has_gpu();
    found.push_back({.code = problem.code,
                     .severity = Severity::error,
                     .title = problem.message,
                     .nodes = {problem.node},
                     .evidence = chains.sentences(problem.ends[0], problem.ends[1]),
                     .fix = needs_cudnn
                                ? "Load it on a GPU, or export it again with use_cudnn=False "
                                  "on each LSTM and GRU layer."
                                : problem.fix});
  }
  return found;
}

}  // namespace

Rule not_placed() {
  return {.entries = {{"missing_device", R"(
An op asks for a device that the machine lacks. Turn on soft placement, or let [`placelab fix`](saved-model.md) write a copy.
)"},
                      {"malformed_device", R"(
TensorFlow cannot parse the name of a device, as with `GPU:0` or `1` in a graph file.
)"},
                      {"no_kernel", R"(
No device of the machine has a kernel for the op, with its types.
)"},
                      {"no_kernel_on_device", R"(
The device that an op asks for has no kernel for it, or for another op that must be with it.
)"},
                      {"conflicting_requests", R"(
Two ops that must be together ask for different devices.
)"},
                      {"no_common_device", R"(
Some ops must be together, and no type of device has kernels for all of them.
)"}},
          .stage = Stage::running,
          .check = check_not_placed,
          .is_advice = false};
}

}  // namespace placelab::rules
