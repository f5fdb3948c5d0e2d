// Internal.
#pragma once

#include "tools/rules/rule.h"

namespace placelab::rules {

/// For a model that may have lost its XLA: puts the step's time with and without it in the verdict.
inline void add_times_with_xla(const Subject& subject, Finding& finding) {
  const Subject::WithXla* compiled = subject.card == nullptr ? nullptr : subject.with_xla();
  if (compiled == nullptr || !compiled->price) return;
  const Breakdown& own = *subject.report.price;
  if (own.runs_out && compiled->price->runs_out) return;
  const auto outcome = [](const Certainty& step, double time_us) {
    return step.runs_out ? std::string("does not fit") : "takes " + time_text(time_us);
  };
  finding.gist = fmt::format(
      "XLA is off, as in any model that was compiled with no GPU: the step {}, and {} with XLA",
      outcome(own, own.time_us), outcome(*compiled->price, compiled->price->time_us));
  finding.is_always_news = true;
}

}  // namespace placelab::rules
