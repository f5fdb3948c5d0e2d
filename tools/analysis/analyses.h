// Internal. Each analysis adds what it finds to a report.
#pragma once

#include "tools/analysis/report.h"

namespace placelab {

/// With the problems that stop the model from being placed, or from running.
Report open_report(Report::Command command, std::shared_ptr<const PlacedModel> model);

// These are for a model that is placed.

/// What XLA cannot compile, and kernels that refuse their attributes. open_report() calls both.
void find_xla_failures(Report& report);
void find_refusals(Report& report);
/// Recurrent layers that are on a GPU, and do not use cuDNN.
void find_slow_rnns(Report& report);
/// What is on the CPU and why, requests that are not honoured, work in host memory, and folding.
void find_placement_notes(Report& report);
void find_bodies(Report& report);
/// The time, the memory and what takes them, and what was assumed.
void break_down(Report& report, const PricedStep& price, const Card& card);

/// Work on the CPU, in host memory and in Python, and copies between GPUs. After any break_down().
void find_host_work(Report& report);

/// float64, and an optimizer that rewrites a table. With `price`, also mixed precision and a step
/// that is too small. `price` is null unless the step's is known.
void find_waste(Report& report, const PricedStep* price, const Card* card);
/// A step that does not fit, and the largest batch that would. After break_down().
void find_overflow(Report& report, const ModelFile& file, const Card& card);

// These also take one that is not.

/// What is doubtful about the file, the step or the report's edits.
void find_warnings(Report& report, const ModelFile& file);
/// What the live model says, with the nodes and costs of its layers. After any find_host_work().
void add_live_findings(Report& report, const ModelFile& file, const Card* card = nullptr);
/// Says if the catalog stands in for another version, and where an upgrade would mend a finding.
/// conclude() calls it.
void add_version_advice(Report& report);
/// Lists the report's edits, which were made to `before`.
void list_changes(Report& report, const PlacedModel& before);
/// Throws NotFound.
void trace_node(Report& report, const std::string& name);
/// The last: it gives each finding its layers and its line, ranks them, and words the verdict.
void conclude(Report& report, const ModelFile& file);

}  // namespace placelab
