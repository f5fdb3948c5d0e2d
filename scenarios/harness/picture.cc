#include "scenarios/harness/picture.h"

namespace placelab::scenarios {
namespace {

void count(Json& rows, Json row) {
  row["runs"] = 0;
  for (Json& earlier : rows) {
    row["runs"] = earlier["runs"];
    if (row != earlier) continue;
    earlier["runs"] = earlier["runs"].get<int>() + 1;
    return;
  }
  row["runs"] = 1;
  rows.push_back(std::move(row));
}

}  // namespace

Json to_json(const Scenario::Picture& picture) {
  Json ops = Json::array();
  for (const Trace::Op& op : picture.trace.ops) {
    const NodePlacement& node = op.node;
    count(ops, {{"name", node.name},
                {"op", node.op},
                {"inputs", op.inputs},
                {"requested", brief(node.requested)},
                {"device", brief(node.device)},
                {"host_memory", node.host_memory},
                {"reason", node.reason}});
  }
  Json copies = Json::array();
  for (const Trace::Transfer& transfer : picture.trace.transfers) {
    const Copy& copy = transfer.copy;
    count(copies, {{"tensor", copy.tensor},
                   {"consumer", transfer.consumer},
                   {"from", brief(copy.from)},
                   {"to", brief(copy.to)},
                   {"bytes", copy.bytes.value_or(0)}});
  }
  Json handovers = Json::array();
  for (const auto& [tensor, node] : picture.trace.handovers)
    handovers.push_back(Json::array({tensor, node}));
  return {{"title", picture.title}, {"ops", ops}, {"copies", copies}, {"handovers", handovers}};
}

}  // namespace placelab::scenarios
