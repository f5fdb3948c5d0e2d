// Which ops have kernels on which devices, for which types.
#include <fnmatch.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/base/text.h"
#include "core/ops/inference.h"
#include "tools/analysis/commands.h"
#include "tools/analysis/spellings.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// A kernel, as it serves one type of device.
struct Row {
  std::string device;
  KernelDef kernel;
  bool host_memory;  // Its result is there.
};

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

std::vector<Row> rows_of(const Catalog& catalog, Symbol op, std::optional<DType> dtype) {
  const Signature& signature = *catalog.signature(op);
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

std::vector<std::string> choices(const KernelDef::Constraint& constraint) {
  std::vector<std::string> all;
  for (const DType dtype : constraint.allowed) all.push_back(to_string(dtype));
  for (const Attr& value : constraint.values) {
    if (const auto* text = std::get_if<std::string>(&value)) all.push_back(*text);
    if (const auto* number = std::get_if<std::int64_t>(&value))
      all.push_back(std::to_string(*number));
    if (const auto* flag = std::get_if<bool>(&value)) all.emplace_back(*flag ? "true" : "false");
  }
  return all;
}

Section in_full(const Signature& signature, const std::vector<Row>& rows) {
  std::string title = to_string(signature);
  if (signature.stateful) title.pop_back();
  Section section{std::move(title), {}, Section::kAll};
  for (const auto& [device, kernel, host_memory] : rows) {
    std::vector<std::string> parts;
    for (const auto& constraint : kernel.constraints)
      parts.push_back(fmt::format("{} = {}", constraint.attr, join(choices(constraint))));
    if (parts.empty()) parts.emplace_back("any type");
    if (!kernel.host_args.empty())
      parts.push_back(fmt::format("{} host memory: {}", host_memory ? "works in" : "reads from",
                                  join(kernel.host_args)));
    if (kernel.priority != 0) parts.push_back(fmt::format("priority {}", kernel.priority));
    section.lines.push_back(fmt::format("{:<5}{}", device + " ", join(parts, "; ")));
  }
  for (const std::string_view device : {"CPU", "GPU"}) {
    if (std::none_of(rows.begin(), rows.end(),
                     [&](const Row& row) { return row.device == device; }))
      section.lines.push_back(fmt::format("{}  no kernel", device));
  }
  return section;
}

std::string in_brief(Symbol op, const std::vector<Row>& rows) {
  std::map<std::string_view, bool> devices;  // Whether all its kernels work in host memory.
  for (const Row& row : rows)
    devices.try_emplace(row.device, true).first->second &= row.host_memory;
  std::vector<std::string> names;
  for (const auto& [device, on_host] : devices)
    names.push_back(fmt::format("{}{}", device, on_host ? " (host memory)" : ""));
  return fmt::format("{:<44}{}", op.str() + " ", names.empty() ? "no kernel" : join(names));
}

Json to_json(const Signature& signature, const std::vector<Row>& rows) {
  Json kernels = Json::array();
  for (const auto& [device, kernel, host_memory] : rows) {
    Json constraints = Json::object();
    for (const auto& constraint : kernel.constraints)
      constraints[constraint.attr.str()] = choices(constraint);
    Json host = Json::array();
    for (const Symbol arg : kernel.host_args) host.push_back(arg.view());
    kernels.push_back({{"device", device},
                       {"types", constraints},
                       {"host_memory", host_memory},
                       {"host_args", host},
                       {"priority", kernel.priority}});
  }
  return {{"op", signature.op.view()},
          {"signature", to_string(signature)},
          {"kernels", kernels},
          {"shape_rule", has_shape_rule(signature)}};
}

// By name; then as a Python function, which may make several; then by what is spelled most alike.
std::vector<Symbol> find_ops(const Catalog& catalog, const std::string& wanted) {
  if (catalog.signature(Symbol(wanted)) != nullptr) return {Symbol(wanted)};
  const std::string last = wanted.substr(wanted.rfind('.') + 1);
  Suggestions any(last);
  std::vector<Symbol> found;
  for (const Symbol op : catalog.ops()) {
    any.consider(op.view());
    const std::vector<std::string>& functions = catalog.facts(op)->python_names;
    if (has(functions, wanted) || has(functions, "tf." + wanted)) found.push_back(op);
  }
  const auto namesake = [&](Symbol op) {
    Suggestions alike(last);
    alike.consider(op.view());
    return !alike.closest().empty();
  };
  if (std::any_of(found.begin(), found.end(), namesake))
    std::erase_if(found, std::not_fn(namesake));
  if (!found.empty()) return found;
  for (const std::string_view name : any.closest()) found.emplace_back(name);
  if (found.empty())
    throw Error(ErrorCode::not_found, "TensorFlow {} has no op '{}', nor one spelled like it",
                catalog.version, wanted);
  return found;
}

// A type that no kernel names would look like a device on which nothing runs.
std::string device_type(const Catalog& catalog, const std::string& text) {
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

Report ops(const OpsQuery& query) {
  const auto catalog = choose_catalog(query.tensorflow, query.catalog);
  const auto dtype = query.dtype.empty() ? std::nullopt : std::optional(typed_dtype(query.dtype));
  const std::string on = device_type(*catalog, query.on);
  const std::string not_on = device_type(*catalog, query.not_on);
  const bool listing = query.op.empty() || query.op.find('*') != std::string::npos;
  const std::vector<Symbol> names = listing ? catalog->ops() : find_ops(*catalog, query.op);

  Report report;
  report.add({"",
              {fmt::format("Kernels of TensorFlow {} ({}){}.", catalog->version, catalog->build,
                           dtype ? " for " + to_string(*dtype) : "")}});
  if (!listing && names[0] != query.op)
    report.sections[0].lines.push_back(
        fmt::format("'{}' is taken to mean {}.", query.op, join(names, " or ")));
  Section list{"", {}, Section::kAll};
  Json found = Json::array();
  for (const Symbol op : names) {
    if (listing && !query.op.empty() &&
        fnmatch(query.op.c_str(), op.str().c_str(), FNM_CASEFOLD) != 0)
      continue;
    const std::vector<Row> rows = rows_of(*catalog, op, dtype);
    const auto runs_on = [&](const std::string& device) {
      return std::any_of(rows.begin(), rows.end(),
                         [&](const Row& row) { return row.device == device; });
    };
    if ((!on.empty() && !runs_on(on)) || runs_on(not_on)) continue;
    if (listing && rows.empty() && (dtype || !query.not_on.empty())) continue;
    found.push_back(to_json(*catalog->signature(op), rows));
    listing ? list.lines.push_back(in_brief(op, rows))
            : report.add(in_full(*catalog->signature(op), rows));
  }
  list.title = counted(std::ssize(found), "op");
  report.add(found.empty() ? Section{"", {"No op matches."}} : std::move(list));
  report.details.emplace_back([catalog, found = std::move(found)](Json& out) {
    out["tensorflow"] = catalog->version;
    out["ops"] = found;
  });
  return report;
}

}  // namespace placelab
