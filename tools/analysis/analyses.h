// Internal. Each adds facts to a report on a model that is placed. Rules then judge them.
#pragma once

#include "tools/analysis/report.h"

namespace placelab {

void find_bodies(Report& report);
/// The time, the memory and what takes them, and what was assumed.
void break_down(Report& report, const PricedStep& price, const Card& card);
/// This one also takes a model that is not placed. Throws NotFound.
void trace_node(Report& report, const std::string& name);

}  // namespace placelab
