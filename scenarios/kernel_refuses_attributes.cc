#include "scenarios/harness/recorded.h"

namespace placelab::scenarios {

SCENARIO(kernel_refuses_attributes, which_ops,
         "MaxPool over channels, with windows that overlap or do not. placelab's verdict is held "
         "against a recorded run of TensorFlow.") {
  const Recorded faulty = explain_recorded(s, "pool_over_channels");
  s.check(explain_recorded(s, "pool_over_channels_mended").ran, "the mended graph ran");
  const Finding& finding = *faulty.report.with("kernel_refuses").at(0);
  for (const std::string& text : {finding.title, faulty.outcome})
    s.check(text.find("stride") != std::string::npos, "both name the cause: " + text);
  s.judge({"An op that is placed on a device can run there.", Verdict::is_false,
           verdict(faulty.ran), faulty.outcome});
  s.answer("The placer does not look at most attributes. " + finding.title);
}

}  // namespace placelab::scenarios
