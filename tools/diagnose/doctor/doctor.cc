#include "tools/diagnose/doctor/doctor.h"

#include <csignal>
#include <cstring>
#include <filesystem>

#include "builtin_probe.h"
#include "tools/analysis/wording.h"
#include "tools/diagnose/diagnose.h"
#include "tools/diagnose/doctor/child.h"
#include "tools/diagnose/doctor/installation.h"
#include "tools/diagnose/doctor/redact.h"

namespace placelab {
namespace {

class Examination {
 public:
  explicit Examination(const DoctorOptions& options)
      : options_(options), redact_(options.variables) {}

  Diagnosis run() {
    find_python();
    if (seen_.value("system", "") == "Linux") {
      if (const ChildRun driver = stage("driver"); !driver.succeeded())
        seen_["driver_failure"] = ending(driver);
      if (const ChildRun libraries = stage("libraries"); !libraries.succeeded())
        seen_["libraries_failure"] = "loading them " + ending(libraries);
    }
    std::optional<ChildRun> trial;
    if (seen_.contains("package")) trial = stage("trial");
    result_ = check_installation(seen_);
    if (trial) weigh_trial(*trial);
    conclude();
    return std::move(result_);
  }

 private:
  // Only values are redacted. A path and its folder also get the word that a command needs.
  void redact_all(nlohmann::json& value) {
    if (value.is_string()) {
      const std::filesystem::path path = value.get<std::string>();
      for (const std::string each : {path, path.parent_path()}) {
        if (each.starts_with('/')) seen_["shell_words"][redact_(each)] = redact_.for_shell(each);
      }
      value = redact_(value);
    }
    if (!value.is_structured()) return;
    for (nlohmann::json& part : value) redact_all(part);
  }

  // Adds what the stage reports to seen_, and leaves the rest of its output.
  ChildRun stage(const char* name) {
    ChildRun child = run_child({python_, "-B", "-c", kBuiltinProbe[0][1], name}, options_.variables,
                               options_.timeout_s);
    std::string rest;
    for (std::string_view line : split(child.output, '\n')) {
      if (!consume(line, "placelab-probe ")) {
        rest.append(line) += '\n';
      } else if (auto facts = nlohmann::json::parse(line, nullptr, false); facts.is_object()) {
        redact_all(facts);
        seen_.update(facts);
      }
    }
    child.output = redact_(std::move(rest));
    return child;
  }

  void find_python() {
    std::error_code unreadable;
    python_ = options_.python.empty() ? "python" : options_.python;
    if (!options_.python.empty() && std::filesystem::is_directory(python_, unreadable))
      python_ += "/bin/python";
    ChildRun child;
    try {
      child = stage("facts");
    } catch (const Error& error) {
      if (!options_.python.empty()) throw Error(error.code(), "{}", redact_(error.what()));
    }
    // Without an environment, "python" is often missing, or is Python 2.
    if (options_.python.empty() && !seen_.contains("system")) {
      python_ = "python3";
      child = stage("facts");
    }
    if (!child.succeeded() || !seen_.contains("system"))
      reject("'{}' does not run as Python 3.7 or later would: it {}. {}", redact_(python_),
             ending(child), last_line(child));
  }

  std::string ending(const ChildRun& child) const {
    if (child.timed_out) return fmt::format("did not end within {:g} seconds", options_.timeout_s);
    if (child.signal != 0)
      return fmt::format("crashed ({})", strsignal(child.signal));  // NOLINT(concurrency-mt-unsafe)
    return child.status == 0 ? "ended early" : "failed";
  }

  // Python's last exception, since TensorFlow follows some with advice; or else the last line.
  static std::string last_line(const ChildRun& child) {
    std::string_view found;
    bool is_exception = false;
    for (const std::string_view line : split(child.output, '\n')) {
      const bool raises =
          line.substr(0, line.find(' ')).ends_with("Error:") && !line.ends_with("last):");
      if (raises || !is_exception) found = line;
      is_exception = is_exception || raises;
    }
    return std::string(trimmed(found.substr(0, 300)));
  }

