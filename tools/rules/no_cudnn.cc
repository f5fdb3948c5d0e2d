// Keras's LSTM and GRU are many times slower on a GPU without cuDNN. A file does not have the
// layer's options, so they are read from what Keras wrote, under the names that it gives its cells.
#include <map>

#include "tools/analysis/analyses.h"
#include "tools/tensorflow/passes/site_view.h"

namespace placelab {
namespace {

struct Cell {
  std::vector<NodeId> nodes;
  bool in_loop = false;
  bool masks_state = false;
  bool has_gates = false;
  bool has_tanh = false;
};

// "model/lstm" for "model/lstm/while/lstm_cell_1/MatMul". Empty for a node of no such cell.
std::string_view layer_of(std::string_view name) {
  const size_t cell = std::min(name.find("/lstm_cell"), name.find("/gru_cell"));
  if (cell == std::string_view::npos || name.find("gradient") != std::string_view::npos) return {};
  return name.substr(0, std::min(cell, name.find("/while")));
}

// Whether a product is of a loop's state, times a mask that was drawn before the loop.
bool takes_masked_state(const SiteView<const FlatGraph>& body, const Node& product) {
  const Node& factor = body.graph[product.inputs[0].node];
  return factor.inputs.size() == 2 &&
         std::all_of(factor.inputs.begin(), factor.inputs.end(), [&](Endpoint input) {
           return body.graph[body.behind_identities(input).node].op.is(Trait::argument);
         });
}

std::pair<std::string_view, std::string_view> cause_and_fix(const Cell& cell) {
  if (!cell.in_loop) return {"because of unroll=True", "Leave unroll off."};
  if (cell.masks_state)
    return {"because of recurrent_dropout",
            "Set recurrent_dropout=0. Before Keras 3.4, plain dropout rules cuDNN out too."};
  if (!cell.has_tanh) return {"because its activation is not tanh", "Use the default activation."};
  if (!cell.has_gates)
    return {"because its recurrent_activation is not sigmoid",
            "Use the default recurrent_activation."};
  return {"as it was traced",
          "Keras writes cuDNN's op only if it sees a GPU, and the layer has use_cudnn='auto', a "
          "bias, for a GRU reset_after=True, and before Keras 3.4 no dropout."};
}

void warn_of_masks(Report& report) {
  const PlacedModel& model = *report.model;
  std::vector<NodeId> masked;
  for (const NodeId id : model.step_nodes) {
    const Node& node = model.placement.graph.written(model.node(id).source);
    const Graph& graph = *model.placement.graph.sites[model.node(id).source.site].body;
    // Without a mask, Keras fills in each sequence's length.
    if (node.op.is(Trait::takes_lengths) && !node.inputs.empty() &&
        !graph[node.inputs.back().node].op.is(Trait::fills, Trait::constant))
      masked.push_back(id);
  }
  if (masked.empty()) return;
  report.findings.push_back({.code = "cudnn_mask",
                             .severity = Severity::warning,
                             .title = fmt::format("'{}' gets a mask. cuDNN takes only sequences "
                                                  "that are padded on the right, and not empty.",
                                                  model.node(masked[0]).name),
                             .nodes = masked,
                             .fix = "If yours are otherwise, give the layer use_cudnn=False."});
}

}  // namespace

void find_slow_rnns(Report& report) {
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  warn_of_masks(report);
  // A live model has said so itself.
  if (model.options.live.is_keras_model()) return;
  std::map<std::string_view, Cell> cells;
  for (const NodeId id : model.step_nodes) {
    const FlatNode& node = model.node(id);
    if (!node.op.is(Trait::gates, Trait::squashes) && node.op.record().cost.kind != kProducts)
      continue;
    const SiteView body(placement.graph, node.source.site);
    const Node& written = placement.graph.written(node.source);
    const std::string_view layer = layer_of(written.name);
    if (layer.empty() || written.inputs.empty() ||
        placement.target.devices()[placement.nodes[id].device].type != "GPU")
      continue;
    Cell& cell = cells[layer];
    cell.nodes.push_back(id);
    cell.in_loop |= written.name.find("while") != std::string::npos;
    cell.has_gates |= node.op.is(Trait::gates);
    cell.has_tanh |= node.op.is(Trait::squashes);
    cell.masks_state |=
        node.op.record().cost.kind == kProducts && takes_masked_state(body, written);
  }
  for (const auto& [layer, cell] : cells) {
    // TensorFlow 1's cells have the same names, in a loop that is written out.
    if (cell.in_loop && model.node(cell.nodes[0]).source.site == 0) continue;
    const auto [cause, fix] = cause_and_fix(cell);
    report.findings.push_back(
        {.code = kNoCudnn,
         .severity = Severity::warning,
         .title =
             fmt::format("The layer '{}' does not use cuDNN {}, and is many times slower for it.",
                         layer, cause),
         .nodes = cell.nodes,
         .fix = std::string(fix),
         .gist = fmt::format("the layer '{}' does not use cuDNN {}", layer, cause)});
  }
}

}  // namespace placelab
