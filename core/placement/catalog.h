// Internal.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/signature.h"

namespace placelab {

/// That an op has a kernel on one type of device. It says nothing of how to run it.
struct KernelDef {
  struct Constraint {
    Symbol attr;
    std::vector<DType> allowed;
  };

  Symbol op;
  Symbol device_type;  ///< "DEFAULT" serves every type that has no match of its own.
  std::vector<Constraint> constraints;
  std::vector<Symbol> host_args;  ///< Arguments that stay in host memory.
  int priority = 0;
  Symbol label;
  int id = 0;  ///< Its position in the order of Catalog::add.

  bool accepts(const Attrs& attrs) const;
};

/// Ops and their kernels, as data. Once filled it may be read from several threads, and pointers
/// into it stay valid.
class Catalog {
 public:
  void add(Signature signature);
  /// Returns the kernel's id.
  int add(KernelDef kernel);

  /// Null for an unknown op.
  const Signature* signature(Symbol op) const;
  std::span<const KernelDef> kernels(Symbol op) const;
  /// The match of highest priority, or null.
  const KernelDef* find(const Node& node, Symbol device_type) const;

  /// Whether a port is in host memory although the node's device has memory of its own.
  bool input_on_host(const Node& node, const KernelDef* kernel, int port, DType dtype) const;
  bool output_on_host(const Node& node, const KernelDef* kernel, int port) const;
  /// Whether the kernel's result is in host memory, so that the host does its work.
  bool works_on_host(const Node& node, const KernelDef* kernel) const;

 private:
  std::unordered_map<Symbol, Signature, Symbol::Hash> signatures_;
  std::unordered_map<Symbol, std::vector<KernelDef>, Symbol::Hash> kernels_;
  int count_ = 0;
};

/// Whether an op may take a resource from another device, as calls and dataset ops do.
bool is_exempt_from_resource_colocation(const Node& node);

}  // namespace placelab
