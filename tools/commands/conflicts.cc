#include "tools/commands/conflicts.h"

namespace placelab {
namespace {

// One group, as the rival of one request.
struct Party {
  std::vector<NodeId> askers;
  double problems = 0;
  bool yields = false;

  double cost() const { return static_cast<double>(askers.size()) / problems; }
};

// Of the members whose requests count, those that `rival` cannot be with; if none, all of them.
std::vector<NodeId> askers(const FlatGraph& graph, const std::vector<NodeId>& members,
                           const DeviceName& own, const DeviceName& rival) {
  std::vector<NodeId> counted;
  std::vector<NodeId> picked;
  for (const NodeId member : members) {
    const DeviceName request = DeviceName::request(graph.nodes[member].device);
    if (!request.matches(own)) continue;
    counted.push_back(member);
    if (!request.compatible_with(rival)) picked.push_back(member);
  }
  return picked.empty() ? counted : picked;
}

}  // namespace

std::vector<std::optional<std::vector<NodeId>>> yielding_nodes(const Placement& placement) {
  std::map<NodeId, std::vector<NodeId>> requesters;  // By group.
  for (NodeId id = 0; id < placement.graph.size(); ++id) {
    if (!placement.graph.nodes[id].device.empty())
      requesters[placement.nodes[id].group].push_back(id);
  }
  std::map<std::pair<NodeId, std::string>, Party> parties;
  std::vector<std::vector<Party*>> choices;
  for (const Problem& problem : placement.problems) {
    choices.emplace_back();
    for (size_t side = 0; side < problem.sides.size(); ++side) {
      const auto& [member, request, fixed] = problem.sides[side];
      const DeviceName& rival = problem.sides[1 - side].request;
      const NodeId group = placement.nodes[member].group;
      Party& party = parties[{group, to_string(rival)}];
      if (party.problems++ == 0)
        party.askers = askers(placement.graph, requesters[group], request, rival);
      if (!party.askers.empty() && (!fixed || problem.sides[1 - side].fixed))
        choices.back().push_back(&party);
    }
  }
  std::vector<std::optional<std::vector<NodeId>>> yielding;
  for (const std::vector<Party*>& choice : choices) {
    if (choice.empty()) {
      yielding.emplace_back(placement.problems[yielding.size()].askers);
    } else if (choice.front()->yields || choice.back()->yields) {
      yielding.emplace_back();
    } else {
      Party& party = *(choice.back()->cost() < choice.front()->cost() ? choice.back() : choice[0]);
      party.yields = true;
      yielding.emplace_back(party.askers);
    }
  }
  return yielding;
}

}  // namespace placelab
