#include "tools/commands/repair.h"

#include "core/placement/problems.h"
#include "tools/analysis/chains.h"
#include "tools/commands/conflicts.h"

namespace placelab {
namespace {

constexpr int kMostRepairRounds = 30;
// One link may end many problems. After this many tries at that, it starts again, and gives
// each problem a cut of its own.
constexpr int kRoundsOfSharedCuts = 3;
constexpr const char* kCpu = "/device:CPU:0";
// How many nodes may be placed in all, to find edits that are not needed.
constexpr std::int64_t kPruningNodes = 400'000;

struct Trial {
  Imported imported;
  Placement placement;

  Trial(Imported edited, const Target& target, const ModelOptions& options)
      : imported(std::move(edited)),
        placement(place(imported.graph, target, place_options(imported.graph, options))) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  const Node& written(Source source) const { return placement.graph.written(source); }
  NodeKey key(Source source) const { return key_of(placement.graph, source); }
};

size_t count_fields(const Edits& edits) {
  size_t count = 0;
  for (const auto& [key, edit] : edits) count += (edit.device ? 1 : 0) + edit.dropped_labels.size();
  return count;
}

// The nearest request that the target can meet: GPU:3 of 2 becomes GPU:1, so towers stay apart.
DeviceName remapped(DeviceName request, const Target& target) {
  if (target.matching(request.task_only()).empty())
    request = {.type = request.type, .id = request.id};
  if (!target.matching(request).empty()) return request;
  const int id = std::exchange(request.id, DeviceName::kAny);
  const std::vector<DeviceId> alike = target.matching(request);
  if (alike.empty()) return request.task_only();
  request.id = target.devices()[alike[id % alike.size()]].id;
  return request;
}

std::string new_request(Symbol written, const Problem& problem, const Target& target) {
  const std::optional<DeviceName> request = DeviceName::parse(written.view());
  if (!request) {
    try {
      return to_string(DeviceName::parse_scope(written.view()));
    } catch (const Error&) {
      return "";
    }
  }
  if (problem.code == "malformed_device") return written.str();  // Its caller's is.
  if (problem.code == "missing_device" && target.matching(*request).empty())
    return to_string(remapped(*request, target));
  return request->task_only() == *request ? "" : to_string(request->task_only());
}

class Repair {
 public:
  Repair(const ModelFile& file, const Target& target, const ModelOptions& options)
      : file_(file), target_(target), options_(options) {}

  std::optional<Edits> run(const PlacedModel& first) {
    size_ = std::max(first.placement.graph.size(), 1);
    for (const auto& [node, label] : first.imported.dangling) drop(needed_[{"", node}], label);
    const std::vector<Problem>& problems = first.placement.problems;
    if (problems.empty()) return needed_;
    if (std::any_of(problems.begin(), problems.end(),
                    [](const Problem& problem) { return problem.code == "no_kernel"; }))
      return std::nullopt;
    const bool has_labels =
        std::any_of(first.placement.ties.begin(), first.placement.ties.end(),
                    [](const Tie& tie) { return tie.kind == Tie::Kind::label; });
    std::optional<Edits> best = search(false);
    if (best && has_labels) {
      // Of equals, a cut link leaves every request as its author made it.
      std::optional<Edits> other = search(true);
      if (other && count_fields(*other) <= count_fields(*best)) best = std::move(other);
    }
    return best;
  }

 private:
  Trial attempt(const Edits& edits) const {
    return {file_.import(catalog_of(target_), {.edits = edits, .xla = options_.xla}), target_,
            options_};
  }

  static void drop(Edit& edit, const std::string& label) {
    if (std::count(edit.dropped_labels.begin(), edit.dropped_labels.end(), label) == 0)
      edit.dropped_labels.push_back(label);
  }

  std::optional<Edits> search(bool prefer_cuts) {
    Edits edits = needed_;
    for (int round = 0;; ++round) {
      const Trial trial = attempt(edits);
      if (trial.placement.problems.empty()) return pruned(std::move(edits));
      if (prefer_cuts && round == kRoundsOfSharedCuts) {
        edits = needed_;
        continue;
      }
      const Edits before = edits;
      if (round < kMostRepairRounds) mend(trial, prefer_cuts, round > kRoundsOfSharedCuts, edits);
      if (edits == before) clear_everything(trial, edits);
      if (edits == before) return std::nullopt;
    }
  }

  void mend(const Trial& trial, bool prefer_cuts, bool own_cuts, Edits& edits) const {
    Chains chains(trial.placement);
    const auto yielding = yielding_nodes(trial.placement);
    for (size_t i = 0; i < yielding.size(); ++i) {
      const Problem& problem = trial.placement.problems[i];
      const auto& sides = problem.sides;
      if (prefer_cuts || (yielding[i] && yielding[i]->empty())) {
        if (own_cuts && !sides.empty() &&
            cut(trial, {{sides[0].member, sides[1].member, Tie::Kind::label}}, edits))
          continue;
        if (cut(trial, chains.between(problem.ends[0], problem.ends[1]), edits)) continue;
      }
      if (!move_variables(trial, problem, edits) && yielding[i])
        change_requests(trial, problem, *yielding[i], edits);
    }
  }

