// Writes the builder's graphs as TensorFlow's, so that its placer can be asked about them.
#include <set>

#include "tools/tensorflow/model_file.h"
#include "tools/tensorflow/rewrite.h"
#include "tools/tensorflow/values.h"

namespace placelab {
namespace {

proto::DataType from_dtype(DType dtype) { return static_cast<proto::DataType>(dtype); }

void write_shape(const Shape& shape, proto::Shape& out) {
  out.set_unknown_rank(!shape.has_rank());
  for (const std::int64_t dim : shape) out.add_dim()->set_size(dim);
}

void write_tensor(const Tensor& value, proto::Tensor& out) {
  if (!value.has_value()) reject("a constant's value was not read, so it cannot be written");
  out.set_dtype(from_dtype(value.dtype()));
  write_shape(value.shape(), *out.mutable_tensor_shape());
  out.set_tensor_content(value.to_host().data(), value.bytes());
}

struct ValueWriter {
  void operator()(bool value) const { out.set_b(value); }
  void operator()(std::int64_t value) const { out.set_i(value); }
  void operator()(double value) const { out.set_f(static_cast<float>(value)); }
  void operator()(const std::string& value) const { out.set_s(value); }
  void operator()(DType value) const { out.set_type(from_dtype(value)); }
  void operator()(const Shape& value) const { write_shape(value, *out.mutable_shape()); }
  void operator()(const FunctionRef& value) const { out.mutable_func()->set_name(value->name); }
  void operator()(const HostFunction& /*value*/) const { out.set_s(""); }
  void operator()(const Tensor& value) const { write_tensor(value, *out.mutable_tensor()); }
  template <class T>
  void operator()(const std::vector<T>& values) const {
    proto::Value::List& list = *out.mutable_list();
    for (const T& value : values) {
      if constexpr (std::is_same_v<T, std::int64_t>) list.add_i(value);
      if constexpr (std::is_same_v<T, bool>) list.add_b(value);
      if constexpr (std::is_same_v<T, double>) list.add_f(static_cast<float>(value));
      if constexpr (std::is_same_v<T, std::string>) list.add_s(value);
      if constexpr (std::is_same_v<T, Tensor>) write_tensor(value, *list.add_tensor());
      if constexpr (std::is_same_v<T, DType>) list.add_type(from_dtype(value));
      if constexpr (std::is_same_v<T, Shape>) write_shape(value, *list.add_shape());
      if constexpr (std::is_same_v<T, FunctionRef>) list.add_func()->set_name(value->name);
    }
  }

  proto::Value& out;
};

class Exporter {
 public:
  explicit Exporter(const Catalog& catalog) : catalog_(catalog) {}

  std::string run(const Graph& graph) {
    for (NodeId id = 0; id < graph.size(); ++id) write_node(graph, id, false, *out_.add_node());
    out_.mutable_versions()->set_producer(kProducer);
    return out_.SerializeAsString();
  }

 private:
  static constexpr int kProducer = 1575;  // TensorFlow 2.14's.

  std::string tensor_name(const Graph& graph, Endpoint tensor, bool in_function) const {
    const Node& node = graph[tensor.node];
    if (!in_function) return fmt::format("{}:{}", node.name, tensor.port);
    if (node.op.is(Trait::argument)) return node.name;
    for (const Arg& arg : catalog_.signature(node.op)->outputs) {
      if (tensor.port < arg.ports(node.attrs))
        return fmt::format("{}:{}:{}", node.name, arg.name, tensor.port);
      tensor.port -= arg.ports(node.attrs);
    }
    reject("'{}' has more outputs than TensorFlow's {}", node.name, node.op);
  }

  void write_node(const Graph& graph, NodeId id, bool in_function, proto::Node& out) {
    const Node& node = graph[id];
    out.set_name(node.name);
    out.set_op(node.op.str());
    out.set_device(node.device.str());
    for (const Endpoint input : node.inputs) out.add_input(tensor_name(graph, input, in_function));
    for (const NodeId input : node.control_inputs) out.add_input("^" + graph[input].name);
    const auto add_attr = [&](std::string name) -> proto::Value& {
      proto::AttrEntry& entry = *out.add_attr();
      entry.set_key(std::move(name));
      return *entry.mutable_value();
    };
    for (const auto& [name, value] : node.attrs.entries())
      std::visit(ValueWriter{add_attr(name.str())}, value);
    if (!node.colocation.empty()) {
      proto::Value::List& labels = *add_attr("_class").mutable_list();
      for (const std::string& label : node.colocation)
        labels.add_s(std::string(kLabelPrefix) + label);
    }
    for (const FunctionRef& function : node.attrs.functions()) {
      if (written_.insert(function.get()).second)
        write_function(*function, *out_.mutable_library()->add_function());
    }
  }

  void write_function(const Function& function, proto::Function& out) {
    const Graph& body = function.body;
    proto::Op& signature = *out.mutable_signature();
    signature.set_name(function.name);
    signature.set_is_stateful(true);
    const auto add_name = [](auto& entry, const std::string& key, const std::string& value) {
      entry.set_key(key);
      entry.set_value(value);
    };
    for (NodeId id = 0; id < body.size(); ++id) {
      const Node& node = body[id];
      if (!node.op.is(Trait::argument) && !node.op.is(Trait::result)) {
        write_node(body, id, true, *out.add_node_def());
        continue;
      }
      proto::Op::Arg& arg =
          node.op.is(Trait::argument) ? *signature.add_input_arg() : *signature.add_output_arg();
      arg.set_name(node.name);
      arg.set_type(from_dtype(node.attrs.get<DType>("T")));
      if (node.op.is(Trait::result))
        add_name(*out.add_ret(), node.name, tensor_name(body, node.inputs[0], true));
    }
    for (const NodeId id : function.control_results)
      add_name(*out.add_control_ret(), body[id].name, body[id].name);
  }

  const Catalog& catalog_;
  proto::Graph out_;
  std::set<const Function*> written_;
};

}  // namespace

std::string to_graph_def(const Graph& graph, const Catalog& catalog) {
  return Exporter(catalog).run(graph);
}

}  // namespace placelab
