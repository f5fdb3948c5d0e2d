#pragma once

#include "scenarios/harness/result_file.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

/// A trace as the report draws it: each op and each copy once, with how often it ran.
Json to_json(const Scenario::Picture& picture);

}  // namespace placelab::scenarios