  // Drops the first link on the way that a person wrote.
  static bool cut(const Trial& trial, const std::vector<Tie>& chain, Edits& edits) {
    for (const Tie& tie : chain) {
      const FlatNode& user = trial.placement.graph.nodes[tie.user];
      if (tie.kind != Tie::Kind::label || (user.generated && !user.op.is(Trait::argument)) ||
          user.source.node == kNoNode)
        continue;
      const std::vector<std::string>& labels = trial.written(user.source).colocation;
      const std::string& other = trial.placement.graph.nodes[tie.other].name;
      const auto named = std::find_if(labels.begin(), labels.end(), [&](const std::string& label) {
        return other == label || other.ends_with("/" + label);
      });
      if (labels.empty()) continue;
      drop(edits[trial.key(user.source)], named != labels.end() ? *named : labels[0]);
      return true;
    }
    return false;
  }

  // No request in a function can move its arguments, and the CPU has the most kernels.
  static bool move_variables(const Trial& trial, const Problem& problem, Edits& edits) {
    bool moved = false;
    for (const NodeId end : problem.ends) {
      const NodeId maker = maker_of_argument(trial.placement.graph, end);
      if (maker == kNoNode || trial.placement.nodes[maker].device == 0) continue;
      const Source source = trial.placement.graph.nodes[maker].source;
      if (source.node == kNoNode) continue;
      edits[trial.key(source)].device = kCpu;
      moved = true;
    }
    return moved;
  }

  void change_requests(const Trial& trial, const Problem& problem,
                       const std::vector<NodeId>& askers, Edits& edits) const {
    for (const NodeId id : askers) {
      // A body's node may have part of its request from the nodes that lead to it.
      for (Source source = trial.placement.graph.nodes[id].asker; source.node != kNoNode;
           source = trial.placement.graph.sites[source.site].owner) {
        const Symbol written = trial.written(source).device;
        const std::optional<DeviceName> own = DeviceName::parse(written.view());
        const bool innocent = own && problem.code == "missing_device" &&
                              !target_.matching(*own).empty() && source.site != 0;
        if (written.empty() || innocent) continue;
        if (std::string request = new_request(written, problem, target_);
            request != written.view()) {
          edits[trial.key(source)].device = std::move(request);
          break;
        }
      }
    }
  }

  // The last resort, which pruning then narrows.
  static void clear_everything(const Trial& trial, Edits& edits) {
    const std::vector<Site>& sites = trial.placement.graph.sites;
    for (SiteId site = 0; site < std::ssize(sites); ++site) {
      for (NodeId id = 0; id < std::ssize(sites[site].nodes); ++id) {
        const Node& node = trial.written({site, id});
        const bool makes_resource = node.inputs.empty() && !node.op.is(Trait::argument) &&
                                    !node.outputs.empty() &&
                                    node.outputs[0].dtype == DType::resource;
        const std::string request = makes_resource ? kCpu : "";
        if (node.device != request) edits[trial.key({site, id})].device = request;
        for (const std::string& label : node.colocation) drop(edits[trial.key({site, id})], label);
      }
    }
  }

  // Takes back halves of the fields, then quarters, and so on.
  Edits pruned(Edits edits) const {
    using Field = std::pair<NodeKey, std::optional<std::string>>;  // A label, or else the device.
    std::vector<Field> fields;
    for (const auto& [key, edit] : edits) {
      if (edit.device) fields.emplace_back(key, std::nullopt);
      for (const std::string& label : edit.dropped_labels) {
        const auto needed = needed_.find(key);
        if (needed == needed_.end() || std::count(needed->second.dropped_labels.begin(),
                                                  needed->second.dropped_labels.end(), label) == 0)
          fields.emplace_back(key, label);
      }
    }
    std::vector<std::span<const Field>> queue{fields};
    for (size_t next = 0; next < queue.size() && std::cmp_less_equal(next, kPruningNodes / size_);
         ++next) {
      const std::span<const Field> part = queue[next];
      Edits fewer = edits;
      for (const auto& [key, label] : part) {
        Edit& edit = fewer[key];
        label ? static_cast<void>(std::erase(edit.dropped_labels, *label)) : edit.device.reset();
        if (edit == Edit()) fewer.erase(key);
      }
      if (attempt(fewer).placement.problems.empty()) {
        edits = std::move(fewer);
      } else if (part.size() > 1) {
        queue.push_back(part.first(part.size() / 2));
        queue.push_back(part.subspan(part.size() / 2));
      }
    }
    return edits;
  }

  const ModelFile& file_;
  const Target& target_;
  const ModelOptions& options_;
  Edits needed_;  // Whatever the placer says.
  std::int64_t size_ = 1;
};

}  // namespace

std::optional<Edits> find_repair(const ModelFile& file, const PlacedModel& unedited) {
  return Repair(file, unedited.placement.target, unedited.options).run(unedited);
}

}  // namespace placelab
