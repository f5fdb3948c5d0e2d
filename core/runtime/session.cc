#include "core/runtime/session.h"

#include <map>
#include <mutex>

#include "core/plan/passes.h"
#include "core/runtime/cost_planner.h"
#include "core/runtime/executor.h"

namespace placelab {

class Session::State {
 public:
  State(std::shared_ptr<SharedGraph> shared, Devices devices, const SessionOptions& options)
      : shared_(std::move(shared)), devices_(std::move(devices)), options_(options) {
    if (options.policy == Policy::cost) planner();  // A bad profile fails now.
  }

  std::shared_ptr<const Placement> placement() {
    const std::scoped_lock lock(mutex_);
    place_new_nodes();
    return latest_ ? latest_ : placement_;
  }

  std::shared_ptr<const Executor> executor(const Outputs& fetches, const Feeds& feeds,
                                           const RunOptions& options) {
    Key key = make_key(fetches, feeds, options);
    const std::scoped_lock lock(mutex_);
    return prepare(std::move(key), feeds).executor;
  }

  StepEstimate estimate(const Outputs& fetches, const Feeds& feeds, const RunOptions& options) {
    Key key = make_key(fetches, feeds, options);
    const std::scoped_lock lock(mutex_);
    const auto& [executor, improved, holdings] = prepare(std::move(key), feeds);
    return improved ? *improved
                    : planner().estimate(executor->placement(), executor->plan(), shapes_of(feeds));
  }

  // A tensor from a GPU that is not ours comes by way of the host.
  Tensor admit(const Tensor& value) const {
    return value.to(devices_.memory(devices_.memory_id(value.memory())));
  }

  Endpoint endpoint(const Output& output, std::string_view use) const {
    if (output.graph() != &shared_->graph) {
      reject("cannot {} '{}': it is inside a body, or of another graph", use, output.name());
    }
    return output.endpoint();
  }

 private:
  // The request, and under the cost policy the feeds' ranks and dimensions.
  using Key = std::pair<PlanRequest, std::vector<std::int64_t>>;

  struct Prepared {
    std::shared_ptr<const Executor> executor;
    std::optional<StepEstimate> improved;
    CostPlanner::Holdings holdings;  // That the improvement was made for.
  };

  // Feeds of ever new shapes must not fill the memory with plans.
  static constexpr size_t kMaxPlans = 256;

  static std::vector<Shape> shapes_of(const Feeds& feeds) {
    std::vector<Shape> shapes;
    for (const Feed& feed : feeds) shapes.push_back(feed.value.shape());
    return shapes;
  }

  CostPlanner& planner() {
    if (planner_) return *planner_;
    if (options_.loop_trips < 1) reject("loop_trips must be at least 1");
    return planner_.emplace(
        session_card(options_.machine, options_.host),
        CostOptions{.assumptions = {.loop_trips = options_.loop_trips, .fuse = options_.fuse},
                    .override = options_.override},
        devices_, resources_);
  }

  const Prepared& prepare(Key key, const Feeds& feeds) {
    // A new node that cannot be placed does not cut off the old ones, or their variables.
    if (!is_placed(key.first)) place_new_nodes();
    auto cached = plans_.find(key);
    if (cached == plans_.end() ||
        (cached->second.improved && cached->second.holdings != planner().holdings())) {
      Prepared fresh = make_prepared(key.first, feeds);
      if (plans_.size() >= kMaxPlans) plans_.clear();
      cached = plans_.insert_or_assign(std::move(key), std::move(fresh)).first;
    }
    const auto& [executor, improved, holdings] = cached->second;
    if (improved && latest_ != executor->shared_placement()) {
      latest_ = executor->shared_placement();
      planner().make_room(*improved);
    }
    return cached->second;
  }

  Prepared make_prepared(const PlanRequest& request, const Feeds& feeds) {
    Plan plan = make_plan(*placement_, request);
    if (options_.policy == Policy::tensorflow) {
      return {std::make_shared<const Executor>(placement_, std::move(plan), devices_, resources_,
                                               options_.fuse)};
    }
    Improvement best = planner().improve(*placement_, plan, shapes_of(feeds));
    if (planner().settle(best.placement, plan)) {
      plans_.clear();
      planner().move_variables();
    }
    plan = make_plan(best.placement, request);
    const auto placement = std::make_shared<const Placement>(std::move(best.placement));
    return {std::make_shared<const Executor>(placement, std::move(plan), devices_, resources_,
                                             options_.fuse),
            std::move(best.estimate), planner().holdings()};
  }

  bool is_placed(const PlanRequest& request) const {
    const auto placed = [&](Endpoint tensor) {
      return tensor.node < std::ssize(placement_->graph.sites[0].nodes);
    };
    return std::all_of(request.fetches.begin(), request.fetches.end(), placed) &&
           std::all_of(request.feeds.begin(), request.feeds.end(),
                       [&](const auto& feed) { return placed(feed.tensor); });
  }

