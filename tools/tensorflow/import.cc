#include "tools/tensorflow/import.h"

#include <deque>

#include "core/base/interrupt.h"
#include "core/graph/flat_graph.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/size_limit.h"
#include "tools/tensorflow/values.h"
#include "tools/tensorflow/wiring.h"

namespace placelab {
namespace {

using AttrEntries = google::protobuf::RepeatedPtrField<proto::AttrEntry>;
using NodeDefs = google::protobuf::RepeatedPtrField<proto::Node>;

constexpr size_t kSharedAttrBytes = 512;

std::vector<DType> dtypes_of(const std::vector<Arg>& args, const Attrs& attrs) {
  std::vector<DType> dtypes;
  for (const TensorType& type : port_types(args, attrs)) dtypes.push_back(type.dtype);
  return dtypes;
}

bool has_strings(const Attrs& attrs, Symbol name) {
  const auto* one = attrs.find<DType>(name);
  const auto* many = attrs.find<std::vector<DType>>(name);
  return one != nullptr
             ? *one == DType::string
             : many != nullptr && std::count(many->begin(), many->end(), DType::string) > 0;
}

// Flattening takes it on trust that each body fits its node.
void check_bodies(const Node& node, std::vector<DType> inputs) {
  const std::vector<FunctionRef> bodies = node.bodies();
  if (node.is_case() && bodies.empty()) reject("it has no branches");
  if (node.is_if() || node.is_case()) inputs.erase(inputs.begin());
  std::vector<DType> outputs;
  for (const TensorType& type : node.outputs) outputs.push_back(type.dtype);
  for (const FunctionRef& function : bodies) {
    std::vector<DType> arguments;
    std::vector<DType> results;
    for (const NodeId id : function->arguments)
      arguments.push_back(function->body[id].outputs[0].dtype);
    for (const NodeId id : function->results)
      results.push_back(function->body.type(function->body[id].inputs[0]).dtype);
    const bool condition = node.is_while() && &function == bodies.data();
    if (arguments == inputs && (condition ? results.size() == 1 : results == outputs)) continue;
    reject("it takes ({}) and gives ({}), but its function '{}' takes ({}) and gives ({})",
           join(inputs), join(outputs), function->name, join(arguments), join(results));
  }
}

class Importer {
 public:
  Importer(const Parsed& parsed, const TensorFlowCatalog& catalog, const ImportOptions& options)
      : parsed_(parsed), catalog_(catalog), options_(options) {
    for (const proto::Function& function : parsed.graph->library().function()) {
      const auto [entry, added] =
          library_.try_emplace(function.signature().name(), Entry{&function});
      if (!added && entry->second.definition->SerializeAsString() != function.SerializeAsString()) {
        reject("two functions are named '{}'", entry->first);
      }
    }
    if (parsed.meta == nullptr) return;
    for (const proto::Op& op : parsed.meta->meta_info_def().stripped_op_list().op())
      declared_[op.name()] = &op;
  }

  Imported run() {
    const NodeDefs& defs = parsed_.graph->node();
    check_flat_size(library_.empty() ? defs.size() : inlined_size(defs, 0));
    Wiring wiring(false, defs.size(), nodes_);
    add_nodes(wiring, defs, "", {});
    std::vector<NodeId> ids;
    Imported result{wiring.finish(ids), parsed_.warnings};
    check_flat_size(result.graph);
    for (NodeId id = 0; id < result.graph.size(); ++id) {
      for (const std::string& label : result.graph[id].colocation) {
        if (result.graph.find(label) == kNoNode)
          result.dangling.emplace_back(result.graph[id].name, label);
      }
    }
    for (const auto& [op, node] : unknown_) {
      if (const std::optional<Release> first = first_release_with(Symbol(op));
          first && Release::parse(catalog_.version) < first) {
        result.warnings.push_back(fmt::format(
            "TensorFlow {} has no op {}, which '{}' uses, and will not load the model. Upgrade to "
            "TensorFlow {} or later.",
            catalog_.version, op, node, first->name()));
        continue;
      }
      result.warnings.push_back(
          fmt::format("TensorFlow {} has no op {}, which '{}' uses. It is assumed to have a CPU "
                      "kernel, and one for any device that it asks for. For the truth, export a "
                      "catalog with the op loaded, and give it as --catalog.",
                      catalog_.version, op, node));
    }
    return result;
  }

 private:
  // All that an op and its attributes settle. Large graphs repeat a few of these many times.
  struct Kind {
    Node node;
    Ports ports;
  };

