#include "scenarios/harness/scenario.h"

#include <cmath>

#include "tools/files/write.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/model_file.h"

namespace placelab::scenarios {

std::string_view to_string(Verdict verdict) {
  return verdict == Verdict::holds      ? "holds"
         : verdict == Verdict::is_false ? "false"
                                        : "holds under the cost policy";
}

std::string brief(const std::string& device) { return DeviceName::parse_scope(device).brief(); }

Registration::Registration(const char* name, Question question, const char* description,
                           void (*body)(Scenario&))
    : name(name), question(question), description(description), body(body) {
  registry().push_back(this);
}

std::vector<const Registration*>& registry() {
  static std::vector<const Registration*> all;
  return all;
}

const NodePlacement& Ran::op(std::string_view name) const {
  for (const Trace::Op& op : trace.ops) {
    if (op.node.name == name) return op.node;
  }
  throw Error(ErrorCode::not_found, "'{}' did not run", name);
}

std::vector<std::string> Ran::devices_of(std::string_view op) const {
  std::vector<std::string> devices;
  for (const Trace::Op& ran : trace.ops) {
    if (ran.node.op == op) devices.push_back(brief(ran.node.device));
  }
  return devices;
}

int Ran::launches() const {
  int count = 0;
  for (const Trace::Op& op : trace.ops) count += op.launches;
  return count;
}

Devices Scenario::devices(int gpus, DeviceOptions options) const {
  if (hooks.devices) return hooks.devices(options.cpus, gpus);
  options.cuda_gpus = on_cuda_ ? gpus : 0;
  options.virtual_gpus = on_cuda_ ? 0 : gpus;
  try {
    return local_devices(options);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unavailable) throw Skip{error.what()};
    throw;
  }
}

void Scenario::export_graph(const Graph& graph) {
  if (export_prefix_.empty()) return;
  const auto [bytes, added] = exported_.insert(to_graph_def(graph, *builtin_catalog()));
  if (added) write_file(fmt::format("{}.{}.pb", export_prefix_, exported_.size()), *bytes);
}

void Scenario::draw(std::string title, const Trace& trace) {
  if (!title.empty()) pictures_.push_back({std::move(title), trace});
}

Ran Scenario::run(std::string title, Session& session, const Outputs& fetches, const Feeds& feeds) {
  export_graph(*fetches.at(0).graph());
  Ran ran;
  ran.values = session.run(fetches, feeds, {.trace = &ran.trace});
  const std::vector<Copy> planned = session.copies(fetches, feeds);
  for (const Trace::Transfer& transfer : ran.trace.transfers) {
    const Copy& made = transfer.copy;
    check(std::any_of(planned.begin(), planned.end(),
                      [&](Copy copy) {
                        copy.bytes = copy.bytes ? copy.bytes : made.bytes;
                        return copy == made;
                      }),
          fmt::format("the copy of {} was planned", made.tensor));
  }
  draw(std::move(title), ran.trace);
  if (hooks.after_session_step) hooks.after_session_step(fetches, feeds);
  return ran;
}

template <class Context>
Ran Scenario::run_eagerly(std::string title, Context& context, const EagerStep& step) {
  if (hooks.before_eager_step) hooks.before_eager_step(step);
  Ran ran;
  ran.trace = context.trace([&] { ran.values = step(); });
  draw(std::move(title), ran.trace);
  return ran;
}

Ran Scenario::run(std::string title, Eager& eager, const std::function<EagerTensor()>& body) {
  return run_eagerly(std::move(title), eager, [&] { return std::vector{eager.fetch(body())}; });
}

Ran Scenario::run(std::string title, Strategy& strategy, const std::function<PerReplica()>& body) {
  return run_eagerly(std::move(title), strategy, [&] {
    std::vector<Tensor> values;
    for (const EagerTensor& result : body()) values.push_back(strategy.fetch(result));
    return values;
  });
}

void Scenario::check(bool holds, std::string_view what, Where where) {
  const std::string_view path = where.file;
  if (!holds)
    failures_.push_back(
        fmt::format("{}:{}: expected that {}", path.substr(path.rfind('/') + 1), where.line, what));
}

void Scenario::expect_values(const Tensor& tensor, const std::vector<double>& expected,
                             double tolerance, Where where) {
  const std::vector<double> found = tensor.to_doubles();
  if (found.size() != expected.size()) {
    return check(false, fmt::format("{} has {} values", tensor.type(), expected.size()), where);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= tolerance) continue;
    return check(false, fmt::format("value {} is {}, not {}", i, expected[i], found[i]), where);
  }
}

void Scenario::expect_placed(const NodePlacement& node, std::string_view device,
                             std::string_view reason_code, Where where) {
  check(node.is_on(device) && node.reason_code == reason_code,
        fmt::format("'{}' is on {} ({}), not {} ({})", node.name, device, reason_code,
                    brief(node.device), node.reason_code),
        where);
}

void Scenario::expect_copies(const Ran& ran, const std::vector<std::string>& expected,
                             Where where) {
  std::vector<std::string> found;
  for (const Trace::Transfer& transfer : ran.trace.transfers) {
    const Copy& copy = transfer.copy;
    found.push_back(fmt::format("{} {}>{} {}", copy.tensor, brief(copy.from), brief(copy.to),
                                copy.bytes.value_or(-1)));
  }
  check(found == expected,
        fmt::format("the copies are [{}], not [{}]", join(expected), join(found)), where);
}

std::string Scenario::expect_error(ErrorCode code, const std::vector<std::string_view>& fragments,
                                   const std::function<void()>& body, Where where) {
  try {
    body();
  } catch (const Error& error) {
    std::string message = error.what();
    check(error.code() == code,
          fmt::format("the code is {}, not {}: {}", code, error.code(), message), where);
    for (const std::string_view fragment : fragments) {
      check(message.find(fragment) != std::string::npos,
            fmt::format("\"{}\" is in \"{}\"", fragment, message), where);
    }
    return message;
  }
  check(false, fmt::format("{} is thrown", code), where);
  return "";
}

void Scenario::judge(Claim claim, Where where) {
  check(claim.observed == claim.expected,
        fmt::format("the verdict on \"{}\" is '{}', not '{}'", claim.text, claim.expected,
                    claim.observed),
        where);
  claims_.push_back(std::move(claim));
}

}  // namespace placelab::scenarios
