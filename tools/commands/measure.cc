#include "tools/commands/measure.h"

#include <chrono>
#include <random>

#include "core/passes/folded.h"
#include "core/runtime/device.h"
#include "tools/analysis/price.h"
#include "tools/analysis/spellings.h"
#include "tools/commands/served_model.h"

namespace placelab {
namespace {

// Each value is from 0 to 1, so that any table has a row for it. Token ids are often floats.
Tensor seeded_input(const std::string& name, const TensorType& type, std::mt19937& random) {
  if (type.shape.elements() < 0)
    reject("the shape of the input '{}' is {}. Give it as --input {}=SHAPE.", name, type.shape,
           name);
  return visit_dtype(type.dtype, [&]<class T>(T) {
    Tensor tensor = Tensor::allocate(type.dtype, type.shape);
    std::uniform_real_distribution<> uniform;
    for (T& value : tensor.mutable_values<T>())
      value =
          convert<T>(std::is_integral_v<T> ? static_cast<double>(random() % 2) : uniform(random));
    return tensor;
  });
}

double middle_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

// The time of each call, for half a second or at least five calls.
std::vector<double> timed_calls(const std::function<void()>& work) {
  constexpr size_t kMost = 200;
  std::vector<double> times_us;
  for (double total_us = 0; times_us.size() < 5 || (total_us < 5e5 && times_us.size() < kMost);) {
    const auto start = std::chrono::steady_clock::now();
    work();
    total_us += times_us.emplace_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
  }
  return times_us;
}

// Which row of the table each node counts in. Nodes go by the names that they were written with,
// since each way of inlining puts its own prefix before those.
class Rows {
 public:
  explicit Rows(const PlacedModel& model) : model_(model) {
    for (const NodeId id : model.step_nodes) rows_[written_name(id)] = own_layer(id);
  }

  // The node's work is done by, or timed with, another.
  void join(std::string_view node, std::string_view other) {
    const auto found = find(node);
    if (found == rows_.end()) return;
    const std::string layer = std::exchange(found->second, of(other));
    joined_.try_emplace(layer, found->second);
  }
  // For a layer that ran no op of its own: the row that took its work, if any did.
  std::string heir_of(const std::string& layer) const {
    return joined_.contains(layer) ? joined_.at(layer) : "(other)";
  }
  std::string of(std::string_view node) {
    const auto found = find(node);
    return found == rows_.end() ? "(other)" : found->second;
  }
  std::string of(NodeId id) { return of(written_name(id)); }
  std::string own_layer(NodeId id) const {
    const std::string_view layer = model_.layers().of(id).name;
    return layer.empty() ? written_name(id) : std::string(layer);
  }

 private:
  using Map = std::map<std::string, std::string, std::less<>>;

  std::string written_name(NodeId id) const {
    const FlatNode& node = model_.node(id);
    return node.source.node == kNoNode ? node.name
                                       : model_.placement.graph.written(node.source).name;
  }
  Map::iterator find(std::string_view name) {
    while (!rows_.contains(name) && name.find('/') != std::string_view::npos)
      name.remove_prefix(name.find('/') + 1);
    return rows_.find(name);
  }

