#include "tools/render/render.h"

#include <nlohmann/json.hpp>

#include "builtin_pages.h"
#include "tools/analysis/placed_model.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// A node that the placer never sees is no entry of "nodes".
void add_nodes(const Analysis& analysis, Json& out) {
  const Placement& placement = analysis.placement;

  const std::vector<bool> in_step = analysis.marks(analysis.step_nodes);
  const std::vector<bool> folded = analysis.marks(analysis.folded);
  Json placed = Json::array();
  Json enclosed = Json::array();
  for (NodeId id = 0; id < placement.graph.size(); ++id) {
    const NodePlacement node = placement.describe(id);
    Json outputs = Json::array();
    for (const TensorType& type : analysis.node(id).outputs) outputs.push_back(to_string(type));
    Json& entry = (analysis.node(id).within == kNoNode ? placed : enclosed).emplace_back();
    entry["name"] = node.name;
    entry["op"] = node.op;
    entry["requested"] = node.requested;
    entry["device"] = or_null(node.device);
    entry["reason"]["code"] = node.reason_code;
    entry["reason"]["text"] = node.reason;
    entry["generated"] = node.generated;
    entry["in_step"] = in_step[id];
    entry["host_memory"] = node.host_memory;
    entry["folded"] = folded[id];
    entry["outputs"] = std::move(outputs);
  }
  out["nodes"] = std::move(placed);
  out["enclosed"] = std::move(enclosed);
}

void add_analysis(const Analysis& analysis, Json& out) {
  const Placement& placement = analysis.placement;
  const Target& target = placement.target;
  Json devices = Json::array();
  for (const DeviceName& name : target.devices()) devices.push_back(to_string(name));
  out["placed"] = analysis.placed();
  out["model"] = {{"path", analysis.path}, {"kind", analysis.kind}};
  out["target"] = {{"tensorflow", target.catalog().version},
                   {"devices", devices},
                   {"soft", analysis.options.soft}};
  add_nodes(analysis, out);
  out["copies"] = Json::array();
  for (const Step* step : analysis.copies) {
    const Copy copy = analysis.plan.describe_copy(*step, placement);
    out["copies"].push_back(
        {{"tensor", copy.tensor},
         {"from", copy.from},
         {"to", copy.to},
         {"bytes", copy.bytes ? Json(*copy.bytes) : Json()},
         {"consumer", step->node == kNoNode ? Json() : Json(analysis.node(step->node).name)}});
  }
  out["problems"] = Json::array();
  for (const Problem& problem : placement.problems) {
    out["problems"].push_back({{"node", analysis.node(problem.node).name},
                               {"code", problem.code},
                               {"message", problem.message},
                               {"fix", problem.fix}});
  }
}

Json to_json(const Report& report) {
  Json out = {{"format", 1}};
  if (report.analysis) add_analysis(*report.analysis, out);
  for (const auto& add : report.details) add(out);
  return out;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

void Report::add(Section section) {
  if (!section.lines.empty()) sections.push_back(std::move(section));
}

std::string Report::text() const {
  std::string out;
  for (const auto& [title, lines, shown] : sections) {
    if (!out.empty()) out += '\n';
    if (!title.empty()) out += printable(title) + '\n';
    size_t entries = 0;
    for (const std::string& line : lines) {
      entries += line.starts_with(' ') ? 0 : 1;
      if (title.empty() || entries <= shown)
        out += fmt::format("{}{}\n", title.empty() ? "" : "  ", printable(line));
    }
    if (!title.empty() && entries > shown) out += fmt::format("  and {} more\n", entries - shown);
  }
  return out;
}

// A line for each entry of a list, so that it suits grep and diff.
std::string Report::json() const {
  const Json all = to_json(*this);
  std::string out;
  for (const auto& [key, value] : all.items()) {
    out += fmt::format("{}\n \"{}\": ", out.empty() ? '{' : ',', key);
    if (!value.is_array() || value.empty()) {
      out += dump(value);
      continue;
    }
    for (char before = '['; const Json& entry : value)
      out += fmt::format("{}\n  {}", std::exchange(before, ','), dump(entry));
    out += "\n ]";
  }
  return out + "\n}\n";
}

std::string Report::html() const {
  Json data = to_json(*this);
  for (const Section& section : sections)
    data["sections"].push_back(
        {{"title", section.title}, {"lines", section.lines}, {"shown", section.shown}});
  // The page's script puts this in as text. Without a "<", nothing in it can end its element.
  std::string safe;
  for (const char letter : dump(data)) letter == '<' ? safe += "\\u003c" : safe += letter;
  std::string page = kBuiltinPages[0][1];
  constexpr std::string_view kSlot = "{{data}}";
  return page.replace(page.find(kSlot), kSlot.size(), safe);
}

}  // namespace placelab
