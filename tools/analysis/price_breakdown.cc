// What a step costs, and what was assumed, in words.
#include <nlohmann/json.hpp>

#include "tools/analysis/price.h"
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

constexpr size_t kListed = 100;

struct Total {
  double time_us = 0;
  double bytes = 0;
  double flops = 0;
  double count = 0;
  NodeId example = kNoNode;
};

template <class Key>
std::vector<std::pair<Key, Total>> slowest_first(const std::map<Key, Total>& totals) {
  std::vector<std::pair<Key, Total>> all(totals.begin(), totals.end());
  std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) {
    return a.second.time_us > b.second.time_us;
  });
  return all;
}

class PriceWriter {
 public:
  PriceWriter(Report& report, const PricedStep& price, const Profile& profile)
      : report_(report),
        analysis_(*report.analysis),
        placement_(analysis_.placement),
        target_(placement_.target),
        price_(price),
        step_(price.step),
        profile_(profile),
        simulator_(step_.graph),
        nodes_(placement_.nodes.size()) {
    for (int task = 0; task < step_.graph.size(); ++task) {
      const NodeId id = step_.task_nodes[task];
      if (id == kNoNode) continue;
      const auto [run_us, dispatch_us] = step_.graph.tasks[task].times[placement_.nodes[id].device];
      const OpCost& cost = step_.task_costs[task];
      const double runs = step_.graph.tasks[task].runs;
      for (Total* total : {&nodes_[id], &kinds_[cost.kind]}) {
        // A GPU runs one kernel while the host queues the next.
        total->time_us += runs * std::max(run_us, dispatch_us);
        total->flops += runs * cost.flops;
        total->bytes += runs * cost.bytes;
        total->count += runs;
      }
    }
    kinds_.erase("");
  }

  void write() {
    json_ = {{"time_us", price_.time_us},
             {"source", "modelled"},
             {"profile", profile_.name},
             {"fits", price_.certainly_fits ? Json(*price_.certainly_fits) : Json()},
             {"unknowns", price_.unknowns}};
    if (!price_.unknowns.empty()) {
      report_.sections[0].lines.push_back(abbreviated(fmt::format(
          "The step's time and memory are not known: {}.", join(price_.unknowns, "; "))));
    }
    add_memory();
    add_kinds();
    add_copies_and_fallbacks();
    add_assumptions();
    report_.details.emplace_back([&analysis = analysis_, step = std::move(json_),
                                  nodes = std::move(nodes_),
                                  copies = std::move(copy_times_)](Json& out) {
      out["step"] = step;
      std::array<size_t, 2> next{};
      for (NodeId id = 0; id < std::ssize(nodes); ++id) {
        const bool enclosed = analysis.node(id).within != kNoNode;
        Json& entry = out[enclosed ? "enclosed" : "nodes"][next.at(enclosed ? 1 : 0)++];
        entry["time_us"] = nodes[id].time_us;
        entry["flops"] = nodes[id].flops;
      }
      for (size_t i = 0; i < copies.size(); ++i) out["copies"][i]["time_us"] = copies[i];
    });
  }

 private:
  std::string with_share(double time_us) const {
    return fmt::format("{} ({:.0f}%)", time_text(time_us), 100 * time_us / price_.time_us);
  }

  // "takes", "takes at least" or "would take".
  std::string hedged(std::string_view verb) const {
    return fmt::format(fmt::runtime(price_.has_guesses ? "would {}{}" : "{}s{}"), verb,
                       price_.is_partial ? " at least" : "");
  }

  void add_memory() {
    Section opening{"",
                    {fmt::format("{} step {} {}, modelled for {}.",
                                 price_.has_guesses ? "With the trips as guessed, the" : "The",
                                 hedged("take"), time_text(price_.time_us), profile_.name)}};
    std::vector<Section> peaks;
    for (DeviceId device = 0; device < target_.size(); ++device) {
      const auto [home, capacity] = step_.graph.machine.processors[device];
      if (home != device) continue;
      const double peak = price_.peak_bytes[device];
      const std::string name = target_.full_name(device).str();
      json_["peak_bytes"][name] = whole(peak);
      json_["capacity_bytes"][name] = whole(capacity);
      Json& listed = json_["peak_tensors"][name] = Json::array();
      const bool overflows = peak > capacity && price_.certainly_fits == false;
      opening.lines.push_back(fmt::format("{} {} {} of its {}{}.", target_.brief(device),
                                          hedged("need"), bytes_text(peak), bytes_text(capacity),
                                          overflows ? ", so the step does not fit" : ""));
      auto values = simulator_.peak_values(step_.placed, device);
      std::stable_sort(values.begin(), values.end(),
                       [](const auto& a, const auto& b) { return a.second > b.second; });
      Section section{fmt::format("In the memory of {} at its peak", target_.brief(device)),
                      {},
                      peak > capacity ? 5U : 3U};
      for (const auto& [value, bytes] : values) {
        const std::string tensor = placement_.graph.tensor_name(step_.value_tensors[value]);
        if (listed.size() < kListed)
          listed.push_back({{"tensor", tensor}, {"bytes", whole(bytes)}});
        section.lines.push_back(fmt::format("{:<10} '{}'", bytes_text(bytes), tensor));
      }
      if (peak > capacity || !target_.is_cpu(device) || target_.types().size() == 1)
        peaks.push_back(std::move(section));
    }
    if (!price_.certainly_fits) opening.lines.emplace_back("Whether it fits is not known.");
    report_.add(std::move(opening));
    for (Section& section : peaks) report_.add(std::move(section));
  }

