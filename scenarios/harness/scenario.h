// A scenario reproduces one documented case, checks what happens, and judges the claim by what it
// saw. Its file, its ctest and its part of the report share a name.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "placelab.h"

namespace placelab::scenarios {

enum class Question : std::uint8_t {
  why_not_on_gpu,
  which_ops,
  why_elsewhere,
  which_device,
  can_it_change
};

enum class Verdict : std::uint8_t { holds, is_false, holds_under_cost_policy };

inline Verdict verdict(bool holds, bool holds_under_cost_policy = false) {
  return holds                     ? Verdict::holds
         : holds_under_cost_policy ? Verdict::holds_under_cost_policy
                                   : Verdict::is_false;
}

struct Claim {
  std::string text;
  Verdict expected;
  Verdict observed;
  std::string finding;
};

/// Thrown when there are too few cards.
struct Skip {
  std::string why;
};

/// The place in a scenario's source that makes a check.
struct Where {
  Where(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}
  const char* file;
  int line;
};

struct Ran {
  std::vector<Tensor> values;
  Trace trace;

  const Tensor& value() const { return values.at(0); }
  /// How the op of this name ran. Throws if it did not.
  const NodePlacement& op(std::string_view name) const;
  /// The devices on which ops of this type ran, in order, as "GPU:0".
  std::vector<std::string> devices_of(std::string_view op) const;
  int launches() const;
};

/// Runs ops, and fetches their results.
using EagerStep = std::function<std::vector<Tensor>()>;

/// What a scenario's body works with. A failed check is noted, and the body goes on.
class Scenario {
 public:
  struct Picture {
    std::string title;
    Trace trace;
  };

  /// With an `export_prefix`, each graph is written to a file that starts with that.
  Scenario(bool on_cuda, std::string export_prefix)
      : on_cuda_(on_cuda), export_prefix_(std::move(export_prefix)) {}

  /// One CPU, and this many GPUs of the driver under test.
  Devices devices(int gpus, DeviceOptions options = {}) const;

  bool on_cuda() const { return on_cuda_; }

  /// How try_faults() gets at the devices, and at each step that run() runs. Any may be unset.
  struct Hooks {
    std::function<Devices(int cpus, int gpus)> devices;
    std::function<void(const Outputs&, const Feeds&)> after_session_step;
    std::function<void(const EagerStep&)> before_eager_step;
  } hooks;

  /// Offers a graph for comparison with TensorFlow's placer. run() does so by itself.
  void export_graph(const Graph& graph);
  /// Shows a trace in the report, unless the title is empty.
  void draw(std::string title, const Trace& trace);
  /// Each runs a step. With a title, it is also drawn in the report.
  Ran run(std::string title, Session& session, const Outputs& fetches, const Feeds& feeds = {});
  Ran run(std::string title, Eager& eager, const std::function<EagerTensor()>& body);
  Ran run(std::string title, Strategy& strategy, const std::function<PerReplica()>& body);

  void check(bool holds, std::string_view what, Where where = {});
  void expect_values(const Tensor& tensor, const std::vector<double>& expected,
                     double tolerance = 0, Where where = {});
  void expect_placed(const NodePlacement& node, std::string_view device,
                     std::string_view reason_code, Where where = {});
  /// Each is written as "x:0 CPU:0>GPU:0 12", with its bytes last.
  void expect_copies(const Ran& ran, const std::vector<std::string>& expected, Where where = {});
  /// Returns the message, which must have every fragment.
  std::string expect_error(ErrorCode code, const std::vector<std::string_view>& fragments,
                           const std::function<void()>& body, Where where = {});

  /// Fails unless the observed verdict is the expected one.
  void judge(Claim claim, Where where = {});
  /// This scenario's sentence in answer to its question, for the top of the report.
  void answer(std::string sentence) { answer_ = std::move(sentence); }

  const std::vector<std::string>& failures() const { return failures_; }
  const std::vector<Claim>& claims() const { return claims_; }
  const std::vector<Picture>& pictures() const { return pictures_; }
  const std::string& answer() const { return answer_; }

 private:
  template <class Context>
  Ran run_eagerly(std::string title, Context& context, const EagerStep& step);

  bool on_cuda_;
  std::string export_prefix_;
  std::set<std::string> exported_;
  std::vector<std::string> failures_;
  std::vector<Claim> claims_;
  std::vector<Picture> pictures_;
  std::string answer_;
};

std::string_view to_string(Verdict verdict);
/// "GPU:0" for a full name.
std::string brief(const std::string& device);

struct Registration {
  Registration(const char* name, Question question, const char* description,
               void (*body)(Scenario&));

  const char* name;
  Question question;
  const char* description;
  void (*body)(Scenario&);
};
std::vector<const Registration*>& registry();

}  // namespace placelab::scenarios

#define SCENARIO(name, question, description)                                           \
  static void name##_body(Scenario& s);                                                 \
  static const Registration name##_registration(#name, Question::question, description, \
                                                name##_body);                           \
  static void name##_body(Scenario& s)
