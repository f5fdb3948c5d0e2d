#include "tools/commands/kernel_listing.h"

#include <fnmatch.h>

#include <nlohmann/json.hpp>
#include <set>

#include "builtin_keras.h"
#include "core/base/text.h"
#include "tools/analysis/options.h"
#include "tools/analysis/spellings.h"
#include "tools/analysis/wording.h"
#include "tools/tensorflow/catalog_file.h"

namespace placelab {
namespace {

using Row = KernelListing::Row;

// The attribute that people mean by an op's type: that of its first input, or else of its output.
Symbol main_attr(const Signature& signature) {
  std::vector<Symbol> attrs;
  for (const auto* args : {&signature.inputs, &signature.outputs}) {
    for (const Arg& arg : *args) {
      if (!arg.type_attr.empty()) attrs.push_back(arg.type_attr);
    }
  }
  for (const std::string_view usual : {"dtype", "T"}) {
    if (has(attrs, Symbol(usual))) return Symbol(usual);
  }
  return attrs.empty() ? Symbol() : attrs[0];
}

// Narrows a kernel to `dtype`, or says that it does not take it.
bool narrow(KernelDef& kernel, const Signature& signature, DType dtype) {
  const Symbol attr = main_attr(signature);
  const auto fixed = [&](const Arg& arg) { return arg.type == dtype; };
  if (attr.empty())
    return std::any_of(signature.inputs.begin(), signature.inputs.end(), fixed) ||
           std::any_of(signature.outputs.begin(), signature.outputs.end(), fixed);
  for (KernelDef::Constraint& constraint : kernel.constraints) {
    if (constraint.attr != attr) continue;
    if (!has(constraint.allowed, dtype)) return false;
    constraint.allowed = {dtype};
  }
  return true;
}

// Takes from a DEFAULT kernel what `own` does instead, and says whether that leaves nothing.
bool overridden(KernelDef& fallback, const KernelDef& own) {
  std::vector<DType>* wider = nullptr;
  const std::vector<DType>* covered = nullptr;
  for (const KernelDef::Constraint& limit : own.constraints) {
    const auto same = std::find_if(fallback.constraints.begin(), fallback.constraints.end(),
                                   [&](const auto& other) { return other.attr == limit.attr; });
    if (same == fallback.constraints.end() || !limit.values.empty()) return false;
    if (std::all_of(same->allowed.begin(), same->allowed.end(),
                    [&](DType dtype) { return has(limit.allowed, dtype); }))
      continue;
    if (std::exchange(wider, &same->allowed) != nullptr) return false;
    covered = &limit.allowed;
  }
  if (wider != nullptr) std::erase_if(*wider, [&](DType dtype) { return has(*covered, dtype); });
  return wider == nullptr;
}

std::vector<Row> rows_of(const Catalog& catalog, const Signature& signature,
                         std::optional<DType> dtype) {
  const Symbol op = signature.op;
  std::set<std::string_view> devices{"CPU", "GPU"};
  for (const KernelDef& kernel : catalog.kernels(op)) devices.insert(kernel.device_type.view());
  devices.erase("DEFAULT");
  std::vector<Row> rows;
  for (const std::string_view device : devices) {
    const size_t first = rows.size();
    for (const std::string_view type : {device, std::string_view("DEFAULT")}) {
      const size_t own_end = rows.size();
      for (KernelDef kernel : catalog.kernels(op)) {
        if (kernel.device_type != type || !kernel.label.empty() ||
            (dtype && !narrow(kernel, signature, *dtype)))
          continue;
        bool idle = false;
        for (size_t i = first; i < own_end && !idle; ++i) idle = overridden(kernel, rows[i].kernel);
        const bool on_host = device != "CPU" && !signature.outputs.empty() &&
                             signature.outputs[0].type != DType::resource &&
                             has(kernel.host_args, signature.outputs[0].name);
        if (device == "CPU") kernel.host_args.clear();
        if (!idle) rows.push_back({std::string(device), std::move(kernel), on_host});
      }
    }
  }
  return rows;
}

KernelListing::Types types_in(const std::vector<Row>& rows, const Signature& signature,
                              std::string_view device) {
  const Symbol attr = main_attr(signature);
  std::set<std::string> types;
  for (const Row& row : rows) {
    if (row.device != device) continue;
    const auto limit =
        std::ranges::find(row.kernel.constraints, attr, &KernelDef::Constraint::attr);
    if (limit == row.kernel.constraints.end()) return std::nullopt;
    for (const DType dtype : limit->allowed) types.emplace(to_string(dtype));
  }
  return std::vector(types.begin(), types.end());
}

std::vector<KernelListing::InRelease> history_of(Symbol op, std::optional<DType> dtype) {
  std::vector<KernelListing::InRelease> history;
  for (const Release release : builtin_releases()) {
    const TensorFlowCatalog then = builtin_op(release, op);
    const Signature* signature = then.signature(op);
    history.push_back({release, signature == nullptr ? std::vector<std::string>()
                                                     : types_in(rows_of(then, *signature, dtype),
                                                                *signature, "GPU")});
  }
  return history;
}

// Whether inference knows the op, or has no shape to find for it.
bool has_shape_rule(const Signature& signature) {
  using enum Trait;
  const OpType op(signature.op.view());
  return signature.outputs.empty() || op.record().shape != nullptr ||
         op.is(two_way_branch, many_way_branch, loop, call, declares_shape);
}

// By name; as a Python function, which may make several; as one of Keras's layers or optimizers;
// and last without regard to case and underscores. A name that is only near one is a question.
void find_ops(const TensorFlowCatalog& catalog, KernelListing& listing) {
  const std::string wanted(trimmed(listing.asked, " ()"));
  const std::string last = wanted.substr(wanted.rfind('.') + 1);
  const bool from_keras = wanted.find("layers.") != std::string::npos ||
                          wanted.find("optimizers.") != std::string::npos;
  std::vector<Symbol>& found = listing.meant;
  if (catalog.signature(Symbol(wanted)) != nullptr) return found.push_back(Symbol(wanted));
  Suggestions any(last);
  std::vector<Symbol> respelled;
  for (const Symbol op : catalog.ops()) {
    any.consider(op.view());
    const std::vector<std::string>& functions = catalog.facts(op)->python_names;
    if (has(functions, wanted) || has(functions, "tf." + wanted)) found.push_back(op);
    if (folded(op.view()) == folded(last)) respelled.push_back(op);
  }
  const auto namesake = [&](Symbol op) {
    Suggestions alike(last);
    alike.consider(op.view());
    return !alike.closest().empty();
  };
  if (std::any_of(found.begin(), found.end(), namesake))
    std::erase_if(found, std::not_fn(namesake));
  if (found.empty() && !from_keras) found = respelled;
  if (!found.empty()) return;
  const auto keras = nlohmann::json::parse(std::string_view(kBuiltinKeras[0][1]));
  for (const auto& [name, ops] : keras.at("ops").get_ref<const nlohmann::json::object_t&>()) {
    any.consider(name);
    if (folded(name) != folded(last)) continue;
    listing.keras = keras.at("keras");
    for (const std::string& op : ops.get<std::vector<std::string>>()) {
      if (catalog.signature(Symbol(op)) != nullptr) found.emplace_back(op);
    }
    return;
  }
  if (const std::optional<Release> first = first_release_with(Symbol(wanted)))
    throw Error(ErrorCode::not_found, "TensorFlow {} has no op '{}'. TensorFlow {} has it.{}{}",
                catalog.version, wanted, first->name(), catalog.note.empty() ? "" : " ",
                catalog.note);
  if (wanted.starts_with("tf.") && !from_keras && !wanted.starts_with("tf.raw_ops."))
    throw Error(ErrorCode::not_found,
                "which ops '{}' makes is not known. Run placelab explain --verbose on a model that "
                "calls it.",
                wanted);
  throw Error(ErrorCode::not_found,
              "TensorFlow {} has no op '{}', and Keras no such layer or optimizer.{}",
              catalog.version, wanted, any.question());
}

// A type that no kernel names would look like a device on which nothing runs.
std::string device_type(const TensorFlowCatalog& catalog, const std::string& text) {
  if (text.empty()) return text;
  const bool bare = text.find(':') == std::string::npos && lower(text) != "cuda";
  std::string type = bare ? upper(trimmed(text, " /")) : typed_device(text).type.str();
  std::set<std::string_view> types{"CPU", "GPU"};
  for (const Symbol op : catalog.ops()) {
    for (const KernelDef& kernel : catalog.kernels(op)) types.insert(kernel.device_type.view());
  }
  types.erase("DEFAULT");
  if (!types.contains(type)) reject("'{}' is none of the types of device: {}", text, join(types));
  return type;
}

}  // namespace

KernelListing list_kernels(const OpsQuery& query) {
  const auto catalog = choose_catalog(query.tensorflow, query.catalog);
  const auto dtype = query.dtype.empty() ? std::nullopt : std::optional(typed_dtype(query.dtype));
  const std::string on = device_type(*catalog, query.on);
  const std::string not_on = device_type(*catalog, query.not_on);
  const bool listing = query.op.empty() || query.op.find('*') != std::string::npos;
  KernelListing result{catalog, query.op, dtype};
  if (!listing) find_ops(*catalog, result);
  for (const Symbol op : listing ? catalog->ops() : result.meant) {
    if (listing && !query.op.empty() &&
        fnmatch(query.op.c_str(), op.str().c_str(), FNM_CASEFOLD) != 0)
      continue;
    const Signature& signature = *catalog->signature(op);
    const std::vector<Row> rows = rows_of(*catalog, signature, dtype);
    const auto runs_on = [&](const std::string& device) {
      return std::any_of(rows.begin(), rows.end(),
                         [&](const Row& row) { return row.device == device; });
    };
    if ((!on.empty() && !runs_on(on)) || runs_on(not_on)) continue;
    if (listing && rows.empty() && (dtype || !query.not_on.empty())) continue;
    result.ops.push_back(
        {&signature, rows, has_shape_rule(signature), rows_of(catalog->xla, signature, dtype)});
    // A custom op is in no release.
    if (!listing && result.keras.empty() &&
        (query.catalog.empty() || builtin_catalog()->signature(op) != nullptr))
      result.ops.back().history = history_of(op, dtype);
  }
  return result;
}

KernelListing::Types types_on(const KernelListing::Op& op, std::string_view device) {
  return types_in(op.rows, *op.signature, device);
}

KernelListing::Types xla_types(const KernelListing::Op& op) {
  return types_in(op.xla_rows, *op.signature, "GPU");
}

}  // namespace placelab
