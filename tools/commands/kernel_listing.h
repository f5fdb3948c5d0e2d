// Internal. Which ops have kernels on which devices, for which types.
#pragma once

#include "tools/tensorflow/catalog.h"
#include "tools/tensorflow/releases.h"

namespace placelab {

struct OpsQuery {
  std::string op;  ///< A name, a Python function's, or a pattern with "*". Empty for all.
  std::string dtype;
  std::string on;  ///< A type of device.
  std::string not_on;
  std::string tensorflow;
  std::string catalog;
};

struct KernelListing {
  /// A kernel, as it serves one type of device.
  struct Row {
    std::string device;
    KernelDef kernel;
    bool host_memory;  ///< Its result is there.
  };
  /// Sorted by name. Null for any type, and empty for no kernel.
  using Types = std::optional<std::vector<std::string>>;
  struct InRelease {
    Release release;
    Types gpu;
  };
  struct Op {
    const Signature* signature;
    std::vector<Row> rows;
    bool has_shape_rule;
    std::vector<Row> xla_rows;
    std::vector<InRelease>
        history;  ///< For each built-in release, if the op was asked for by name.
  };

  std::shared_ptr<const TensorFlowCatalog> catalog;
  std::string asked;
  std::optional<DType> dtype;
  std::vector<Symbol> meant;  ///< What `asked` was taken for. Empty for a pattern, or for all.
  std::string keras;          ///< Its version, if `asked` is one of its layers or optimizers.
  std::vector<Op> ops;        ///< Those that pass the query's filters.
};

/// Throws for bad input.
KernelListing list_kernels(const OpsQuery& query);

/// Those for which there is a kernel on a type of device. XLA's are those for a GPU.
KernelListing::Types types_on(const KernelListing::Op& op, std::string_view device);
KernelListing::Types xla_types(const KernelListing::Op& op);
/// For `type`, or if that is empty for some type.
inline bool has_kernel(const KernelListing::Types& types, const std::string& type = {}) {
  return !types || (type.empty() ? !types->empty() : has(*types, type));
}

}  // namespace placelab