  // Only the two kinds of op that profiles are made from can have been fitted.
  bool fitted(std::string_view kind) const {
    const bool gpu = profile_.gpu && target_.types().size() > 1;
    const std::vector<std::string>& assumed = gpu ? profile_.gpu->assumed : profile_.cpu.assumed;
    const auto measured = [&](std::string_view field) {
      return std::count(assumed.begin(), assumed.end(), field) == 0;
    };
    return (kind == kProducts && measured("float32_gflops")) ||
           (kind == kElementwise && measured("gb_per_s"));
  }

  void add_kinds() {
    Section section{"Time, by family of op", {}, 4};
    json_["families"] = Json::array();
    for (const auto& [kind, total] : slowest_first(kinds_)) {
      json_["families"].push_back({{"family", kind},
                                   {"time_us", total.time_us},
                                   {"flops", total.flops},
                                   {"bytes", total.bytes},
                                   {"fitted", fitted(kind)}});
      section.lines.push_back(fmt::format(
          "{:<16} {}: {}, {:.3g} GFLOP, {}", with_share(total.time_us), kind,
          counted(whole(total.count), "op"), total.flops / 1e9, bytes_text(total.bytes)));
    }
    report_.add(std::move(section));
  }

  void add_copies_and_fallbacks() {
    using Route = std::tuple<Endpoint, int, int>;
    std::map<Route, Total> copies;
    std::vector<double> copying_us(nodes_.size());
    for (const Simulator::Transfer& transfer : simulator_.transfers(step_.placed)) {
      const TaskGraph::Value& value = step_.graph.values[transfer.value];
      Total& total = copies[{step_.value_tensors[transfer.value], transfer.from, transfer.to}];
      total = {total.time_us + transfer.time_us, value.bytes, 0,
               total.count + step_.graph.tasks[transfer.task].runs,
               step_.task_nodes[transfer.task]};
      const int on_host = transfer.to == 0     ? transfer.task
                          : transfer.from == 0 ? value.producer
                                               : -1;
      if (on_host >= 0 && step_.task_nodes[on_host] != kNoNode)
        copying_us[step_.task_nodes[on_host]] += transfer.time_us;
    }
    Section section;
    double all_us = 0;
    for (const auto& [route, total] : slowest_first(copies)) {
      const auto& [tensor, from, to] = route;
      all_us += total.time_us;
      section.lines.push_back(fmt::format(
          "{:<16} '{}', {}{}, from {} to {} {}", with_share(total.time_us),
          placement_.graph.tensor_name(tensor), bytes_text(total.bytes),
          total.count > 1 ? fmt::format(" {} times", whole(total.count)) : "", target_.brief(from),
          target_.brief(to),
          total.example == kNoNode ? "for the host"
                                   : fmt::format("for '{}'", analysis_.node(total.example).name)));
    }
    section.title =
        fmt::format("Copies: {}, {}", counted(std::ssize(copies), "tensor"), with_share(all_us));
    report_.add(std::move(section));
    for (const Step* copy : analysis_.copies) {
      const Slot& from = analysis_.plan.slots[copy->inputs[0]];
      const int source = std::max(from.memory, 0);
      const int target = std::max(analysis_.plan.slots[copy->outputs[0]].memory, 0);
      copy_times_.push_back(
          step_.graph.machine.link(source, target).time_us(assumed_bytes(from.type)));
    }
    if (target_.types().size() > 1) add_fallbacks(copying_us);
  }

  void add_fallbacks(const std::vector<double>& copying_us) {
    std::map<std::string, Total> ops;
    for (const NodeId id : analysis_.step_nodes) {
      const FlatNode& node = analysis_.node(id);
      const DeviceId device = placement_.nodes[id].device;
      if (node.inputs.empty() || nodes_[id].bytes == 0 ||
          !(target_.is_cpu(device) || placement_.works_on_host(id, device)))
        continue;
      Total& total = ops[node.op.str() + (target_.is_cpu(device) ? "" : " in host memory")];
      const auto cost_us = [&](NodeId other) { return nodes_[other].time_us + copying_us[other]; };
      total.time_us += cost_us(id);
      if (total.count++ == 0 || cost_us(id) > cost_us(total.example)) total.example = id;
    }
    Section section{"Work on the CPU, with the copies to and from it", {}, 3};
    json_["fallbacks"] = Json::array();
    for (const auto& [op, total] : slowest_first(ops)) {
      const FlatNode& node = analysis_.node(total.example);
      json_["fallbacks"].push_back({{"op", node.op.view()},
                                    {"node", node.name},
                                    {"nodes", whole(total.count)},
                                    {"time_us", total.time_us}});
      section.lines.push_back(
          fmt::format("{:<16} {}: '{}'{}", with_share(total.time_us), op, node.name,
                      total.count > 1 ? fmt::format(" and {} more", whole(total.count) - 1) : ""));
    }
    report_.add(std::move(section));
  }

