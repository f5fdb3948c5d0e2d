// Internal. What each of TensorFlow's ops does to shapes, and to the small tensors that spell them.
#pragma once

#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/graph/graph.h"

namespace placelab::shapes {

using Dims = std::vector<std::int64_t>;
inline constexpr std::int64_t kUnknown = Shape::kUnknown;
/// Tensors with more elements than this have no values here.
inline constexpr std::int64_t kMaxValues = Shape::kMaxSpelling;
/// An element that is not known. Arithmetic carries it along.
inline constexpr double kOpen = std::numeric_limits<double>::quiet_NaN();

/// What is known of one tensor.
struct Fact {
  Shape shape = Shape::unknown();
  std::vector<double> values;     ///< One for each element, or none.
  Shape held = Shape::unknown();  ///< Of a handle's variable, or of a list as if it were stacked.
  std::vector<Shape> components;  ///< Of a queue's elements.

  bool has_values() const { return shape.elements() == std::ssize(values); }
};

/// One node under inference. Whatever a rule asks for and cannot have throws, and that leaves the
/// outputs as far as they were set.
class Op {
 public:
  Op(const Node& node, std::span<const Fact* const> inputs, std::span<Fact> outputs)
      : node(node), inputs_(inputs), outputs_(outputs) {}

  int inputs() const { return static_cast<int>(inputs_.size()); }
  int outputs() const { return static_cast<int>(outputs_.size()); }
  const Fact& in(int port) const;
  Fact& out(int port = 0) const;
  /// The input's shape, which must have a rank.
  Dims dims(int port) const;
  /// The same, of a rank that the op prescribes.
  Dims dims(int port, int rank) const;
  /// The input's elements, kOpen where they are unknown. Their number must be known.
  std::vector<double> values(int port) const;
  /// The input's elements, which must all be known.
  Dims ints(int port) const;
  std::int64_t scalar(int port) const;
  /// The shape that the input's elements spell.
  Shape spelled(int port) const;

  std::int64_t number(std::string_view attr, std::int64_t fallback = 0) const {
    return node.attrs.get_or(attr, fallback);
  }
  bool flag(std::string_view attr) const { return node.attrs.get_or(attr, false); }
  std::string text(std::string_view attr) const { return node.attrs.get_or<std::string>(attr, ""); }

  void set(const Dims& dims, int port = 0) const { out(port).shape = Shape(dims); }
  void set_vector(const Dims& values, int port = 0) const;

  const Node& node;

 private:
  std::span<const Fact* const> inputs_;
  std::span<Fact> outputs_;
};

/// Thrown for what is merely not known yet, which is too common for an Error with its message.
struct Unknown {};
inline void need(bool known) {
  if (!known) throw Unknown();
}

/// `axis` counted from the front.
int normal_axis(std::int64_t axis, size_t rank);
/// kUnknown if either is, or on overflow.
std::int64_t plus(std::int64_t a, std::int64_t b);
std::int64_t times(std::int64_t a, std::int64_t b);
/// All that either says. Where they disagree, `a`.
Shape refined(const Shape& a, const Shape& b);
inline Dims joined(Dims front, std::span<const std::int64_t> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

using Rule = void (*)(const Op&);

class Rules {
 public:
  /// `ops` has names, with spaces between them, and must be a literal.
  void add(std::string_view ops, Rule rule);
  /// Null if there is none.
  Rule find(std::string_view op) const;

 private:
  std::unordered_map<std::string_view, Rule> rules_;
};

void add_array_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_network_rules(Rules& rules);
void add_state_rules(Rules& rules);

/// Output 0 has the shape of that input.
template <int Port>
void like(const Op& op) {
  op.out().shape = op.in(Port).shape;
}
/// Output 0 has the shape that that input spells.
template <int Port>
void spelled_by(const Op& op) {
  op.out().shape = op.spelled(Port);
}

}  // namespace placelab::shapes