  struct Entry {
    const proto::Function* definition;
    FunctionRef function;
    int height = 0;  // How deep its functions nest, itself included.
    bool open = false;
    std::int64_t inlined_size = -1;
  };

  Tensor value_of(const proto::Tensor& tensor) const {
    return to_tensor(tensor, options_.all_constants ? INT64_MAX : Shape::kMaxSpelling);
  }

  // From below. A function with attributes is made anew for each call, so it must not be made to
  // find that out. What is wrong with the calls is left for function() to say.
  std::int64_t inlined_size(const NodeDefs& defs, int depth) {
    std::int64_t total = defs.size();
    const auto add_call = [&](const std::string& name) {
      const auto found = library_.find(name);
      if (found == library_.end() || depth > kMaxNesting) return;
      std::int64_t& size = found->second.inlined_size;
      if (size < 0) {
        size = 0;
        size = inlined_size(found->second.definition->node_def(), depth + 1);
      }
      check_flat_size(total += size + kNodesOfACall);
    };
    for (const proto::Node& def : defs) {
      if (catalog_.signature(Symbol(def.op())) == nullptr) add_call(def.op());
      for (const proto::AttrEntry& entry : def.attr()) {
        if (entry.value().has_func()) add_call(entry.value().func().name());
        for (const proto::Callee& callee : entry.value().list().func()) add_call(callee.name());
      }
    }
    return total;
  }

  std::optional<Attr> to_attr(const proto::Value::List& list, const Attrs& bound) {
    const auto each = [](const auto& items, const auto& convert) {
      std::vector<decltype(convert(items[0]))> all;
      for (const auto& item : items) all.push_back(convert(item));
      return all;
    };
    if (!list.i().empty()) return std::vector<std::int64_t>(list.i().begin(), list.i().end());
    if (!list.s().empty()) return std::vector<std::string>(list.s().begin(), list.s().end());
    if (!list.f().empty()) return std::vector<double>(list.f().begin(), list.f().end());
    if (!list.b().empty()) return std::vector<bool>(list.b().begin(), list.b().end());
    if (!list.tensor().empty())
      return each(list.tensor(), [&](const proto::Tensor& tensor) { return value_of(tensor); });
    if (!list.shape().empty()) return each(list.shape(), to_shape);
    if (!list.func().empty())
      return each(list.func(), [&](const proto::Callee& callee) {
        return function(callee.name(), to_attrs(callee.attr(), bound));
      });
    // An empty list has no kind, and it is those of types that must be there.
    return each(list.type(), to_dtype);
  }

  // `bound` has the attributes that the enclosing function was called with.
  std::optional<Attr> to_attr(const proto::Value& value, const Attrs& bound) {
    switch (value.kind_case()) {
      case proto::Value::kS:
        return value.s();
      case proto::Value::kI:
        return value.i();
      case proto::Value::kF:
        return double{value.f()};
      case proto::Value::kB:
        return value.b();
      case proto::Value::kType:
        return to_dtype(value.type());
      case proto::Value::kShape:
        return to_shape(value.shape());
      case proto::Value::kList:
        return to_attr(value.list(), bound);
      case proto::Value::kTensor:
        return value_of(value.tensor());
      case proto::Value::kFunc:
        // An optional one has no name, and a symbolic gradient may name an op.
        if (value.func().name().empty() ||
            (!library_.contains(value.func().name()) &&
             catalog_.signature(Symbol(value.func().name())) != nullptr))
          return std::nullopt;
        return function(value.func().name(), to_attrs(value.func().attr(), bound));
      case proto::Value::kPlaceholder:
        for (const auto& [name, given] : bound.entries()) {
          if (name == value.placeholder()) return given;
        }
        reject("its function was not given the attribute '{}'", value.placeholder());
      default:
        return std::nullopt;
    }
  }

  Attrs to_attrs(const AttrEntries& entries, const Attrs& bound, Attrs attrs = {}) {
    for (const proto::AttrEntry& entry : entries) {
      if (is_own(entry)) continue;
      if (std::optional<Attr> value = to_attr(entry.value(), bound))
        attrs.set(Symbol(entry.key()), std::move(*value));
    }
    return attrs;
  }

  // These become fields of the node.
  static bool is_own(const proto::AttrEntry& entry) {
    return entry.key() == "_class" || entry.key() == "_output_shapes";
  }

