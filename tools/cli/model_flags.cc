// The commands that read a user's model or TensorFlow's catalogs.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstring>
#include <deque>
#include <future>

#include "core/base/text.h"
#include "tools/analysis/spellings.h"
#include "tools/cli/commands.h"
#include "tools/cli/model_command.h"
#include "tools/diagnose/diagnose.h"
#include "tools/render/render.h"
#include "tools/tensorflow/catalog_file.h"

namespace placelab::cli {
namespace {

struct Arguments {
  bool json = false;
  bool verbose = false;
  bool train = false;
  std::string fail_on = "error";
  std::string model;
  std::optional<std::vector<std::string>> script_arguments;
  std::string at;
  std::vector<std::string> tags;
  ModelCommand command;
  OpsQuery query;
  std::string text;  // The file that diagnose reads.
};

void add_catalog_options(CLI::App& command, std::string& tensorflow, std::string& catalog) {
  command
      .add_option(
          "--tensorflow", tensorflow,
          "Your TensorFlow, such as 2.19 or 2.14-rocm; by default the imported one, or the newest")
      ->type_name("VERSION");
  command.add_option("--catalog", catalog, "Another TensorFlow, from scripts/export_catalog.py")
      ->type_name("FILE");
}

CLI::App& add_step_command(CLI::App& app, const char* name, const char* help,
                           Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  ModelOptions& options = arguments.command.options;

  command.add_option_function<int>(
      "--gpus", [&options](int count) { options.gpus = count; }, "The target's GPUs (1)");
  command.add_option("--cpus", options.cpus, "The target's CPUs (1)");
  command
      .add_option("--device", options.devices,
                  "Further devices, such as /job:ps/task:0/device:CPU:0")
      ->type_name("NAME");
  command.add_flag("--soft", options.soft, "Allow soft placement at the top level");
  command.add_flag("--strict", options.strict,
                   "Turn soft placement off everywhere, as set_soft_device_placement(False) does");
  command.add_flag("--deterministic", options.deterministic, "As under enable_op_determinism()");
  command
      .add_option_function<bool>(
          "--xla", [&options](bool on) { options.xla = on; },
          "Compile the step with XLA, or none of it, whatever it asks for")
      ->type_name("on|off");
  command.add_flag_callback(
      "--no-grappler", [&options] { options.grappler = false; },
      "Show the graph before TensorFlow optimizes it");
  add_catalog_options(command, options.tensorflow, options.catalog);

  command.add_option_function<std::int64_t>(
      "--batch", [&options](std::int64_t size) { options.batch = size; },
      "The batch size, where the model leaves it open");

  command
      .add_option("--machine", options.machine,
                  "Estimate time and memory on a card, such as t4, a100 or rtx4090, or a profile")
      ->type_name("NAME|FILE");
  command.add_flag_callback(
      "--no-tf32", [&options] { options.tf32 = false; },
      "As under enable_tensor_float_32_execution(False)");
  command.add_option("--host", options.host, "A profile from calibrate, to take the CPU from")
      ->type_name("FILE");
  command.add_option_function<int>(
      "--loop-trips", [&options](int trips) { options.loop_trips = trips; },
      "How often each loop runs; by default its own count if known, or 10");
  command.add_option("--html", arguments.command.html, "Also write a page that can be searched")
      ->type_name("FILE");
  command.add_flag("--json", arguments.json, "Print JSON");
  command.add_flag("-v,--verbose", arguments.verbose, "Also print the detail behind the answer");
  return command;
}

CLI::Option* add_file_options(CLI::App& command, const char* name, Arguments& arguments) {
  ModelOptions& options = arguments.command.options;
  CLI::Option* model = command.add_option(
      name, arguments.model,
      "A SavedModel, .keras or .h5 file, GraphDef, MetaGraphDef or checkpoint folder");
  command.add_flag("--train", arguments.train, "The training step of a Keras file");
  command.add_option("--tags", arguments.tags, "Which MetaGraph of a SavedModel")->delimiter(',');
  command
      .add_option("--signature", options.signature,
                  "The step to look at; the serving one by default")
      ->type_name("NAME");
  command
      .add_option("--fetch", options.fetches,
                  "The nodes that the step runs, in place of a signature")
      ->type_name("NODE");
  command.add_option("--input", options.inputs, "An input's shape, such as x=8,224,224,3")
      ->type_name("NAME=SHAPE");
  return model;
}

void add_explain_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--node", arguments.command.node, "Say why this node is on its device")
      ->type_name("NAME");
  command
      .add_option("--fail-on", arguments.fail_on, "Exit with 1 on a finding this severe (error)")
      ->transform(CLI::IsMember({"error", "warning", "note"}, CLI::ignore_case));
  CLI::Option* baseline =
      command
          .add_option("--baseline", arguments.command.baseline,
                      "Print what has changed since this --json, and exit with 1 if it is worse")
          ->type_name("FILE")
          ->check(CLI::ExistingPath);
  command
      .add_option_function<std::string>(
          "--tolerance",
          [&arguments](const std::string& text) {
            arguments.command.tolerance = typed_tolerance(text);
          },
          "How much time and memory may grow (10%)")
      ->type_name("SHARE")
      ->needs(baseline);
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

int answer(ModelFile& file, const Arguments& arguments) {
  // It is not freed: the process ends next, and for a large graph that takes a tenth of its time.
  static auto* const reports = new std::deque<Report>();
  const Report& report = reports->emplace_back(run_command(file, arguments.command, Progress()));
  TextStyle style = terminal_style();
  style.verbose = arguments.verbose;
  fmt::print("{}", arguments.json ? render_json(report) : render_text(report, style));
  if (std::fflush(stdout) != 0) reject("cannot write the output: {}", std::strerror(errno));
  const auto least =
      std::find(kSeverities.begin(), kSeverities.end(), arguments.fail_on) - kSeverities.begin();
  // They are ranked.
  const bool fails =
      !report.findings.empty() && static_cast<int>(report.findings[0].severity) <= least;
  return fails || !report.passes_baseline() ? kWillFail : 0;
}

int run_on_model(Arguments& arguments, const Python& python,
                 const std::function<int(ModelFile&)>& use) {
  if (python) {
    const auto status = python({arguments.model, arguments.script_arguments, arguments.at,
                                arguments.train, arguments.command, use});
    if (status) return *status;
  }
  if (arguments.script_arguments)
    reject(
        "watch runs a script in your own Python. Install the package there, and run python -m "
        "placelab watch.");
  // The catalog is read meanwhile. If that fails, the command's own try says why.
  [[maybe_unused]] const auto catalog =
      std::async(std::launch::async | std::launch::deferred, builtin_catalog,
                 arguments.command.options.tensorflow);
  static auto* const files = new std::deque<ModelFile>();  // As for the report.
  ModelFile& file = files->emplace_back(ModelFile::open(arguments.model, arguments.tags));
  if (arguments.train)
    reject("--train is for a Keras file. In a graph, choose the step with --signature or --fetch.");
  return use(file);
}

int answer_for_model(Arguments& arguments, const Python& python) {
  return run_on_model(arguments, python, [&](ModelFile& file) { return answer(file, arguments); });
}

int answer_with_cards(Arguments& arguments, const Python& python) {
  return run_on_model(arguments, python, [&](ModelFile& file) {
    const Fit fit = run_fit(file, arguments.command);
    TextStyle style = terminal_style();
    style.verbose = arguments.verbose;
    fmt::print("{}", arguments.json ? render_json(fit) : render_text(fit, style));
    return fit.runs() ? 0 : kWillFail;
  });
}

int answer_with_times(Arguments& arguments, const Python& python) {
  if (arguments.train) reject("run is for inference: the runtime has no gradients");
  return run_on_model(arguments, python, [&](ModelFile& file) {
    const Measurement measurement = run_here(file, arguments.command);
    TextStyle style = terminal_style();
    style.verbose = arguments.verbose;
    fmt::print("{}", arguments.json ? render_json(measurement) : render_text(measurement, style));
    return 0;
  });
}

int answer_for_text(Arguments& arguments, const Python& python) {
  if (arguments.text.empty() && isatty(STDIN_FILENO) != 0)
    fmt::print(stderr, "Paste the error or the log, and then press Ctrl-D.\n");
  ModelOptions& options = arguments.command.options;
  Diagnosis diagnosis = diagnose_file(arguments.text.empty() ? "-" : arguments.text, options);
  if (arguments.model.empty()) return print_diagnosis(diagnosis, arguments.json, arguments.verbose);
  take_target(diagnosis, options);
  return run_on_model(arguments, python, [&](ModelFile& file) {
    add_model(diagnosis, file, options);
    return print_diagnosis(diagnosis, arguments.json, arguments.verbose);
  });
}

}  // namespace

void add_model_commands(CLI::App& app, int& status, const Python& python,
                        const std::vector<std::string>& script_arguments) {
  const auto parsed = std::make_shared<Arguments>();
  Arguments& arguments = *parsed;

  CLI::App& listing =
      *app.add_subcommand("ops", "Show which devices have kernels for which ops and types");
  OpsQuery& query = arguments.query;
  listing.add_option(
      "op", query.op,
      "An op, a Python function, a Keras layer or optimizer, or a pattern with *; all by default");
  listing.add_option("--dtype", query.dtype, "Only kernels for this type")->type_name("T");
  listing.add_option("--on", query.on, "Only ops with a kernel on this type of device")
      ->type_name("GPU");
  listing.add_option("--not-on", query.not_on, "Only ops without one")->type_name("GPU");
  add_catalog_options(listing, query.tensorflow, query.catalog);
  listing.add_flag("--json", arguments.json, "Print JSON");
  listing.callback([parsed] {
    const KernelListing found = list_kernels(parsed->query);
    fmt::print("{}", parsed->json ? render_json(found) : render_text(found));
  });

  const auto add = [&](const char* name, const char* help) {
    CLI::App& added = add_step_command(app, name, help, arguments);
    add_file_options(added, "model", arguments)->required();
    return added.callback([parsed, name, &status, &python] {
      parsed->command.name = name;
      status = answer_for_model(*parsed, python);
    });
  };
  ModelCommand& command = arguments.command;
  const auto set_output = [&command](const std::string& path) { command.output = path; };
  add_explain_options(*add("explain", "Say what TensorFlow does with a model, and what to change"),
                      arguments);

  CLI::App& watch = add_step_command(
      app, "watch", "Run a Python script up to its first step, and explain that", arguments);
  watch.footer(
      "The script's own arguments follow --. This is the only command that runs your code.");
  watch.add_option("script", arguments.model, "The script")->required()->check(CLI::ExistingFile);
  watch
      .add_option("--at", arguments.at,
                  "Run on to the first call of fit, predict or this tf.function")
      ->type_name("NAME");
  add_explain_options(watch, arguments);
  watch.callback([parsed, &script_arguments, &status, &python] {
    parsed->command.name = "explain";
    parsed->script_arguments = script_arguments;
    status = answer_for_model(*parsed, python);
  });

  add("fix", "Write a copy of a model with devices that your machine has")
      ->add_option_function<std::string>("-o,--output", set_output, "The file or folder to write")
      ->required();
  CLI::App* optimizing = add("optimize", "Find a faster placement, or one that fits");
  optimizing->add_flag("--override", command.override,
                       "Also move nodes off the devices that they ask for");
  optimizing->add_option_function<std::string>("-o,--output", set_output,
                                               "Write a copy that TensorFlow places that way");

  CLI::App& fit = *add("fit", "Say how long a step takes on each card, and which batch fits");
  fit.remove_option(fit.get_option("--machine"));
  fit.add_option("--machine", command.fit.machines,
                 "The cards or profiles; all built-in ones by default")
      ->type_name("NAME|FILE")
      ->delimiter(',');
  fit.add_option("--precision", command.fit.precisions,
                 "For a Keras file: float32, mixed_float16 or mixed_bfloat16; its own by default")
      ->type_name("POLICY")
      ->delimiter(',');
  fit.get_option("--gpus")->description("Train on this many GPUs, as MirroredStrategy does (1)");
  fit.get_option("--batch")->description(
      "The batch size on each GPU, where the model leaves it open (32)");
  fit.get_option("--html")->description("Also write a page that plots throughput against batch");
  fit.callback([parsed, &status, &python] { status = answer_with_cards(*parsed, python); });

  CLI::App& run = *add("run", "Run a model here, and time each layer beside the cost model");
  // The target is this machine.
  for (const char* name : {"--gpus", "--cpus", "--device", "--soft", "--strict", "--deterministic",
                           "--no-tf32", "--html"})
    run.remove_option(run.get_option(name));
  run.add_option("--trace", command.trace, "Also write one step as a trace for Perfetto")
      ->type_name("FILE");
  run.get_option("--batch")->description("The batch size, where the model leaves it open (1)");
  run.get_option("--machine")->description("The card to model, if this machine's is not known");
  run.get_option("--verbose")->description("Print every layer");
  run.callback([parsed, &status, &python] {
    parsed->command.name = "run";
    status = answer_with_times(*parsed, python);
  });

  CLI::App& diagnose = add_step_command(
      app, "diagnose", "Name the cause in an error or a log, or sum up a profile", arguments);
  diagnose.remove_option(diagnose.get_option("--html"));
  diagnose.add_option("file", arguments.text,
                      "A text, or a folder of the TensorFlow Profiler; standard input by default");
  add_file_options(diagnose, "--model", arguments);
  diagnose.footer("The options for the target and the step are for --model.");
  diagnose.callback([parsed, &status, &python] { status = answer_for_text(*parsed, python); });
}

}  // namespace placelab::cli
