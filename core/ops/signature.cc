#include "core/ops/signature.h"

namespace placelab {
namespace {

// Removes and returns what stands before `separator`.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

std::vector<Arg> parse_args(std::string_view text) {
  std::vector<Arg> args;
  while (!text.empty()) {
    std::string_view type = take_until(text, ", ");
    Arg& arg = args.emplace_back();
    arg.name = Symbol(take_until(type, ": "));
    arg.ref = type.starts_with('&');
    arg.list = type.ends_with("...");
    if (arg.ref) type.remove_prefix(1);
    if (arg.list) type.remove_suffix(3);
    if (type.find('*') != std::string_view::npos) arg.count_attr = Symbol(take_until(type, "*"));
    arg.type = parse_dtype(type).value_or(DType::invalid);
    if (arg.type == DType::invalid) arg.type_attr = Symbol(type);
  }
  return args;
}

void bind_one(const Arg& arg, DType found, Attrs& attrs) {
  if (!arg.type_attr.empty() && attrs.find<DType>(arg.type_attr) == nullptr) {
    attrs.set(arg.type_attr, found);
  }
  const DType wanted = arg.type_attr.empty() ? arg.type : attrs.get<DType>(arg.type_attr);
  if (found != wanted) {
    reject("input '{}' must be {}, but is {}. Cast it first.", arg.name, wanted, found);
  }
}

}  // namespace

int Arg::ports(const Attrs& attrs) const {
  if (list) return static_cast<int>(attrs.get<std::vector<DType>>(type_attr).size());
  const std::int64_t count = count_attr.empty() ? 1 : attrs.get<std::int64_t>(count_attr);
  if (count < 0 || count > Signature::kMaxPorts)
    reject("'{}' is {}, and must be from 0 to {}", count_attr, count, Signature::kMaxPorts);
  return static_cast<int>(count);
}

Signature Signature::parse(std::string_view text) {
  Signature signature;
  signature.stateful = text.ends_with('!');
  if (signature.stateful) text.remove_suffix(1);
  signature.op = Symbol(take_until(text, "("));
  signature.inputs = parse_args(take_until(text, ")"));
  take_until(text, " -> ");
  signature.outputs = parse_args(text);
  return signature;
}

void Signature::bind(std::span<const TensorType> input_types, Attrs& attrs) const {
  // Of the ops that are built here, none has more than one variadic input, and it comes last.
  const bool variadic =
      !inputs.empty() && (inputs.back().list || !inputs.back().count_attr.empty());
  const size_t fixed = inputs.size() - (variadic ? 1 : 0);
  if (input_types.size() < fixed || (!variadic && input_types.size() > fixed)) {
    reject("expected {} inputs, found {}", fixed, input_types.size());
  }
  std::vector<DType> rest;
  for (size_t i = 0; i < input_types.size(); ++i) {
    const Arg& arg = inputs[std::min(i, inputs.size() - 1)];
    if (!arg.list) bind_one(arg, input_types[i].dtype, attrs);
    if (i >= fixed) rest.push_back(input_types[i].dtype);
  }
  if (!variadic) return;
  if (inputs.back().list) {
    attrs.set(inputs.back().type_attr, std::move(rest));
  } else {
    attrs.set(inputs.back().count_attr, static_cast<std::int64_t>(rest.size()));
  }
}

std::vector<TensorType> port_types(const std::vector<Arg>& args, const Attrs& attrs) {
  std::vector<TensorType> types;
  for (const Arg& arg : args) {
    if (arg.list) {
      for (const DType dtype : attrs.get<std::vector<DType>>(arg.type_attr))
        types.push_back({dtype});
    } else {
      const DType dtype = arg.type_attr.empty() ? arg.type : attrs.get<DType>(arg.type_attr);
      types.insert(types.end(), arg.ports(attrs), {dtype});
      if (types.size() > size_t{4} * Signature::kMaxPorts)
        reject("it has more than {} inputs or outputs", 4 * Signature::kMaxPorts);
    }
  }
  return types;
}

const Arg* arg_at(const std::vector<Arg>& args, const Attrs& attrs, int port) {
  for (const Arg& arg : args) {
    port -= arg.ports(attrs);
    if (port < 0) return &arg;
  }
  return nullptr;
}

}  // namespace placelab
