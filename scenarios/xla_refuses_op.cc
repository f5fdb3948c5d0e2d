#include "scenarios/harness/recorded.h"

namespace placelab::scenarios {

SCENARIO(xla_refuses_op, which_ops,
         "MaxPoolWithArgmax, with and without jit_compile. placelab's verdict is held against a "
         "recorded run of TensorFlow.") {
  const Recorded faulty = explain_recorded(s, "pool_with_argmax");
  s.check(explain_recorded(s, "pool_with_argmax_mended").ran, "the mended graph ran");
  const Finding& finding = *faulty.report.with("xla_no_kernel").at(0);
  for (const std::string& text : {finding.title, faulty.outcome})
    s.check(text.find("MaxPoolWithArgmax") != std::string::npos, "both name the cause: " + text);
  s.judge({"An op that has a kernel for a device also runs there under XLA.", Verdict::is_false,
           verdict(faulty.ran), faulty.outcome});
  s.answer("XLA has kernels of its own, for fewer ops. " + finding.title);
}

}  // namespace placelab::scenarios