  void place_new_nodes() {
    const Graph& graph = shared_->graph;
    if (placement_ && std::ssize(placement_->graph.sites[0].nodes) == graph.size()) return;
    PlaceOptions options{.soft = options_.soft_placement};
    for (NodeId id = 0; placement_ && id < std::ssize(placement_->graph.sites[0].nodes); ++id) {
      const NodeId flat = placement_->graph.sites[0].nodes[id];
      if (placement_->graph.nodes[flat].stateful) options.kept[id] = placement_->nodes[flat].device;
    }
    auto placement = std::make_shared<const Placement>(place(graph, devices_.target(), options));
    placement->require_placed();
    placement_ = std::move(placement);
    latest_.reset();
    plans_.clear();
    shared_->placed = graph.size();
  }

  Endpoint value_endpoint(const Output& output, std::string_view use) const {
    const Endpoint tensor = endpoint(output, use);
    if (tensor.port >= 0 && shared_->graph.type(tensor).dtype == DType::resource) {
      reject("cannot {} '{}': it is a variable's handle. Use read() or assign().", use,
             output.name());
    }
    return tensor;
  }

  Key make_key(const Outputs& fetches, const Feeds& feeds, const RunOptions& options) const {
    PlanRequest request{.fetch_to_host = options.fetch_to_host};
    std::vector<std::int64_t> dims;
    for (const Output& fetch : fetches) request.fetches.push_back(value_endpoint(fetch, "fetch"));
    for (const auto& [output, value] : feeds) {
      const Endpoint tensor = value_endpoint(output, "feed");
      if (tensor.port < 0) reject("cannot feed '{}': it has no output", output.name());
      const TensorType& wanted = shared_->graph.type(tensor);
      if (!value.has_value() || value.dtype() != wanted.dtype ||
          !wanted.shape.compatible_with(value.shape())) {
        reject("cannot feed {} to '{}', which is {}", value.type(), output.name(), wanted);
      }
      for (const PlanRequest::Feed& earlier : request.feeds) {
        if (earlier.tensor == tensor) reject("'{}' is fed more than once", output.name());
      }
      request.feeds.push_back({tensor, devices_.memory_id(value.memory())});
      if (options_.policy == Policy::tensorflow) continue;
      dims.push_back(value.shape().rank());
      dims.insert(dims.end(), value.shape().begin(), value.shape().end());
    }
    return {std::move(request), std::move(dims)};
  }

  std::shared_ptr<SharedGraph> shared_;
  Devices devices_;
  SessionOptions options_;
  Resources resources_;
  std::mutex mutex_;
  std::optional<CostPlanner> planner_;
  std::shared_ptr<const Placement> placement_;  // TensorFlow's.
  std::shared_ptr<const Placement> latest_;     // The cost policy's, for the last step.
  std::map<Key, Prepared> plans_;
};

Session::Session(const GraphBuilder& graph, Devices devices, const SessionOptions& options)
    : state_(std::make_unique<State>(graph.shared(), std::move(devices), options)) {
  state_->placement();
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Tensor> Session::run(const Outputs& fetches, const Feeds& feeds,
                                 const RunOptions& options) {
  const std::shared_ptr<const Executor> executor = state_->executor(fetches, feeds, options);
  std::vector<Tensor> values;
  values.reserve(std::max(feeds.size(), fetches.size()));
  for (const Feed& feed : feeds) values.push_back(state_->admit(feed.value));
  if (options.trace == nullptr) {
    values = executor->run(std::move(values), nullptr);
  } else {
    Recorder recorder;
    values = executor->run(std::move(values), &recorder);
    *options.trace = recorder.finish();
  }
  for (std::ptrdiff_t i = 0; i < std::ssize(fetches); ++i) {
    if (fetches[i].endpoint().port == Endpoint::kControl) values.emplace(values.begin() + i);
  }
  return values;
}

std::vector<NodePlacement> Session::placements() {
  const auto placement = state_->placement();
  std::vector<NodePlacement> all;
  all.reserve(placement->nodes.size());
  for (NodeId id = 0; id < placement->graph.size(); ++id) all.push_back(placement->describe(id));
  return all;
}

NodePlacement Session::placement(std::string_view node) {
  const auto placement = state_->placement();
  const NodeId id = placement->find(node);
  if (id == kNoNode) throw Error(ErrorCode::not_found, "the graph has no node named '{}'", node);
  return placement->describe(id);
}

NodePlacement Session::placement(const Output& node) {
  const NodeId id = state_->endpoint(node, "look up").node;
  const auto placement = state_->placement();
  return placement->describe(placement->graph.sites[0].nodes[id]);
}

std::vector<Copy> Session::copies(const Outputs& fetches, const Feeds& feeds,
                                  const RunOptions& options) {
  const auto executor = state_->executor(fetches, feeds, options);
  return executor->plan().copies(executor->placement());
}

StepEstimate Session::estimate(const Outputs& fetches, const Feeds& feeds,
                               const RunOptions& options) {
  return state_->estimate(fetches, feeds, options);
}

std::string Session::placement_log() { return state_->placement()->log(); }

std::vector<std::string> Session::folded_by_tensorflow() {
  Placement placement = *state_->placement();
  mark_folded(placement, {});
  std::vector<std::string> names;
  for (const FlatNode& node : placement.graph.nodes) {
    if (node.fate == Fate::folded && !node.generated) names.push_back(node.name);
  }
  return names;
}

}  // namespace placelab
