// How an answer differs from the JSON of an earlier one.
#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "core/base/files.h"
#include "tools/analysis/wording.h"
#include "tools/render/render.h"

namespace placelab {
namespace {

using nlohmann::json;
using Differences = std::vector<Difference>;

constexpr double kLargeCopyBytes = 64 << 10;

// Keras numbers the layers that have no name through the whole process, so a model that is built
// again has 'lstm_1' for 'lstm'. This gives each its place among those of its kind, as "lstm#0".
std::map<std::string, std::string> places_in_kind(const json& answer) {
  static const RE2 kNumber(R"(_\d+(/|$))");
  std::map<std::string, std::set<std::pair<size_t, std::string>>> kinds;
  for (const char* list : {"nodes", "enclosed"}) {
    for (const json& node : answer.at(list)) {
      const json layer = node.value("layer", json());
      if (!layer.is_string()) continue;
      std::string kind = layer;
      const size_t length = kind.size();  // So that 9 comes before 10.
      RE2::GlobalReplace(&kind, kNumber, R"(\1)");
      kinds[kind].emplace(length, layer);
    }
  }
  std::map<std::string, std::string> places;
  for (const auto& [kind, layers] : kinds) {
    for (int place = 0; const auto& [length, layer] : layers)
      places[layer] = fmt::format("{}#{}", kind, place++);
  }
  return places;
}

// A finding is known by its code and each of its layers; with no layer, by each kind of op in it.
// Nodes' names and figures shift with every edit of a model, so they are left out.
class KnownFindings {
 public:
  struct Entry {
    const json* finding;
    std::string name;
    std::string place;
  };

  explicit KnownFindings(const json& answer) {
    std::map<std::string, std::string> ops;
    for (const char* list : {"nodes", "enclosed"}) {
      for (const json& node : answer.at(list)) ops[node.at("name")] = node.at("op");
    }
    const std::map<std::string, std::string> places = places_in_kind(answer);
    for (const json& finding : answer.at("findings")) {
      std::set<std::string> names = finding.at("layers");
      if (names.empty()) {
        for (const json& node : finding.at("nodes")) names.insert(ops[node]);
      }
      if (names.empty()) names.emplace();
      const std::string code = finding.at("code").get<std::string>() + ' ';
      for (const std::string& name : names) {
        const Entry& entry = entries.emplace_back(
            Entry{&finding, code + name, code + (places.contains(name) ? places.at(name) : name)});
        by_name_.try_emplace(entry.name, &finding);
        by_place_.try_emplace(entry.place, &finding);
        place_of_.try_emplace(entry.name, entry.place);
      }
    }
  }

  // Ours that stands for an entry of `other`, or null: the one at its place, or else the one of its
  // name, unless that already stands for another by place.
  const json* match(const Entry& entry, const KnownFindings& other) const {
    if (const auto found = by_place_.find(entry.place); found != by_place_.end())
      return found->second;
    const auto named = by_name_.find(entry.name);
    if (named == by_name_.end()) return nullptr;
    return other.by_place_.contains(place_of_.at(entry.name)) ? nullptr : named->second;
  }

  std::vector<Entry> entries;