  const PlacedModel& model_;
  Map rows_;
  Map joined_;
};

using Table = std::map<std::string, Measurement::Layer>;

void add_measured(Table& table, Rows& rows, const std::vector<Trace>& traces) {
  std::map<std::string, std::vector<double>> samples;
  for (size_t run = 0; run < traces.size(); ++run) {
    const auto add = [&](const std::string& row, double time_us) {
      samples.try_emplace(row, traces.size()).first->second[run] += time_us;
    };
    for (const Trace::Op& op : traces[run].ops) {
      if (!op.inputs.empty()) add(rows.of(op.node.name), op.duration_us);
    }
    for (const Trace::Transfer& copy : traces[run].transfers) add("(copies)", copy.duration_us);
  }
  for (const auto& [row, times_us] : samples) table[row].measured_us = middle_of(times_us);
}

void add_modelled(Table& table, Rows& rows, const PlacedModel& model,
                  Measurement::OnDevice& device) {
  ModelOptions options = model.options;
  const bool on_gpu = device.name == "GPU";
  if (on_gpu && options.machine.empty()) {
    try {
      load_card(options.machine =
                    typed_machine(device.description.substr(0, device.description.find(','))));
    } catch (const Error&) {
      device.unknowns = {"this card has no profile (give --machine)"};
      return;
    }
  }
  const Card card = choose_card(options);
  const PricedStep price = price_step(model, card);
  device.unknowns = price.unknowns;
  if (!price.unknowns.empty()) return;
  device.profile = on_gpu && card.gpu ? card.gpu->name : card.cpu.name;
  device.modelled_us = price.time_us;
  for (size_t task = 0; task < price.task_us.size(); ++task) {
    const NodeId id = price.step.task_nodes[task];
    if (id == kNoNode || price.task_us[task] == 0) continue;
    const std::string row = rows.of(id);
    table[table.contains(row) ? row : rows.heir_of(row)].modelled_us += price.task_us[task];
  }
}

void add_layers(const PlacedModel& model, const Graph& served, const std::vector<Trace>& traces,
                Measurement::OnDevice& device) {
  Rows rows(model);
  for (NodeId id = 0; id < served.size(); ++id) {
    const Folded folded = Folded::of(served[id]).value_or(Folded());
    for (const std::string& node : folded.nodes) rows.join(node, served[id].name);
  }
  for (const Trace::Op& op : traces[0].ops) {
    if (!op.timed_with.empty()) rows.join(op.node.name, op.timed_with);
  }
  Table table;
  add_measured(table, rows, traces);
  add_modelled(table, rows, model, device);
  for (const NodeId id : model.step_nodes) {
    const auto row = table.find(rows.of(id));
    if (const std::string own = rows.own_layer(id);
        row != table.end() && own != row->first && !has(row->second.with, own))
      row->second.with.push_back(own);
  }
  for (auto& [name, layer] : table) {
    layer.name = name;
    device.layers.push_back(std::move(layer));
  }
  std::ranges::stable_sort(device.layers, std::greater<>(), &Measurement::Layer::measured_us);
}

EntryPoint entry_of(const ModelFile& file, const PlacedModel& model) {
  const auto name = [&](Endpoint tensor) {
    const std::string& node = model.imported.graph[tensor.node].name;
    return tensor.port < 0 ? "^" + node : fmt::format("{}:{}", node, tensor.port);
  };
  std::map<std::string, std::string> keys;
  for (const EntryPoint& signature : file.signatures()) {
    for (const auto& [key, tensor] : signature.inputs) keys[tensor] = key;
  }
  EntryPoint entry{model.step.title};
  for (const auto& [tensor, memory] : model.step.request.feeds)
    entry.inputs.emplace_back(
        keys.try_emplace(name(tensor), model.imported.graph[tensor.node].name).first->second,
        name(tensor));
  for (const Endpoint tensor : model.step.request.fetches)
    entry.outputs.emplace_back(name(tensor), name(tensor));
  return entry;
}

}  // namespace

Measurement measure(const ModelFile& file, ModelOptions options,
                    const std::vector<Devices>& machines) {
  options.batch = options.batch.value_or(1);
  options.soft = true;
  options.tf32 = false;  // As the runtime has it.
  Measurement result;
  std::vector<Tensor> inputs;
  for (const Devices& devices : machines) {
    const Device& last = devices[devices.size() - 1];
    options.gpus = devices.size() > 1 ? 1 : 0;
    const PlacedModel model(file, options, make_target(options));
    model.placement.require_placed();
    const EntryPoint entry = entry_of(file, model);
    ServedModel served(file, {entry}, devices);
    result.step = entry.name;
    std::mt19937 random(0);  // NOLINT(*-random-generator-seed): each run gets the same inputs.
    for (size_t i = inputs.size(); i < entry.inputs.size(); ++i) {
      const Endpoint tensor = model.step.request.feeds[i].tensor;
      TensorType type = model.imported.graph.type(tensor);
      if (model.step.shapes.contains(tensor)) type.shape = model.step.shapes.at(tensor);
      inputs.push_back(seeded_input(entry.inputs[i].first, type, random));
      result.inputs.emplace_back(entry.inputs[i].first, type);
    }
    const ServedModel::Signature& signature = served.signature(entry.name);
    served.run(signature, inputs);  // The first packs the weights.
    const std::vector<double> times_us = timed_calls([&] { served.run(signature, inputs); });
    std::vector<Trace> traces(std::min<size_t>(times_us.size(), 9));
    for (Trace& trace : traces) served.run(signature, inputs, &trace);
    Measurement::OnDevice& device = result.devices.emplace_back(
        Measurement::OnDevice{devices.size() > 1 ? "GPU" : "CPU", last.description(),
                              middle_of(times_us), static_cast<int>(times_us.size())});
    add_layers(model, served.graph(), traces, device);
    device.trace = std::move(traces.back());
  }
  return result;
}

}  // namespace placelab