  // For an op that the file defines: as a function, or in a MetaGraph's list of ops.
  const Signature* signature_from(const proto::Op& op, Attrs& defaults) {
    for (const proto::Op::Attr& attr : op.attr()) {
      if (std::optional<Attr> value = to_attr(attr.default_value(), {}))
        defaults.set(Symbol(attr.name()), std::move(*value));
    }
    return &signatures_.emplace_back(to_signature(op));
  }

  Kind make_kind(const proto::Node& def, const Attrs& bound) {
    if (def.op().empty()) reject("it has no op");
    Node node{.op = OpType(def.op())};
    const Signature* signature = catalog_.signature(node.op);
    const OpFacts* facts = catalog_.facts(node.op);
    if (signature != nullptr) {
      node.attrs = facts->defaults;
    } else if (const auto callee = library_.find(def.op()); callee != library_.end()) {
      node.direct_call = true;
      signature = signature_from(callee->second.definition->signature(), node.attrs);
    } else {
      unknown_.try_emplace(def.op(), def.name());
      if (const auto op = declared_.find(def.op()); op != declared_.end())
        signature = signature_from(*op->second, node.attrs);
    }
    node.attrs = to_attrs(def.attr(), bound, node.attrs);
    if (node.direct_call) node.attrs.set(Symbol("f"), function(def.op(), node.attrs));
    node.stateful = signature == nullptr || signature->stateful;
    node.host_only =
        facts != nullptr && (facts->host_only || has_strings(node.attrs, facts->host_only_attr));
    if (signature == nullptr) {
      if (!node.bodies().empty()) reject("the catalog lacks this op");
      return {std::move(node)};
    }
    node.outputs = port_types(signature->outputs, node.attrs);
    declare_shape(def, node);
    Ports ports{signature, dtypes_of(signature->inputs, node.attrs)};
    check_bodies(node, ports.inputs);
    return {std::move(node), std::move(ports)};
  }

  void declare_shape(const proto::Node& def, Node& node) const {
    for (const proto::AttrEntry& entry : def.attr()) {
      if (entry.key() == "value" && entry.value().has_tensor() && node.outputs.size() == 1) {
        const proto::Tensor& value = entry.value().tensor();
        node.outputs[0].shape = to_shape(value.tensor_shape());
        if (options_.all_constants && value.dtype() == proto::DT_STRING)
          node.attrs.set(Symbol("strings"), std::vector<std::string>(value.string_val().begin(),
                                                                     value.string_val().end()));
      }
    }
    const Shape* shape = node.attrs.find<Shape>("shape");
    if (shape == nullptr || !node.op.is(Trait::declares_shape) || node.outputs.size() != 1) return;
    // Old files cannot tell a scalar from a shape that is unknown.
    const bool ambiguous = shape->rank() == 0 && parsed_.graph->versions().producer() <= 21;
    if (!ambiguous) node.outputs[0].shape = *shape;
  }

  const Kind& kind_of(const proto::Node& def, const Attrs& bound) {
    key_ = def.op();
    bool shared = bound.entries().empty();
    // A protobuf map is written in any order. Of two equal keys the later counts, so those stay.
    sorted_.clear();
    for (const proto::AttrEntry& entry : def.attr()) {
      const auto by_key = [](const auto* a, const auto* b) { return a->key() < b->key(); };
      if (!is_own(entry))
        sorted_.insert(std::upper_bound(sorted_.begin(), sorted_.end(), &entry, by_key), &entry);
    }
    for (const proto::AttrEntry* each : sorted_) {
      const proto::AttrEntry& entry = *each;
      // A function is asked for anew each time, so that its depth is counted.
      shared = shared && !entry.value().has_func() && entry.value().list().func().empty() &&
               entry.ByteSizeLong() < kSharedAttrBytes;
      shared = shared && entry.AppendToString(&(key_ += '\0'));
    }
    if (const auto known = shared ? shared_kinds_.find(key_) : shared_kinds_.end();
        known != shared_kinds_.end())
      return *known->second;
    std::string key = key_;
    const Kind& kind = kinds_.emplace_back(make_kind(def, bound));
    if (shared && !kind.node.direct_call) shared_kinds_[std::move(key)] = &kind;
    return kind;
  }