 private:
  std::map<std::string, const json*> by_name_;
  std::map<std::string, const json*> by_place_;
  std::map<std::string, std::string> place_of_;
};

void compare_findings(const json& old, const json& now, Differences& found) {
  const auto rank = [](const json* finding) {
    return std::ranges::find(kSeverities, finding->at("severity").get<std::string>());
  };
  const KnownFindings before(old);
  const KnownFindings after(now);
  std::set<const json*> said;
  for (const KnownFindings::Entry& entry : after.entries) {
    const json* known = before.match(entry, after);
    if ((known == nullptr || rank(entry.finding) < rank(known)) &&
        said.insert(entry.finding).second)
      found.push_back(
          {true, fmt::format("New {}: {}", entry.finding->at("severity").get<std::string>(),
                             entry.finding->at("title").get<std::string>())});
  }
  for (const KnownFindings::Entry& entry : before.entries) {
    if (after.match(entry, before) != nullptr) said.insert(entry.finding);
  }
  for (const KnownFindings::Entry& entry : before.entries) {
    // A step that fails is not searched for everything.
    if (now.at("runs") == true && said.insert(entry.finding).second)
      found.push_back({false, "Gone: " + entry.finding->at("title").get<std::string>()});
  }
}

// Each large copy needs one of the baseline's on the same link that is about as large.
void compare_copies(const json& old, const json& now, double tolerance, Differences& found) {
  const auto size_of = [](const json& copy) {
    return copy.at("bytes").is_null() ? HUGE_VAL : copy.at("bytes").get<double>();
  };
  std::map<std::pair<std::string, std::string>, std::multiset<double>> allowed;
  for (const json& copy : old.at("copies"))
    allowed[{copy.at("from"), copy.at("to")}].insert(size_of(copy) * (1 + tolerance));
  for (const json& copy : now.at("copies")) {
    const double bytes = size_of(copy);
    if (bytes < kLargeCopyBytes) continue;
    std::multiset<double>& sizes = allowed[{copy.at("from"), copy.at("to")}];
    if (const auto match = sizes.lower_bound(bytes); match != sizes.end()) {
      sizes.erase(match);
      continue;
    }
    const auto brief = [&](const char* end) {
      return DeviceName::request(Symbol(copy.at(end).get<std::string>())).brief();
    };
    found.push_back({true, fmt::format("New or larger copy: '{}', {}, from {} to {}.",
                                       copy.at("tensor").get<std::string>(),
                                       bytes == HUGE_VAL ? "of unknown size" : bytes_text(bytes),
                                       brief("from"), brief("to"))});
  }
}

void compare_costs(const json& old, const json& now, double tolerance, Differences& found) {
  const auto compare = [&](const std::string& what, double before, double after,
                           std::string (*text)(double)) {
    if (after > before * (1 + tolerance) || before > after * (1 + tolerance))
      found.push_back({after > before,
                       fmt::format("The modelled {} {} from {} to {}.", what,
                                   after > before ? "grew" : "fell", text(before), text(after))});
  };
  if (!now.at("unknowns").empty() && old.value("unknowns", json::array()).empty())
    return found.push_back({true, "The step's time and memory were known, and now are not."});
  const auto time_of = [](const json& step) {
    return step.value("partial_time_us", step.at("time_us"));
  };
  compare("time", time_of(old), time_of(now), time_text);
  for (const auto& [device, bytes] : now.at("peak_bytes").items()) {
    const double before = old.at("peak_bytes").value(device, 0.0);
    if (std::abs(bytes.get<double>() - before) >= kLargeCopyBytes)
      compare("memory of " + DeviceName::request(Symbol(device)).brief(), before, bytes,
              bytes_text);
  }
}

void check_same_target(const json& old, const json& now) {
  if (old.at("format") != 1) reject("it is of a later format");
  if (old.at("target").at("devices") != now.at("target").at("devices"))
    reject("it is for other devices");
  const std::string step = now.at("model").at("step");
  if (const std::string before = old.at("model").value("step", step); before != step)
    reject("it is for {}, and this is {}", before, step);
  const auto machine = [](const json& answer) {
    return answer.contains("step")
               ? "--machine " + answer.at("step").at("profile").get<std::string>()
               : "no --machine";
  };
  if (old.at("placed") == true && now.at("placed") == true && machine(old) != machine(now))
    reject("it was made with {}, and this run has {}", machine(old), machine(now));
}

}  // namespace

Differences compare_with(const Report& report, const std::string& baseline, double tolerance) try {
  const json old = json::parse(read_text_file(baseline, std::int64_t{4} << 30));
  const json now = json::parse(render_json(report));
  check_same_target(old, now);
  Differences found;
  if (old.contains("findings")) {
    compare_findings(old, now, found);
  } else {
    found.push_back(
        {false, "The baseline has no findings to compare. Save it again to guard those too."});
    for (const Finding* error : report.with(Severity::error))
      found.push_back({true, "Error: " + error->title});
  }
  const json before = old.at("model").value("batch", json());
  if (const json& batch = now.at("model").at("batch");
      before.is_number() && batch.is_number() && before != batch)
    found.push_back(
        {false, fmt::format("The batch was {}, and is now {}.", before.dump(), batch.dump())});
  compare_copies(old, now, tolerance, found);
  if (old.contains("step") && now.contains("step"))
    compare_costs(old.at("step"), now.at("step"), tolerance, found);
  std::stable_partition(found.begin(), found.end(),
                        [](const Difference& each) { return each.is_worse; });
  return found;
} catch (const json::exception&) {
  reject("cannot use the baseline '{}': it is not what explain --json prints", baseline);
} catch (const Error& error) {
  throw Error(error.code(), "cannot use the baseline '{}': {}", baseline, error.what());
}

}  // namespace placelab
