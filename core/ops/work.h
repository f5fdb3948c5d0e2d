// Internal. How much work an op is.
#pragma once

#include <cstdint>
#include <span>

#include "core/ops/record.h"

namespace placelab {

/// What limits an op's speed.
enum class Family : std::uint8_t {
  free,       ///< No data is touched.
  view,       ///< The output shares the first input's memory.
  streaming,  ///< As fast as memory.
  divide,     ///< Divisions and square roots.
  transcendental,
  matmul,
};

/// `batch` products of [m,k] and [k,n].
struct Product {
  double batch = 1;
  double m = 0;
  double k = 0;
  double n = 0;

  double flops() const { return 2 * batch * m * k * n; }
};

struct OpCost {
  Family family = Family::free;
  DType dtype = DType::float32;
  double bytes = 0;     ///< Read and written.
  double elements = 0;  ///< Of the largest operand.
  Product product;
  int launches = 1;
  double temporary_bytes = 0;
  bool in_place = false;       ///< It writes over an input of the output's size, if that is free.
  bool reads_indices = false;  ///< The host must first work out a shape from its inputs' values.
  bool aliases = false;        ///< Its output is its first input's memory.
  std::string_view kind;       ///< Its family as people know it, such as "pooling".
  double flops = 0;
};

inline constexpr std::string_view kUnlistedOps = "unlisted ops";
/// The other kinds that something depends on.
inline constexpr std::string_view kViews = "views";
inline constexpr std::string_view kElementwise = "elementwise";
inline constexpr std::string_view kProducts = "matrix products";

/// A handle or a variant has no size of its own, and so none that is unknown.
inline bool has_unknown_size(const TensorType& type) {
  return type.shape.elements() < 0 && type.dtype != DType::resource && type.dtype != DType::variant;
}
/// An unknown dimension counts as 1.
double assumed_bytes(const TensorType& type);

/// Whether the op touches no data.
bool is_view(const Node& node);
/// An op that is not in the table is taken to stream its operands.
OpCost op_cost(const Node& node, const Operands& operands, std::span<const TensorType> outputs);
OpCost product_cost(const Product& product, DType dtype);

}  // namespace placelab
