// Runs TensorFlow's own pre-placement passes and Placer over stand-in devices.
// Placement reads only device names, device types and the kernel registry, so it needs no GPU.
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tensorflow/core/common_runtime/device_set.h"
#include "tensorflow/core/common_runtime/graph_execution_state.h"
#include "tensorflow/core/common_runtime/optimized_function_graph_info.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/platform/protobuf.h"
#include "tensorflow/core/public/session_options.h"

namespace tensorflow {
class CompositeDevice;
// Exported by the library, though its header is not installed.
absl::StatusOr<OptimizedFunctionGraphInfo> OptimizeFunctionGraph(
    const std::string&, AttrSlice, const FunctionLibraryRuntime::InstantiateOptions&,
    const DeviceSet&, const FunctionLibraryDefinition*, const std::vector<CompositeDevice*>&,
    Device* cpu, Device* default_device, Env*, OptimizedFunctionGraph::OptimizationSource);
}  // namespace tensorflow

namespace tf = tensorflow;

namespace {

class StandInDevice : public tf::Device {
 public:
  explicit StandInDevice(const tf::DeviceAttributes& attributes) : Device(nullptr, attributes) {}
  absl::Status Sync() override { return absl::OkStatus(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes) override { return nullptr; }
};

// Device types are ranked by their factory's priority, and a CPU-only build has no GPU factory.
class EmptyFactory : public tf::DeviceFactory {
 public:
  absl::Status ListPhysicalDevices(std::vector<std::string>*) override { return absl::OkStatus(); }
  absl::Status CreateDevices(const tf::SessionOptions&, const std::string&,
                             std::vector<std::unique_ptr<tf::Device>>*) override {
    return absl::OkStatus();
  }
};

// Places graphs on one set of devices, and collects a "name\top\tdevice\n" line per node.
class Oracle {
 public:
  Oracle(int cpus, int gpus) {
    if (tf::DeviceFactory::DevicePriority("GPU") < 0) {
      tf::DeviceFactory::Register("GPU", std::make_unique<EmptyFactory>(), 210, false);
    }
    for (int i = 0; i < cpus; ++i) AddDevice("CPU", i);
    for (int i = 0; i < gpus; ++i) AddDevice("GPU", i);
    set_.set_client_device(host());
  }

  absl::Status PlaceSession(const char* bytes, int size, bool soft) {
    tf::SessionOptions session;
    session.config.set_allow_soft_placement(soft);
    tf::GraphExecutionStateOptions options;
    options.device_set = &set_;
    options.session_options = &session;

    const auto start = std::chrono::steady_clock::now();
    tf::GraphDef graph;
    if (!tf::ParseProtoUnlimited(&graph, bytes, size)) return absl::DataLossError("not a GraphDef");
    std::unique_ptr<tf::GraphExecutionState> state;
    TF_RETURN_IF_ERROR(
        tf::GraphExecutionState::MakeForBaseGraph(std::move(graph), options, &state));
    seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return Record(*state->full_graph(), state->flib_def(), "");
  }

  // The tf.function pipeline: soft, nested calls inlined, `caller` as the default device.
  absl::Status PlaceFunction(const tf::FunctionLibraryDefinition& library, const std::string& name,
                             const std::vector<std::string>& arguments, const std::string& caller,
                             const std::string& prefix) {
    tf::FunctionLibraryRuntime::InstantiateOptions options;
    options.is_multi_device_function = true;
    options.target = caller;
    options.input_devices = arguments;
    options.config_proto.set_allow_soft_placement(true);
    auto* optimizer = options.config_proto.mutable_graph_options()->mutable_optimizer_options();
    optimizer->set_do_function_inlining(true);
    absl::Status recorded;
    // Grappler's slot: the graph arrives here straight after placement.
    options.optimize_graph_fn = [&](auto, auto, tf::FunctionLibraryDefinition* functions,
                                    const tf::DeviceSet&, tf::Device*,
                                    std::unique_ptr<tf::Graph>* graph) {
      recorded = Record(**graph, *functions, prefix);
      return absl::OkStatus();
    };
    TF_RETURN_IF_ERROR(tf::OptimizeFunctionGraph(name, tf::AttrSlice(), options, set_, &library, {},
                                                 host(), set_.FindDeviceByName(caller),
                                                 tf::Env::Default(),
                                                 tf::OptimizedFunctionGraph::JIT)
                           .status());
    return recorded;
  }

