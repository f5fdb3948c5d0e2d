// Internal. What a file's step has, and a session's has not.
#pragma once

#include "core/cost/task_groups.h"

namespace placelab {

/// For Assumptions::amend. A tensor list keeps its items alive, the variables that the step does
/// not use are in memory too, and the nodes that one `device` field governs are a group.
void amend_for_file(StepTasks& step, TaskGroups& groups);

}  // namespace placelab
