// Internal.
#pragma once

#include <string_view>
#include <vector>

#include "core/graph/attrs.h"

namespace placelab {

/// One named input or output of an op. It may stand for several ports.
struct Arg {
  Symbol name;
  DType type = DType::invalid;  ///< Unless `type_attr` gives it.
  Symbol type_attr;
  Symbol count_attr;  ///< If set, this many ports share the type.
  bool list = false;  ///< `type_attr` holds a type for each port.
  bool ref = false;   ///< A TensorFlow 1 reference.

  int ports(const Attrs& attrs) const;
};

struct Signature {
  /// Of one argument. A count is only a number in a file, and each port takes memory.
  static constexpr int kMaxPorts = 1 << 20;

  Symbol op;
  std::vector<Arg> inputs;
  std::vector<Arg> outputs;
  bool stateful = false;

  /// Reads "Op(a: T, b: N*T, c: Tin..., d: &int32) -> y: T", with a trailing "!" if stateful.
  static Signature parse(std::string_view text);

  /// Sets the attributes that the inputs' types imply. Throws if those do not fit.
  void bind(std::span<const TensorType> input_types, Attrs& attrs) const;
};

/// The element type of each port, with an unknown shape. Throws for a missing attribute.
std::vector<TensorType> port_types(const std::vector<Arg>& args, const Attrs& attrs);

/// The argument that covers `port`, or null.
const Arg* arg_at(const std::vector<Arg>& args, const Attrs& attrs, int port);

}  // namespace placelab