  static void add_own_attr(const proto::AttrEntry& entry, Node& node) {
    const proto::Value::List& list = entry.value().list();
    if (entry.key() == "_class") {
      node.colocation.clear();
      for (const std::string& label : list.s()) {
        if (label.starts_with(kLabelPrefix))
          node.colocation.push_back(label.substr(kLabelPrefix.size()));
      }
    } else if (entry.key() == "_output_shapes" && list.shape_size() == std::ssize(node.outputs)) {
      for (int port = 0; port < list.shape_size(); ++port) {
        if (!list.shape(port).unknown_rank()) node.outputs[port].shape = to_shape(list.shape(port));
      }
    }
  }

  void add_node(Wiring& wiring, const proto::Node& def, const std::string& function,
                const Attrs& bound) {
    if (def.name().empty()) reject("a {} node has no name", def.op());
    const Kind* kind = nullptr;
    Node node;
    try {
      kind = &kind_of(def, bound);
      node = kind->node;
      for (const proto::AttrEntry& entry : def.attr()) add_own_attr(entry, node);
      for (const TensorType& type : node.outputs)
        type.bytes();  // Refuses an overflow while it has a name.
    } catch (const Error& error) {
      // The innermost node is the one to name.
      if (std::string_view(error.what()).starts_with("in function")) throw;
      throw Error(error.code(), "node '{}' ({}): {}", def.name(), def.op(), error.what());
    }
    node.name = def.name();
    node.device = Symbol(def.device());
    node.host_only =
        node.host_only || (def.has_experimental_type() && is_host_only(def.experimental_type()));
    if (options_.xla && node.is_call() && (function.empty() || !*options_.xla))
      node.attrs.set(Symbol("_XlaMustCompile"), *options_.xla);
    edit(function, node);
    wiring.add(std::move(node), kind->ports);
  }

  void edit(const std::string& function, Node& node) const {
    if (options_.edits.empty()) return;
    const auto found = options_.edits.find({function, node.name});
    if (found == options_.edits.end()) return;
    if (found->second.device) node.device = Symbol(*found->second.device);
    for (const std::string& label : found->second.dropped_labels)
      std::erase(node.colocation, label);
  }

  void add_nodes(Wiring& wiring, const NodeDefs& defs, const std::string& function,
                 const Attrs& bound, NodeId first = 0) {
    // Most inputs are recent nodes, and so are in the cache now but would not be later.
    std::vector<int> waiting;
    for (int i = 0; i < defs.size(); ++i) {
      if (i % 1024 == 0) poll_interrupt();
      add_node(wiring, defs[i], function, bound);
      const auto& inputs = defs[i].input();
      if (!function.empty() ||
          !std::all_of(inputs.begin(), inputs.end(), [&](const std::string& input) {
            return wiring.connect_if_known(first + i, input);
          }))
        waiting.push_back(i);
    }
    for (const int i : waiting) {
      wiring.disconnect(first + i);
      for (const std::string& input : defs[i].input()) wiring.connect(first + i, input);
    }
  }

  // `node` has its name, and any labels.
  NodeId add_boundary(Wiring& wiring, Node node, std::string_view op, DType dtype) {
    node.op = OpType(op);
    const bool result = node.op.is(Trait::result);
    node.attrs = {{"T", dtype}};
    node.stateful = true;
    if (!result) node.outputs = {{dtype}};
    const Ports ports{&*node.op.record().signature,
                      result ? std::vector{dtype} : std::vector<DType>()};
    return wiring.add(std::move(node), kinds_.emplace_back(Kind{{}, ports}).ports);
  }

  void add_arguments(Wiring& wiring, const proto::Function& def, const Signature& signature,
                     const Attrs& bound, Function& function) {
    // A function that was traced under colocate_with has labels on its arguments too.
    std::map<size_t, Node> labelled;
    for (const proto::Function::ArgEntry& arg : def.arg_attr()) {
      for (const proto::AttrEntry& entry : arg.value().attr())
        add_own_attr(entry, labelled[arg.key()]);
    }
    for (const Arg& arg : signature.inputs) {
      const std::vector<DType> dtypes = dtypes_of({arg}, bound);
      std::vector<Endpoint> ports;
      for (const DType dtype : dtypes) {
        Node node = labelled[&arg - signature.inputs.data()];
        node.name =
            dtypes.size() == 1 ? arg.name.str() : fmt::format("{}_{}", arg.name, ports.size());
        edit(function.name, node);
        ports.push_back(
            {function.arguments.emplace_back(add_boundary(wiring, node, "_Arg", dtype)), 0});
      }
      if (dtypes.size() != 1) wiring.name_list(arg.name.str(), std::move(ports));
    }
  }

