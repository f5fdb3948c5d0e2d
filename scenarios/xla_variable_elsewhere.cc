#include "scenarios/harness/recorded.h"

namespace placelab::scenarios {

SCENARIO(xla_variable_elsewhere, why_elsewhere,
         "A compiled function uses a variable of its own device, or of another. placelab's verdict "
         "is held against a recorded run of TensorFlow.") {
  const Recorded faulty = explain_recorded(s, "scale_by_variable");
  s.check(explain_recorded(s, "scale_by_variable_mended").ran, "the mended graph ran");
  const Finding& finding = *faulty.report.with("xla_variable_elsewhere").at(0);
  for (const std::string& text : {finding.title, faulty.outcome})
    s.check(text.find("CPU:1") != std::string::npos, "both name the cause: " + text);
  s.judge({"TensorFlow copies whatever a function needs from another device.", Verdict::is_false,
           verdict(faulty.ran), faulty.outcome});
  s.answer("A compiled function has one device, for its variables too. " + finding.title);
}

}  // namespace placelab::scenarios
