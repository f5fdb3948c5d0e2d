#include "tools/analysis/wording.h"
#include "tools/commands/kernel_history.h"
#include "tools/render/layout.h"

namespace placelab {
namespace {

using Row = KernelListing::Row;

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

}  // namespace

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

std::string render_text(const KernelListing& listing) {
  const auto& [catalog, asked, dtype, meant, keras, ops] = listing;
  Layout layout;
  layout.add({"",
              {fmt::format("Kernels of TensorFlow {} ({}){}.", catalog->version, catalog->build,
                           dtype ? " for " + to_string(*dtype) : "")}});
  if (!catalog->note.empty()) layout.sections[0].lines.push_back(catalog->note);
  if (!keras.empty())
    layout.sections[0].lines.push_back(
        meant.empty() ? fmt::format("Keras {} computes nothing for '{}'.", keras, asked)
                      : fmt::format("Keras {} writes these ops for '{}', in training on a GPU. Its "
                                    "options may change them.",
                                    keras, asked));
  else if (!meant.empty() && meant[0] != asked)
    layout.sections[0].lines.push_back(
        fmt::format("'{}' is taken to mean {}.{}", asked, join(meant, " or "),
                    folded(asked) == folded(meant[0].view()) && asked.find('.') == std::string::npos
                        ? ""
                        : " A Python function may make other ops as well, or instead. placelab "
                          "explain shows those of your model."));
  if (ops.empty()) {
    layout.add({"", {"No op matches."}});
  } else if (meant.empty() || !keras.empty()) {
    layout.add(counted(std::ssize(ops), "op"), Section::kAll, ops,
               [](const KernelListing::Op& op) { return in_brief(op.signature->op, op.rows); });
  } else {
    for (const KernelListing::Op& op : ops) {
      Section section = in_full(*op.signature, op.rows);
      for (const auto& lines :
           {describe_history(op, dtype ? to_string(*dtype) : ""), describe_back_ends(listing, op)})
        section.lines.insert(section.lines.end(), lines.begin(), lines.end());
      layout.add(std::move(section));
    }
  }
  return to_text(layout);
}

}  // namespace placelab