  void add_results(Wiring& wiring, const proto::Function& def, const Signature& signature,
                   const Attrs& bound, Function& function) {
    std::unordered_map<std::string_view, std::string_view> returned;
    for (const auto& entry : def.ret()) returned[entry.key()] = entry.value();
    for (const Arg& arg : signature.outputs) {
      if (!returned.contains(arg.name.view())) reject("nothing is returned for '{}'", arg.name);
      const std::vector<DType> dtypes = dtypes_of({arg}, bound);
      const std::vector<Endpoint> values =
          wiring.resolve(returned[arg.name.view()], arg.name.view());
      if (values.size() != dtypes.size())
        reject("'{}' is {} results, not {}", arg.name, values.size(), dtypes.size());
      for (size_t i = 0; i < dtypes.size(); ++i) {
        const std::string name =
            fmt::format("{}_RetVal{}", arg.name, dtypes.size() == 1 ? "" : fmt::format("_{}", i));
        wiring.connect(
            function.results.emplace_back(add_boundary(wiring, {name}, "_Retval", dtypes[i])),
            values[i]);
      }
    }
    for (const auto& entry : def.control_ret()) {
      if (function.control_results.emplace_back(wiring.find(entry.value())) == kNoNode) {
        reject("it must run '{}', and there is no such node", entry.value());
      }
    }
  }

  FunctionRef make_function(const proto::Function& def, const Attrs& bound) {
    const Signature signature = to_signature(def.signature());
    auto function = std::make_shared<Function>(Function{def.signature().name()});
    for (const proto::AttrEntry& entry : def.attr()) {
      if (entry.key() == "_noinline") function->noinline = entry.value().b();
      if (entry.key() == "api_implements") function->implements = entry.value().s();
    }
    Wiring wiring(true, def.node_def_size() + signature.inputs.size() + signature.outputs.size(),
                  nodes_);
    add_arguments(wiring, def, signature, bound, *function);
    add_nodes(wiring, def.node_def(), function->name, bound,
              static_cast<NodeId>(function->arguments.size()));
    add_results(wiring, def, signature, bound, *function);
    std::vector<NodeId> ids;
    function->body = wiring.finish(ids);
    for (auto* list : {&function->arguments, &function->results, &function->control_results}) {
      for (NodeId& id : *list) id = ids[id];
    }
    check_flat_size(nodes_ += kNodesOfACall);
    return function;
  }

  FunctionRef function(const std::string& name, const Attrs& given) {
    const auto found = library_.find(name);
    if (found == library_.end()) reject("the file has no function '{}'", name);
    Entry& entry = found->second;
    if (entry.open)
      reject("it is a recursion: function '{}' calls itself, through '{}'", name,
             open_.back()->definition->signature().name());
    if (std::ssize(open_) + std::max(entry.height, 1) > kMaxNesting)
      reject("functions nest past the limit of {}", kMaxNesting);
    // One with attributes is made anew for each call.
    const bool generic = !entry.definition->signature().attr().empty();
    if (!entry.function || generic) {
      entry.open = true;
      open_.push_back(&entry);
      try {
        entry.function = make_function(*entry.definition, generic ? given : Attrs());
      } catch (const Error& error) {
        if (std::string_view(error.what()).starts_with("in function")) throw;
        throw Error(error.code(), "in function '{}', {}", name, error.what());
      }
      open_.pop_back();
      entry.open = false;
      entry.height = std::max(entry.height, 1);
    }
    if (!open_.empty()) open_.back()->height = std::max(open_.back()->height, entry.height + 1);
    return entry.function;
  }

  const Parsed& parsed_;
  const TensorFlowCatalog& catalog_;
  const ImportOptions& options_;
  std::unordered_map<std::string_view, Entry> library_;
  std::unordered_map<std::string_view, const proto::Op*> declared_;
  std::vector<Entry*> open_;  // The functions being made, the outermost first.
  std::int64_t nodes_ = 0;    // Made so far, as the limit counts them.
  std::deque<Signature> signatures_;
  std::deque<Kind> kinds_;
  std::unordered_map<std::string, const Kind*> shared_kinds_;
  std::string key_;
  std::vector<const proto::AttrEntry*> sorted_;
  std::map<std::string, std::string> unknown_;  // Each op, with its first node.
};

}  // namespace

Imported import_graph(const Parsed& parsed, const TensorFlowCatalog& catalog,
                      const ImportOptions& options) {
  return Importer(parsed, catalog, options).run();
}

}  // namespace placelab
