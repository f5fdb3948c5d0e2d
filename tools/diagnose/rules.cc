#include "tools/diagnose/rules.h"

#include <nlohmann/json.hpp>

#include "builtin_rules.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

class RuleReader {
 public:
  explicit RuleReader(Rules& rules) : rules_(rules) {
    for (const auto& [name, phrases] : file_.at("context").items())
      rules.contexts[name] = phrases_of(phrases);
    std::vector<Texts> details;
    for (const Json& kind : file_.at("kinds")) {
      for (const Json& own : kind.at("signs")) {
        Json sign = kind;
        sign.update(own);
        rules.signs.push_back(to_sign(sign));
        details.push_back(sign.value("details", Texts()));
      }
    }
    for (const Json& entry : file_.at("harmless"))
      rules.harmless.push_back(
          {to_condition(entry), phrases_of(entry.at("text")), entry.at("why")});
    for (const Phrase& phrase : rules.phrases) rules.all.Add(phrase.pattern(), nullptr);
    if (!rules.all.Compile()) throw Error(ErrorCode::internal, "the rules are too large");
    for (size_t i = 0; i < details.size(); ++i) rules.signs[i].details = phrases_of(details[i]);
  }

 private:
  using Json = nlohmann::json;
  using Texts = std::vector<std::string>;

  std::vector<int> phrases_of(const Texts& texts) {
    std::vector<int> found;
    for (const std::string& text : texts) {
      if (text.starts_with('@')) {
        const std::vector<int>& shared = rules_.contexts.at(text.substr(1));
        found.insert(found.end(), shared.begin(), shared.end());
        continue;
      }
      const auto [entry, added] = ids_.try_emplace(text, rules_.phrases.size());
      if (added) rules_.phrases.emplace_back(text, values_);
      found.push_back(entry->second);
    }
    return found;
  }

  // A misspelt name would otherwise switch its sign off without a word.
  Rules::Condition to_condition(const Json& entry) const {
    const auto names = [&](const char* field) {
      Texts listed = entry.value(field, Texts());
      for (const std::string& name : listed) {
        const auto is_it = [&](const Json& kind) { return kind.at("code") == name; };
        if (!rules_.contexts.contains(name) && std::ranges::none_of(file_.at("kinds"), is_it))
          throw Error(ErrorCode::internal, "the rules have no '{}'", name);
      }
      return listed;
    };
    return {names("with"), names("without")};
  }

  Rules::Advice to_advice(const Json& entry) const {
    return {to_condition(entry), entry.value("fix", ""), entry.value("commands", Texts())};
  }

  Rules::Sign to_sign(const Json& entry) {
    using enum Rules::Rank;
    static const std::map<std::string, Rules::Rank> kRanks = {
        {"root", root},         {"error", error}, {"lesser", lesser}, {"lost", lost},
        {"left_out", left_out}, {"want", want},   {"weak", weak},     {"open", open}};
    const Json& title = entry.at("title");
    Rules::Sign sign{to_advice(entry),
                     entry.at("code"),
                     kRanks.at(entry.at("rank")),
                     phrases_of(entry.at("text")),
                     entry.value("unless_other_signs", false),
                     title.is_string() ? Texts{title.get<std::string>()} : title.get<Texts>(),
                     entry.value("decide", "")};
    for (const Json& variant : entry.value("variants", Json::array()))
      sign.variants.push_back(to_advice(variant));
    sign.lists = entry.value("lists", "");
    sign.joins = entry.value("joins", Texts());
    return sign;
  }

  Rules& rules_;
  const Json file_ = Json::parse(std::string_view(kBuiltinRules[0][1]));
  const Values values_ = file_.at("values");
  std::map<std::string, int> ids_;
};

}  // namespace

const Rules& builtin_rules() {
  static const auto rules = [] {
    auto read = std::make_unique<Rules>();
    const RuleReader reader(*read);
    return read;
  }();
  return *rules;
}

}  // namespace placelab