  // "OK\t<seconds>\n" and the lines, or "ERROR\t<status>". The text lives until the next reply.
  const char* Reply(const absl::Status& status) const {
    static std::string reply;
    reply = status.ok() ? "OK\t" + std::to_string(seconds_) + "\n" + lines_
                        : "ERROR\t" + status.ToString();
    return reply.c_str();
  }

 private:
  tf::Device* host() const { return devices_.front().get(); }

  void AddDevice(const std::string& type, int id) {
    tf::DeviceAttributes attributes;
    attributes.set_device_type(type);
    attributes.set_name("/job:localhost/replica:0/task:0/device:" + type + ":" +
                        std::to_string(id));
    set_.AddDevice(devices_.emplace_back(std::make_unique<StandInDevice>(attributes)).get());
  }

  absl::Status Record(const tf::Graph& graph, const tf::FunctionLibraryDefinition& library,
                      const std::string& prefix) {
    for (const tf::Node* node : graph.op_nodes()) {
      const std::string name = prefix + node->name();
      lines_ += name + "\t" + node->type_string() + "\t" + node->assigned_device_name() + "\n";
      bool compiled = false;
      tf::TryGetNodeAttr(node->attrs(), "_XlaMustCompile", &compiled);
      if (!node->IsPartitionedCall() || compiled) continue;
      const tf::NameAttrList* callee = nullptr;
      TF_RETURN_IF_ERROR(tf::GetNodeAttr(node->attrs(), "f", &callee));
      TF_RETURN_IF_ERROR(PlaceFunction(library, callee->name(), ArgumentDevices(*node),
                                       node->assigned_device_name(), name + "/"));
    }
    return absl::OkStatus();
  }

  // A resource is where it was made; host types are on the host; the rest are with the call.
  std::vector<std::string> ArgumentDevices(const tf::Node& call) const {
    std::vector<std::string> devices(call.num_inputs(), call.assigned_device_name());
    for (const tf::Edge* edge : call.in_edges()) {
      if (edge->IsControlEdge()) continue;
      const tf::DataType type = call.input_type(edge->dst_input());
      if (type == tf::DT_RESOURCE) {
        devices[edge->dst_input()] = edge->src()->assigned_device_name();
      } else if (tf::MTypeFromDType(type) == tf::HOST_MEMORY) {
        devices[edge->dst_input()] = host()->name();
      }
    }
    return devices;
  }

  std::vector<std::unique_ptr<tf::Device>> devices_;
  tf::DeviceSet set_;
  std::string lines_;
  double seconds_ = 0;
};

}  // namespace

extern "C" const char* PlaceSession(const char* bytes, int size, int cpus, int gpus, int soft) {
  Oracle oracle(cpus, gpus);
  return oracle.Reply(oracle.PlaceSession(bytes, size, soft != 0));
}

// `bytes` is a FunctionDefLibrary; `arguments` holds full device names, separated by commas.
extern "C" const char* PlaceFunction(const char* bytes, int size, int cpus, int gpus,
                                     const char* name, const char* arguments, const char* caller) {
  Oracle oracle(cpus, gpus);
  tf::FunctionDefLibrary proto;
  if (!tf::ParseProtoUnlimited(&proto, bytes, size)) return "ERROR\tnot a function library";
  const tf::FunctionLibraryDefinition library(tf::OpRegistry::Global(), proto);
  return oracle.Reply(oracle.PlaceFunction(
      library, name, absl::StrSplit(arguments, ',', absl::SkipEmpty()), caller, ""));
}
