// Internal. The parts that reports are made of.
#pragma once

#include "tools/analysis/placed_model.h"
#include "tools/render/render.h"

namespace placelab {

struct PricedStep;
struct Profile;

/// A report that says what was read and assumed; and if the model cannot be placed, why.
Report open_report(std::shared_ptr<const Analysis> analysis);

// Each adds to the report on a model that is placed.

/// Where the step's nodes are, and what is odd about that.
void add_verdict(Report& report);
void add_copies(Report& report);
/// What calls, clusters and datasets have inside them.
void add_bodies(Report& report);
/// The time, the memory and what takes them, and what was assumed.
void add_price(Report& report, const PricedStep& price, const Profile& profile);

/// Shortens the names in all but the opening.
void abbreviate(Report& report);

// These also take one that is not.

void add_warnings(Report& report, const Edits& edits = {});
/// Lists the edits, which were made to `before`: up to `shown` of them as text, and all in the
/// JSON.
void add_changes(Report& report, const Analysis& before, const Edits& edits, size_t shown);
/// One node's chain of causes. Throws NotFound.
void add_trace(Report& report, const std::string& name);

/// "'x:0' from GPU:0 to CPU:0 for 'y', 64.0 MiB".
std::string copy_text(const Analysis& analysis, const Step& copy);

}  // namespace placelab
