#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/device_name.h"
#include "core/graph/graph.h"
#include "core/graph/ops.h"

namespace placelab {

/// One output of a node, or the node itself if it has none. Keeps its graph alive.
class Output {
 public:
  Output() = default;

  /// The node's name.
  std::string name() const { return node().name; }
  std::string op() const { return node().op.str(); }
  /// What was asked for while building, as TensorFlow's `op.device`. Not where it runs.
  std::string requested_device() const { return node().device.str(); }
  TensorType type() const;

  // The rest is internal.
  Output(std::shared_ptr<const Graph> graph, Endpoint endpoint)
      : graph_(std::move(graph)), endpoint_(endpoint) {}
  const Graph* graph() const { return graph_.get(); }
  Endpoint endpoint() const { return endpoint_; }

 private:
  const Node& node() const;

  std::shared_ptr<const Graph> graph_;
  Endpoint endpoint_;
};

using Outputs = std::vector<Output>;
using Variable = BasicVariable<Output>;

/// Internal. What a builder shares with its sessions.
struct SharedGraph {
  Graph graph;
  std::atomic<NodeId> placed = 0;  ///< The requests of the nodes before this one are fixed.
};

/// Builds a graph. It may go on growing after a session has run it, but not during a run.
/// Not thread-safe. After an error the graph is still usable, though it may have unused nodes.
class GraphBuilder final : public Ops<Output> {
 public:
  /// Builds the inside of a branch, a loop or a function. It may use values from outside.
  using Branch = std::function<Outputs()>;
  using Body = std::function<Outputs(const Outputs&)>;

  GraphBuilder();

  Scope device(std::optional<std::string_view> name) override;
  /// Keeps new nodes with `other`, as `colocate_with` does: it hides outer device scopes, and if
  /// `other` has a request, that replaces theirs.
  Scope colocate_with(const Output& other);
  /// Makes new nodes run after `others`.
  Scope after(const Outputs& others);

  using Ops::constant;
  Output constant(const Tensor& value, Name name = {}) override;
  Output placeholder(DType dtype, const Shape& shape, Name name = {});
  /// A NoOp that runs all of `others`.
  Output group(const Outputs& others, Name name = {});

  /// Each session has its own value, which it gets by running initializer().
  Variable variable(const Output& initial, Name name = {}) override;
  /// Gives their initial values to the variables made so far.
  Output initializer() { return group(initializers_, "init"); }

  /// `If`. With no results, this and the next three return one Output that stands for the node.
  Outputs cond(const Output& predicate, const Branch& if_true, const Branch& if_false,
               Name name = {});
  /// `Case`. An index out of range runs the last branch.
  Outputs switch_case(const Output& index, const std::vector<Branch>& branches, Name name = {});
  /// `While`. The body must keep the types, and the shapes as far as `initial` has them.
  Outputs while_loop(const std::function<Output(const Outputs&)>& condition, const Body& body,
                     const Outputs& initial, Name name = {});
  /// A call of a function, as a `tf.function` is: its body is placed softly, and prefers the
  /// device of the call.
  Outputs call(const Body& body, const Outputs& arguments, Name name = {});

  /// By "node" or "node:port". Throws NotFound.
  Output find(std::string_view name) const;
  /// Every top-level node, in order.
  Outputs nodes() const;
  /// Changes a request. Throws FailedPrecondition once a session has placed the node.
  void set_device(const Output& node, std::string_view device);

  /// Internal, as is the rest.
  explicit GraphBuilder(Graph graph) : GraphBuilder() { shared_->graph = std::move(graph); }
  const std::shared_ptr<SharedGraph>& shared() const { return shared_; }

 private:
  struct Scopes {
    DeviceName device;
    std::vector<NodeId> colocated;
    std::vector<NodeId> after;
  };

  // The graph or function under construction.
  struct Frame {
    std::shared_ptr<Graph> graph;
    std::shared_ptr<Function> function;
    std::vector<Endpoint>* captures = nullptr;  // In the enclosing frame; sibling bodies share it.
    size_t parameters = 0;                      // The arguments that come before the captures.
    Scopes scopes;
    std::map<std::string, int, std::less<>> suffixes;
  };

  // The bodies of one node, with the outer values that any of them uses.
  struct Bodies {
    std::vector<Frame> frames;
    std::vector<Outputs> results;
    std::vector<Endpoint> captures;
  };

  Outputs emit(std::string_view op, const Outputs& inputs, Attrs attrs, Name name,
               const std::vector<TensorType>& declared) override;
  Scope enter(Scopes scopes);
  static std::string unique_name(Frame& frame, std::string_view wanted);
  NodeId node_here(const Output& output, std::string_view use) const;
  Endpoint capture(const Output& value, size_t depth);

  // In builder_control_flow.cc.
  static void add_argument(Frame& frame, const TensorType& type, std::string_view name);
  void add_captures(Frame& frame, const Graph& outer);
  void trace(Bodies& bodies, const Body& body, const Outputs& parameters);
  FunctionRef finish(Bodies& bodies, size_t index, std::string_view role, bool return_captures);
  Outputs with_captures(Outputs inputs, const Bodies& bodies) const;
  Outputs branch_node(OpType op, const Output& selector, const std::vector<Branch>& branches,
                      Name name);

  std::shared_ptr<SharedGraph> shared_;
  std::vector<Frame> frames_;
  Outputs initializers_;
  int functions_ = 0;
};

}  // namespace placelab
