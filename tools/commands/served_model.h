// Internal.
#pragma once

#include "core/runtime/session.h"
#include "tools/tensorflow/model_file.h"

namespace placelab {

/// A file's signatures, with its variables restored and its init op run, made to run fast. They
/// share the variables. It does not refer to the file. Several threads may use it at once.
class ServedModel {
 public:
  using Keyed = std::vector<std::pair<std::string, Output>>;

  struct Signature {
    std::string name;
    Keyed inputs;
    Keyed outputs;
    Outputs fetches;    ///< The outputs, and then the ops that run for their effects.
    std::string fault;  ///< Why it cannot run, if so.
  };

  /// Placement is soft, as in any function. Throws for a damaged checkpoint, and with all that the
  /// runtime lacks if it can run none of the entry points.
  ServedModel(const ModelFile& file, const std::vector<EntryPoint>& entries, const Devices& devices,
              SessionOptions options = {});

  /// Throws NotFound, with the names that there are; or Unimplemented, with its fault.
  const Signature& signature(std::string_view name) const;
  /// A value for each of its inputs, in order, gives one for each of its outputs.
  std::vector<Tensor> run(const Signature& signature, const std::vector<Tensor>& inputs,
                          Trace* trace = nullptr);
  const Graph& graph() const { return graph_->shared()->graph; }

 private:
  std::vector<Signature> signatures_;
  std::unique_ptr<GraphBuilder> graph_;
  std::unique_ptr<Session> session_;
};

/// Those that users made, and not the ones that set the model up.
std::vector<EntryPoint> serving_signatures(const ModelFile& file);

}  // namespace placelab