  Finding failure_of(const ChildRun& trial, const std::string& doing,
                     const std::string& what) const {
    Finding finding{.code = doing == "import" ? "import_fails" : "trial_fails",
                    .severity = Severity::error,
                    .title = sentence(fmt::format("{} {}", what, ending(trial)))};
    if (const std::string line = last_line(trial); !line.empty() && !trial.timed_out)
      finding.evidence = {line};
    if (trial.timed_out) {
      finding.fix =
          "A slow disk or a first compilation for a new card can take longer: try a larger "
          "--timeout.";
    } else if (trial.signal == SIGILL) {
      finding.fix =
          "The processor may lack AVX, which PyPI's builds need. If so, build from source.";
    } else if (doing == "import") {
      finding.fix =
          "This shows the whole error. If it names no cause, install TensorFlow in a new virtual "
          "environment.";
      finding.commands = {path_word(seen_, seen_.value("executable", "")) +
                          " -X faulthandler -c 'import tensorflow'"};
    }
    return finding;
  }

  void weigh_trial(const ChildRun& trial) {
    static const std::map<std::string, std::string> kSteps = {
        {"import", "importing TensorFlow"},
        {"devices", "listing the GPUs"},
        {"convolution", "a small convolution"},
        {"xla", "a function compiled with XLA"}};
    const std::string doing = seen_.value("doing", "import");
    const std::string device = seen_.value("gpus", 0) > 0 ? "GPU:0" : "the CPU";
    Diagnosis told = diagnose_text(trial.output);
    result_.harmless = std::move(told.harmless);
    std::vector<Finding>& findings = result_.findings;
    const bool is_new =
        told.names_cause() && std::ranges::count(findings, told.cause, &Finding::code) == 0;
    if (seen_.contains("gpus")) result_.facts["gpus"] = std::to_string(seen_.value("gpus", 0));
    if (!kSteps.contains(doing)) {
      result_.checks.emplace_back(
          "Trial",
          fmt::format("TensorFlow lists {}. A convolution and a compiled function ran on {}",
                      counted(seen_.value("gpus", 0), "GPU"), device));
      works_ = seen_.value("gpus", 0) > 0;
    } else {
      const Finding failure = failure_of(
          trial, doing, kSteps.at(doing) + (seen_.contains("gpus") ? " on " + device : ""));
      result_.checks.emplace_back("Trial", failure.title);
      // A warning that the trial bears out is the cause.
      for (Finding& finding : findings) {
        if (finding.code == told.cause) finding.severity = Severity::error;
      }
      // Nothing else matters until TensorFlow can be imported.
      findings.insert(doing == "import" ? findings.begin() : findings.end(), failure);
    }
    // The log is the last word only where the checks have none, since they know more than it says.
    const auto is_own_error = [](const Finding& each) {
      return each.severity == Severity::error && !each.code.ends_with("_fails");
    };
    if (is_new && !works_ &&
        (doing == "import" ? told.certain : std::ranges::none_of(findings, is_own_error))) {
      std::erase(told.findings[0].commands, "placelab doctor");
      findings.insert(findings.begin(), told.findings[0]);
    }
  }

  void conclude() {
    std::vector<Finding>& findings = result_.findings;
    // What ran outweighs what was foreseen, which may be about another card, or be wrong.
    for (Finding& finding : findings) {
      if (works_ && finding.code != "few_multiprocessors") finding.severity = Severity::warning;
    }
    for (Finding& finding : findings) {
      const std::string commands = join(finding.commands);
      if (commands.find("/USER/") != std::string::npos)
        finding.evidence.emplace_back(
            "In the command, put the home folder's name in place of USER.");
    }
    std::ranges::stable_sort(findings, {}, &Finding::severity);
    const auto faults = std::ranges::count(findings, Severity::error, &Finding::severity);
    if (faults > 0) {
      result_.cause = findings[0].code;
      result_.verdict = findings[0].title;
      if (faults > 1) result_.verdict += fmt::format(" That is the first of {} faults.", faults);
    } else if (works_) {
      result_.cause = Diagnosis::kNone;
      result_.verdict =
          fmt::format("TensorFlow sees {}. A convolution and a compiled function ran on GPU:0.",
                      counted(seen_.value("gpus", 0), "GPU"));
    } else {
      result_.certain = false;
      result_.verdict = "TensorFlow sees no GPU, and none of these checks shows why.";
      result_.decide =
          "TensorFlow may log the reason with TF_CPP_MAX_VLOG_LEVEL=3. Give that log to placelab "
          "diagnose.";
    }
  }

  const DoctorOptions& options_;
  const Redactor redact_;
  std::string python_;
  nlohmann::json seen_ = nlohmann::json::object();
  Diagnosis result_;
  bool works_ = false;  // On a GPU.
};

}  // namespace

Diagnosis doctor(const DoctorOptions& options) { return Examination(options).run(); }

}  // namespace placelab
