#include "tools/analysis/node_groups.h"
#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_other_device(const Subject& subject) {
  const PlacedModel& model = subject.model;
  const Target& target = subject.placement.target;
  Findings found;
  for (auto& [cause, ids] : nodes_not_where_they_asked(model)) {
    // On the CPU, off_gpu has said so.
    std::erase_if(ids, [&](NodeId id) {
      return (target.has_gpu() && model.on_cpu(id)) ||
             !(does_work(model.node(id)) || model.node(id).is_variable());
    });
    if (ids.empty()) continue;
    found.push_back(
        {.title = sentence(fmt::format("{} for {}, and got {}", model.layers().clause(ids, "ask"),
                                       model.node(ids[0]).device,
                                       target.brief(subject.placement.nodes[ids[0]].device))),
         .nodes = ids,
         .evidence = {cause}});
  }
  return found;
}

}  // namespace

Rule other_device() {
  return {.entries = {{"other_device", R"(
An op asked for one device, and soft placement gave it another.
)"}},
          .stage = Stage::step,
          .check = check_other_device};
}

}  // namespace placelab::rules
