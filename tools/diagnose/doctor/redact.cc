#include "tools/diagnose/doctor/redact.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/graph/error.h"
#include "tools/diagnose/diagnose.h"
#include "tools/diagnose/phrase.h"

namespace placelab {
namespace {

void replace(std::string& text, const std::string& pattern, const std::string& mask) {
  const RE2 regex(pattern, byte_options());
  // Twice, since one separator may stand between two names.
  for (int pass = 0; pass < 2; ++pass) RE2::GlobalReplace(&text, regex, R"(\1)" + mask + R"(\2)");
}

}  // namespace

Redactor::Redactor(const std::vector<std::string>& variables) {
  static const RE2 kSecret(
      "(?i)token|secret|passw|credential|key|auth|cookie|session|_proxy|_url|_uri|_dsn",
      byte_options());
  constexpr size_t kShortestSecret = 6;
  struct Variable {
    std::string name;
    std::string value;
    std::string expansion;
  };
  std::vector<Variable> all;
  const auto add = [&](std::string_view entry, bool is_in_shell) {
    const std::string name(entry.substr(0, entry.find('=')));
    all.push_back({name, std::string(entry.substr(std::min(name.size() + 1, entry.size()))),
                   is_in_shell && RE2::FullMatch(name, R"(\w+)") ? "${" + name + "}" : ""});
  };
  for (char* const* own = environ; *own != nullptr; ++own) add(*own, true);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  all.push_back({"HOSTNAME", host.data(), "$(uname -n)"});
  if (const passwd* account =
          getpwuid(geteuid())) {  // NOLINT(concurrency-mt-unsafe): it is copied at once.
    all.push_back({"USER", account->pw_name, "$(id -un)"});
    all.push_back({"HOME", account->pw_dir, ""});
  }
  for (const std::string& entry : variables) add(entry, false);
  // The longest first, since one may hold another.
  std::ranges::stable_sort(all, std::greater(), [](const auto& each) { return each.value.size(); });
  std::map<std::string, std::pair<std::string, std::string>, std::greater<>> names;
  for (auto& [name, value, expansion] : all) {
    while (name == "HOME" && value.ends_with('/')) value.pop_back();
    if (value.empty()) continue;
    if (name == "HOME") {
      rewrites_.push_back({fmt::format(R"((^|[^\w./-]){}\b())", RE2::QuoteMeta(value)), "~"});
    } else if (name == "USER" || name == "LOGNAME" || name == "USERNAME" || name == "SUDO_USER") {
      names.try_emplace(value, "USER", expansion);
    } else if (name == "HOSTNAME") {
      names.try_emplace(value, "HOST", expansion);
      names.try_emplace(value.substr(0, value.find('.')), "HOST", "$(uname -n | cut -d. -f1)");
    } else if (value.size() >= kShortestSecret && RE2::PartialMatch(name, kSecret)) {
      rewrites_.push_back({fmt::format("(){}()", RE2::QuoteMeta(value)), "SECRET", expansion});
    }
  }
  // Accounts of clouds and containers have such names. They are no one's, and are words of ours.
  static const std::set<std::string> kCommon = {"",           "nvidia", "cuda", "gpu",
                                                "tensorflow", "python", "lib"};
  for (const auto& [name, masks] : names) {
    if (!kCommon.contains(lower(name)))
      rewrites_.push_back({fmt::format("(^|[^A-Za-z0-9]){}($|[^A-Za-z0-9])", RE2::QuoteMeta(name)),
                           masks.first, masks.second});
  }
  rewrites_.push_back({R"((/home/|/Users/)[^/\s'"\x01\x02]+($|[/\s'"]))", "USER"});
  rewrites_.push_back({R"((://)[^/\s@]+(@))", "SECRET"});
}

std::string Redactor::operator()(std::string text) const {
  for (const Rewrite& rewrite : rewrites_) replace(text, rewrite.pattern, rewrite.mask);
  return text;
}

// Until the word is quoted, each expansion is a run of \x02 between two \x01: no pattern fits that.
std::string Redactor::for_shell(std::string path) const {
  if (path.find_first_of("\1\2") != std::string::npos) return shell_word((*this)(path));
  for (size_t i = 0; i < rewrites_.size(); ++i) {
    const auto& [pattern, mask, expansion] = rewrites_[i];
    replace(path, pattern, expansion.empty() ? mask : '\1' + std::string(i + 1, '\2') + '\1');
  }
  std::string word;
  for (const std::string_view piece : split(path, '\1'))
    word +=
        piece[0] == '\2' ? '"' + rewrites_[piece.size() - 1].expansion + '"' : shell_word(piece);
  return word;
}

}  // namespace placelab
