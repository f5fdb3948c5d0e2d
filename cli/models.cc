// The commands that read a user's model or TensorFlow's catalogs.
#include <CLI/CLI.hpp>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "core/explain/commands.h"
#include "core/graph/files.h"

namespace placelab::cli {
namespace {

struct Arguments {
  bool json = false;
  std::string model;
  std::vector<std::string> tags;
  ModelOptions options;
  std::string node;
  std::string html;
  std::string output;
  bool override = false;
  OpsQuery query;
};

void add_catalog_options(CLI::App& command, std::string& tensorflow, std::string& catalog) {
  command.add_option("--tensorflow", tensorflow, "A built-in TensorFlow; the newest by default")
      ->type_name("VERSION");
  command.add_option("--catalog", catalog, "Another TensorFlow, from scripts/export_catalog.py")
      ->type_name("FILE");
}

CLI::App& add_model_command(CLI::App& app, const char* name, const char* help,
                            Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  ModelOptions& options = arguments.options;
  command
      .add_option("model", arguments.model,
                  "A GraphDef, MetaGraphDef, SavedModel or checkpoint folder")
      ->required();
  command.add_option("--tags", arguments.tags, "Which MetaGraph of a SavedModel")->delimiter(',');
  command.add_option_function<int>(
      "--gpus", [&options](int count) { options.gpus = count; }, "The target's GPUs (1)");
  command.add_option("--cpus", options.cpus, "The target's CPUs (1)");
  command
      .add_option("--device", options.devices,
                  "Further devices, such as /job:ps/task:0/device:CPU:0")
      ->type_name("NAME");
  command.add_flag("--soft", options.soft, "Allow soft placement at the top level");
  add_catalog_options(command, options.tensorflow, options.catalog);
  command
      .add_option("--signature", options.signature,
                  "The step to look at; the serving one by default")
      ->type_name("NAME");
  command.add_option("--fetch", options.fetches, "Or the nodes that the step runs")
      ->type_name("NODE");
  command.add_option_function<std::int64_t>(
      "--batch", [&options](std::int64_t size) { options.batch = size; },
      "The inputs' first dimension, where it is open");
  command.add_option("--input", options.inputs, "An input's shape, such as x=8,224,224,3")
      ->type_name("NAME=SHAPE");
  command
      .add_option("--machine", options.machine,
                  "Price the step on t4, l4, v100, a100, h100 or a profile")
      ->type_name("NAME|FILE");
  command.add_option("--host", options.host, "A profile from calibrate, to take the CPU from")
      ->type_name("FILE");
  command.add_option("--loop-trips", options.loop_trips, "How often a loop is taken to run (10)");
  command.add_option("--html", arguments.html, "Also write a page that can be searched")
      ->type_name("FILE");
  command.add_flag("--json", arguments.json, "Print JSON");
  return command;
}

// Everything that could refuse an output does so before any work, and before anything is written.
ModelFile open_model(const Arguments& arguments, bool writes) {
  namespace fs = std::filesystem;
  ModelFile file = ModelFile::open(arguments.model, arguments.tags);
  if (writes) file.check_output(arguments.output);
  for (const std::string& other :
       {file.path(), arguments.options.catalog, arguments.options.machine, arguments.options.host,
        arguments.output}) {
    if (!arguments.html.empty() && !other.empty() &&
        fs::weakly_canonical(fs::absolute(other)) ==
            fs::weakly_canonical(fs::absolute(arguments.html))) {
      reject("the page would overwrite '{}'", other);
    }
  }
  return file;
}

// A line for each tenth of a search, but none in its first half second and few after that.
class Progress {
 public:
  void operator()(double share) {
    const auto now = std::chrono::steady_clock::now();
    if (share < shown_ + 0.1 || now - last_ < std::chrono::milliseconds(500)) return;
    last_ = now;
    fmt::print(stderr, "Searching: {:.0f}%\n", 100 * (shown_ = share));
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  double shown_ = -1;
};

int show(const Report& report, const Arguments& arguments) {
  if (!arguments.html.empty()) write_file(arguments.html, report.html());
  fmt::print("{}", arguments.json ? report.json() : report.text());
  return report.placed ? 0 : kNotPlaced;
}

int write_and_show(ModelFile& file, Proposal proposal, const Arguments& arguments) {
  const bool writes = proposal.report.placed && !arguments.output.empty();
  if (writes) {
    file.save(arguments.output, proposal.edits);
    proposal.report.add({"", {"Wrote " + arguments.output}});
  }
  proposal.report.details.emplace_back(
      [&](Json& out) { out["output"] = writes ? Json(arguments.output) : Json(); });
  return show(proposal.report, arguments);
}

}  // namespace

void add_model_commands(CLI::App& app, int& status) {
  const auto shared = std::make_shared<Arguments>();
  Arguments& arguments = *shared;

  CLI::App& listing =
      *app.add_subcommand("ops", "Show which devices have kernels for which ops and types");
  OpsQuery& query = arguments.query;
  listing.add_option("op", query.op,
                     "An op, a Python function, or a pattern with *; all by default");
  listing.add_option("--dtype", query.dtype, "Only kernels for this type")->type_name("T");
  listing.add_option("--on", query.on, "Only ops with a kernel on this type of device")
      ->type_name("GPU");
  listing.add_option("--not-on", query.not_on, "Only ops without one")->type_name("GPU");
  add_catalog_options(listing, query.tensorflow, query.catalog);
  listing.add_flag("--json", arguments.json, "Print JSON");
  listing.callback([shared] { show(ops(shared->query), *shared); });

  CLI::App& explaining =
      add_model_command(app, "explain", "Say where each op of a model lands, and why", arguments);
  explaining.add_option("--node", arguments.node, "Trace one node's chain of causes")
      ->type_name("NAME");
  explaining.callback([shared, &status] {
    status = show(explain(open_model(*shared, false), shared->options, shared->node), *shared);
  });

  CLI::App& fixing =
      add_model_command(app, "fix", "Write a copy of a model that places on the target", arguments);
  fixing.add_option("-o,--output", arguments.output, "The file or folder to write")->required();
  fixing.callback([shared, &status] {
    ModelFile file = open_model(*shared, true);
    status = write_and_show(file, fix(file, shared->options), *shared);
  });

  CLI::App& optimizing =
      add_model_command(app, "optimize", "Find a faster placement, or one that fits", arguments);
  optimizing.add_flag("--override", arguments.override,
                      "Also move nodes off the devices that they ask for");
  optimizing.add_option("-o,--output", arguments.output,
                        "Write a copy that TensorFlow places that way");
  optimizing.callback([shared, &status] {
    ModelFile file = open_model(*shared, !shared->output.empty());
    status = write_and_show(file, optimize(file, shared->options, shared->override, Progress()),
                            *shared);
  });
}

}  // namespace placelab::cli