  template <class Test>
  std::string ops_where(const Test& test) const {
    std::set<std::string_view> ops;
    for (const NodeId id : analysis_.step_nodes) {
      if (test(id)) ops.insert(analysis_.node(id).op.view());
    }
    return ops.empty() ? "" : some_names(ops);
  }

  void assume_shapes(std::vector<std::string>& lines) {
    double known = 0;
    for (const NodeId id : analysis_.step_nodes) {
      const std::vector<TensorType>& outputs = analysis_.node(id).outputs;
      known += std::none_of(outputs.begin(), outputs.end(), has_unknown_size) ? 1 : 0;
    }
    const double share =
        analysis_.step_nodes.empty() ? 1 : known / static_cast<double>(analysis_.step_nodes.size());
    lines.push_back(fmt::format(
        "{:g}% of the nodes have known shapes.{}", std::floor(1000 * share) / 10,
        share < 1 ? " An unknown dimension counts as 1; --batch and --input fill some in." : ""));
    if (const auto ops = ops_that_lose_shapes(analysis_); !ops.empty())
      lines.push_back(
          fmt::format("Shapes are lost at {}, so all that follows may be priced far too low.",
                      some_names(ops)));
    json_["known_shapes"] = share;
  }

  void assume_rates(std::vector<std::string>& lines) const {
    std::vector<bool> unlisted(nodes_.size());
    for (int task = 0; task < step_.graph.size(); ++task) {
      if (step_.task_costs[task].kind == kUnlistedOps) unlisted[step_.task_nodes[task]] = true;
    }
    if (const std::string ops = ops_where([&](NodeId id) { return unlisted[id]; }); !ops.empty())
      lines.push_back(fmt::format("Only the bytes are priced of {}.", ops));
    std::array<std::vector<std::string_view>, 2> kinds;
    for (const auto& [kind, total] : slowest_first(kinds_)) {
      if (kind != kViews && kind != kUnlistedOps) kinds.at(fitted(kind) ? 0 : 1).push_back(kind);
    }
    if (!kinds[0].empty())
      lines.push_back(fmt::format("Fitted to timings in float32: {}.", join(kinds[0])));
    if (!kinds[1].empty())
      lines.push_back(fmt::format("Extrapolated from FLOPs and bytes: {}.", join(kinds[1])));
    if (!profile_.cpu.assumed.empty())
      lines.emplace_back("The host CPU is assumed, and not measured; see calibrate and --host.");
  }

  void assume_control_flow(std::vector<std::string>& lines) const {
    const auto any = [&](const auto& test) {
      return std::any_of(analysis_.step_nodes.begin(), analysis_.step_nodes.end(),
                         [&](NodeId id) { return test(analysis_.node(id)); });
    };
    if (step_.has_branches || any([](const Node& node) { return node.op == "Switch"; }))
      lines.emplace_back("Every branch is priced, as if all ran.");
    if (!step_.counted_trips.empty())
      lines.push_back(fmt::format("Loops that count to a known limit reach it, in {} trips.",
                                  join(step_.counted_trips, " or ")));
    if (!step_.uncounted_loops.empty() || step_.has_given_trips)
      lines.push_back(
          fmt::format("A loop makes {}; see --loop-trips.",
                      counted(analysis_.options.loop_trips.value_or(kDefaultLoopTrips), "trip")));
    if (any([](const Node& node) { return node.op == "LoopCond"; }))
      lines.emplace_back("A TensorFlow 1 loop makes 1 trip.");
  }

  void add_assumptions() {
    std::vector<std::string> lines;
    assume_shapes(lines);
    assume_rates(lines);
    assume_control_flow(lines);
    lines.emplace_back("Ops run one by one as written: nothing is folded, fused or compiled.");
    lines.emplace_back("No library's scratch memory is counted.");
    json_["assumptions"] = lines;
    report_.add({"Assumed", std::move(lines), Section::kAll});
  }

  Report& report_;
  const Analysis& analysis_;
  const Placement& placement_;
  const Target& target_;
  const PricedStep& price_;
  const StepTasks& step_;
  const Profile& profile_;
  Simulator simulator_;
  std::vector<Total> nodes_;
  std::map<std::string_view, Total> kinds_;
  std::vector<double> copy_times_;
  Json json_;
};

}  // namespace

void add_price(Report& report, const PricedStep& price, const Profile& profile) {
  PriceWriter(report, price, profile).write();
}

}  // namespace placelab
