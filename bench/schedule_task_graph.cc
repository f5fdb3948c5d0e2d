// Schedules a task graph of the dnn-partitioning benchmark (Tarnawski et al., NeurIPS 2020) with
// the cost policy's own search and simulator. Device 0 is the CPU. An edge costs its `cost` between
// the CPU and an accelerator, and twice that between two. Links are unshared and all sizes
// resident.
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/list_scheduling.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/cost/search.h"
#include "core/cost/simulator.h"

namespace placelab {
namespace {

using Json = nlohmann::json;
using Id = std::int64_t;

double amount(const Json& object, const char* field) {
  const Json& value = object.at(field);
  if (!value.is_number() || value < 0)
    reject("'{}' must be a number, 0 or more, not {}", field, value.dump());
  return value;
}

Machine read_machine(const Json& file) {
  const double accelerators = amount(file, "maxFPGAs");
  if (accelerators >= kMaxProcessors) reject("'maxFPGAs' is limited to {}", kMaxProcessors - 1);
  const int count = 1 + static_cast<int>(accelerators);
  Machine machine;
  for (int from = 0; from < count; ++from) {
    machine.processors.push_back({from, from == 0 ? kInfinity : amount(file, "maxSizePerFPGA")});
    for (int to = 0; to < count; ++to)
      machine.links.push_back({.bytes_per_us = from == 0 || to == 0 ? 1 : 0.5});
  }
  return machine;
}

struct Vertex {
  const Json* node;
  std::map<Id, double> inputs;
  std::vector<Id> consumers;
  size_t placed_inputs = 0;
  int task = -1;
};

std::map<Id, Vertex> read_vertices(const Json& file) {
  std::map<Id, Vertex> vertices;
  for (const Json& node : file.at("nodes")) {
    if (!vertices.emplace(node.at("id").get<Id>(), Vertex{&node}).second)
      reject("two nodes have id {}", node["id"].dump());
  }
  for (const Json& edge : file.at("edges")) {
    const Id source = edge.at("sourceId");
    const Id target = edge.at("destId");
    if (!vertices.contains(source) || !vertices.contains(target))
      reject("the edge from {} to {} lacks a node", source, target);
    if (vertices[target].inputs.insert_or_assign(source, amount(edge, "cost")).second) {
      vertices[source].consumers.push_back(target);
    }
  }
  return vertices;
}

// Also gives each task's id in the file.
TaskGraph read_graph(const Json& file, std::vector<Id>& ids) {
  TaskGraph graph{read_machine(file)};
  std::map<Id, Vertex> vertices = read_vertices(file);
  std::map<Json, int> groups;
  const auto add = [&](Id id) {
    Vertex& vertex = vertices[id];
    const Json& node = *vertex.node;
    const auto [group, added] =
        groups.try_emplace(node.value("colorClass", Json::array({id})), groups.size());
    if (added) graph.groups.push_back(~ProcessorSet{0} >> (kMaxProcessors - graph.machine.size()));
    if (node.at("supportedOnFpga") == 0 || node.at("supportedOnFpga") == false)
      graph.groups[group->second] = 1;
    TaskGraph::Task task{.group = group->second, .resident_bytes = amount(node, "size")};
    task.times.assign(graph.machine.size(), {amount(node, "fpgaLatency")});
    task.times[0] = {amount(node, "cpuLatency")};
    for (const auto& [source, cost] : vertex.inputs) {
      const auto value = static_cast<int>(graph.values.size());
      graph.values.push_back({.producer = vertices[source].task, .bytes = cost});
      graph.tasks[vertices[source].task].outputs.push_back(value);
      task.inputs.push_back({value});
    }
    vertex.task = graph.size();
    graph.tasks.push_back(std::move(task));
    ids.push_back(id);
  };
  // A node with no inputs, such as a weight, is listed just before its first consumer, as a program
  // would have it.
  std::set<Id> ready;
  const auto release = [&](Id id) {
    for (const Id next : vertices[id].consumers) {
      if (++vertices[next].placed_inputs == vertices[next].inputs.size()) ready.insert(next);
    }
  };
  for (const auto& [id, vertex] : vertices) {
    if (vertex.inputs.empty()) release(id);
    if (vertex.inputs.empty() && vertex.consumers.empty()) ready.insert(id);
  }
  while (!ready.empty()) {
    const Id id = ready.extract(ready.begin()).value();
    for (const auto& [source, cost] : vertices[id].inputs) {
      if (vertices[source].task < 0) add(source);
    }
    add(id);
    release(id);
  }
  if (ids.size() < vertices.size()) reject("the graph has a cycle");
  return graph;
}

// The policy keeps the order that a program has. A list scheduler need not, so unless it is told to
// keep that, the search also starts from HEFT's order and placement.
void print_schedule(const std::string& path, bool keeps_order) {
  std::vector<Id> ids;
  TaskGraph graph = read_graph(Json::parse(read_text_file(path, 1 << 30)), ids);
  Found best = search(graph);
  if (!keeps_order) {
    const bench::ListSchedule listed = bench::heft(graph);
    TaskGraph sorted = bench::in_order(graph, listed.order);
    if (Found found = search(sorted, {listed}); found < best) {
      best = std::move(found);
      graph = std::move(sorted);
      const std::vector<Id> old_ids = ids;
      for (int task = 0; task < graph.size(); ++task) ids[task] = old_ids[listed.order[task]];
    }
  }
  const Schedule& schedule = best.schedule;
  Simulator simulator(graph);
  simulator.time_us(schedule);
  Json rows = Json::array();
  for (int task = 0; task < graph.size(); ++task) {
    rows.push_back({{"id", ids[task]},
                    {"device", schedule.processors[graph.tasks[task].group]},
                    {"start", simulator.starts_us()[task]}});
  }
  fmt::print("{}\n", Json{{"format", 1}, {"source", "modelled"}, {"schedule", rows}}.dump());
}

}  // namespace
}  // namespace placelab

int main(int argc, char** argv) try {
  const bool keeps_order = argc == 3 && argv[2] == std::string_view("--keep-order");
  if ((argc != 2 && !keeps_order) || argv[1][0] == '-') {
    std::fputs("Usage: schedule_task_graph GRAPH.json [--keep-order]\n", stderr);
    return 2;
  }
  placelab::print_schedule(argv[1], keeps_order);
} catch (const std::exception& error) {
  std::fprintf(stderr, "schedule_task_graph: %s: %s\n", argv[1], error.what());
  return 2;
}
