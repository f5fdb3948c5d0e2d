// placelab._core: the commands, for the thin layer in placelab/ to call.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <pthread.h>

#include <ctime>

#include "core/base/interrupt.h"
#include "tools/analysis/spellings.h"
#include "tools/cli/commands.h"
#include "tools/cli/model_command.h"
#include "tools/diagnose/diagnose.h"
#include "tools/python/bindings.h"
#include "tools/python/seal.h"
#include "tools/render/render.h"
#include "tools/render/terminal.h"

namespace nb = nanobind;

namespace placelab::python {
namespace {

void raise_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("placelab").attr("Error");
    PyErr_SetObject(type.ptr(),
                    type(printable(error.what()), std::string(to_string(error.code()))).ptr());
  }
}

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Finding to_finding(const nb::handle& given) {
  const auto text = [&](const char* field) { return nb::cast<std::string>(given.attr(field)); };
  Finding finding{
      .code = text("code"),
      .severity = nb::cast<bool>(given.attr("is_warning")) ? Severity::warning : Severity::note,
      .title = text("title"),
      .fix = text("fix"),
      .gist = text("gist"),
      .layers = nb::cast<std::vector<std::string>>(given.attr("layers")),
      .line = text("line")};
  if (!text("evidence").empty()) finding.evidence = {text("evidence")};
  finding.is_advice = finding.layers.empty();
  return finding;
}

// From a placelab._facts.Facts, which must outlive the command.
LiveFacts to_facts(const nb::handle& given) {
  const auto text = [&](const char* field) { return nb::cast<std::string>(given.attr(field)); };
  LiveFacts facts{text("kind"), text_of(nb::cast<nb::bytes>(given.attr("path"))), text("step"),
                  text("optimizer")};
  const auto take = [&]<class T>(const char* field, T& value) {
    value = nb::cast<T>(given.attr(field));
  };
  take("steps_per_execution", facts.steps_per_execution);
  take("batch", facts.batch);
  take("keras", facts.keras);
  take("has_own_code", facts.has_own_code);
  take("takes_gradients", facts.takes_gradients);
  take("scales_loss", facts.scales_loss);
  take("has_own_optimizer", facts.has_own_optimizer);
  take("memory_limits", facts.memory_limits);
  take("not_examined", facts.not_examined);
  take("may_have_lost_xla", facts.may_have_lost_xla);
  take("pipeline", facts.pipeline);
  for (const auto& [name, layer, line] :
       nb::cast<std::vector<std::array<std::string, 3>>>(given.attr("scopes")))
    facts.scopes.push_back({name, layer, line});
  for (const nb::handle name : given.attr("keras_int32"))
    facts.keras_int32.insert(nb::cast<std::string>(name));
  for (const nb::handle finding : given.attr("notes"))
    facts.findings.push_back(to_finding(finding));
  if (const nb::object graph = given.attr("under_xla"); !graph.is_none())
    facts.under_xla =
        std::make_shared<ModelFile>(ModelFile::from_bytes(text_of(nb::cast<nb::bytes>(graph))));
  facts.open_batch = [given]() -> std::optional<std::pair<ModelFile, std::int64_t>> {
    const nb::gil_scoped_acquire held;
    const nb::object found = given.attr("open_batch")();
    if (found.is_none()) return std::nullopt;
    return std::pair(ModelFile::from_bytes(text_of(nb::cast<nb::bytes>(found[0]))),
                     nb::cast<std::int64_t>(found[1]));
  };
  facts.precision = text("precision");
  facts.with_precision = [given](const std::string& policy) {
    const nb::gil_scoped_acquire held;
    return ModelFile::from_bytes(
        text_of(nb::cast<nb::bytes>(given.attr("with_precision")(policy))));
  };
  return facts;
}

// Those that `given` lacks stay as they are.
void set_options(const nb::dict& given, ModelCommand& command, std::vector<std::string>& tags) {
  ModelOptions& options = command.options;
  const auto take = [&]<class T>(const char* key, T& value) {
    if (given.contains(key) && !nb::try_cast(nb::object(given[key]), value)) {
      throw nb::type_error(
          fmt::format("{}() cannot take {}={}", command.name, key, nb::repr(given[key]).c_str())
              .c_str());
    }
  };
  take("tags", tags);
  take("gpus", options.gpus);
  take("cpus", options.cpus);
  take("devices", options.devices);
  take("soft", options.soft);
  take("strict", options.strict);
  take("deterministic", options.deterministic);
  take("grappler", options.grappler);
  take("xla", options.xla);
  if (given.contains("facts")) options.live = to_facts(given["facts"]);
  take("tensorflow", options.tensorflow);
  take("catalog", options.catalog);
  take("entry", options.entry);
  take("signature", options.signature);
  take("fetch", options.fetches);
  take("batch", options.batch);
  take("inputs", options.inputs);
  take("machine", options.machine);
  take("host", options.host);
  take("tf32", options.tf32);
  take("loop_trips", options.loop_trips);
  take("machines", command.fit.machines);
  take("precision", command.fit.precisions);
  take("node", command.node);
  take("override", command.override);
  take("html", command.html);
  take("output", command.output);
  take("baseline", command.baseline);
  if (given.contains("tolerance"))
    command.tolerance = typed_tolerance(nb::str(nb::object(given["tolerance"])).c_str());
}

ModelFile open_model(std::string source, bool is_path, const std::vector<std::string>& tags) {
  if (is_path) return ModelFile::open(source, tags);
  return ModelFile::from_bytes(std::move(source), tags);
}

// The report, and for a model in memory its bytes with the edits.
nb::tuple run_on_model(const std::string& name, const nb::bytes& model, bool is_path,
                       const nb::dict& given) {
  std::vector<std::string> tags;
  ModelCommand command{name};
  set_options(given, command, tags);
  std::string source = text_of(model);
  Report report;
  std::optional<std::string> edited;
  without_gil([&] {
    ModelFile file = open_model(std::move(source), is_path, tags);
    report = run_command(file, command, [](double /*share*/) { check_signals(); });
    // The graph around a function stands in for its weights, and so is no model to hand back.
    const bool is_whole = !is_path && command.options.entry.empty();
    if (is_whole && name != "explain" && report.placed()) edited = file.to_bytes(report.edits);
  });
  return nb::make_tuple(
      std::move(report),
      edited ? nb::object(nb::bytes(edited->data(), edited->size())) : nb::none());
}

Fit fit_model(const nb::bytes& model, bool is_path, const nb::dict& given) {
  std::vector<std::string> tags;
  ModelCommand command{"fit"};
  set_options(given, command, tags);
  std::string source = text_of(model);
  Fit result;
  without_gil([&] { result = run_fit(open_model(std::move(source), is_path, tags), command); });
  return result;
}

// Each input is bytes, and whether they are a path.
Diagnosis run_diagnose(const std::pair<nb::bytes, bool>& text,
                       const std::optional<std::pair<nb::bytes, bool>>& model,
                       const nb::dict& given) {
  std::vector<std::string> tags;
  ModelCommand command{"diagnose"};
  set_options(given, command, tags);
  const std::string_view input(text.first.c_str(), text.first.size());
  std::string source = model ? text_of(model->first) : "";
  Diagnosis diagnosis;
  without_gil([&] {
    diagnosis = text.second ? diagnose_file(std::string(input), command.options)
                            : diagnose_text(input, command.options);
    if (!model) return;
    take_target(diagnosis, command.options);
    add_model(diagnosis, open_model(std::move(source), model->second, tags), command.options);
  });
  return diagnosis;
}

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// Those that the user's process would see on the target.
size_t local_gpus(const ModelOptions& options) {
  return make_target(options).matching({.job = Symbol("localhost"), .type = Symbol("GPU")}).size();
}

size_t count_gpus(const std::string& name, const nb::dict& given) {
  std::vector<std::string> tags;
  ModelCommand command{name};
  set_options(given, command, tags);
  const ModelOptions& options = command.options;
  return local_gpus({.gpus = options.gpus, .cpus = options.cpus, .devices = options.devices});
}

// `handler` is placelab._program.handle.
std::optional<int> hand_over(const nb::callable& handler, const cli::PythonJob& job) {
  const ModelOptions& options = job.command.options;
  const size_t gpus = local_gpus(options);
  asked_card(options);  // A wrong name should not wait for a script.
  for (const std::string& machine : job.command.fit.machines) load_card(typed_machine(machine));
  nb::object arguments = nb::none();
  if (job.script_arguments) {
    nb::list list;
    for (const std::string& argument : *job.script_arguments) list.append(bytes_of(argument));
    arguments = list;
  }
  nb::dict flags;
  flags["gpus"] = gpus;
  flags["train"] = job.train;
  flags["tensorflow"] = bytes_of(options.tensorflow);
  flags["catalog"] = bytes_of(options.catalog);
  flags["runs"] = job.command.name == "run";
  flags["at"] = bytes_of(job.at);
  flags["writes"] = job.command.output.has_value();
  if (options.xla) flags["xla"] = *options.xla;
  if (options.soft || options.strict) flags["strict"] = options.strict;
  if (options.deterministic) flags["deterministic"] = true;
  if (!options.tf32) flags["tf32"] = false;
  if (options.batch) flags["batch"] = *options.batch;
  const auto answer = nb::cpp_function([&job](const nb::bytes& graph, const nb::dict& given) {
    std::vector<std::string> tags;
    set_options(given, job.command, tags);
    // A model that is to run comes as a SavedModel, for its weights.
    ModelFile file = open_model(text_of(graph), job.command.name == "run", tags);
    return job.answer(file);
  });
  return nb::cast<std::optional<int>>(handler(bytes_of(job.path), arguments, flags, answer));
}

int run_program(const std::vector<nb::bytes>& arguments, const nb::callable& handler) {
  std::vector<std::string> texts;
  std::vector<char*> pointers;
  for (const nb::bytes& argument : arguments) texts.push_back(text_of(argument));
  for (std::string& text : texts) pointers.push_back(text.data());
  return cli::run(static_cast<int>(pointers.size()), pointers.data(),
                  [&](const cli::PythonJob& job) { return hand_over(handler, job); });
}

unsigned long main_thread = 0;

}  // namespace

// Only the main thread handles signals, and taking the GIL may mean a wait.
void check_signals() {
  if (PyThread_get_thread_ident() != main_thread) return;
  static std::int64_t last_tenth = 0;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);  // Cheap enough for each trip of a loop.
  const std::int64_t tenth = 10 * now.tv_sec + now.tv_nsec / 100'000'000;
  if (std::exchange(last_tenth, tenth) == tenth) return;
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace placelab::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace placelab;
  nb::register_exception_translator(python::raise_error);
  nb::set_leak_warnings(false);  // A daemon thread's objects are never freed.
  python::main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { python::main_thread = PyThread_get_thread_ident(); });
  interrupt_hook = python::check_signals;
  module.attr("version") = PLACELAB_VERSION;
  nb::class_<Report>(module, "Report")
      .def_prop_ro("placed", &Report::placed)
      .def_prop_ro("runs", &Report::runs)
      .def_prop_ro("passes_baseline", &Report::passes_baseline)
      .def("text", [](const Report& report,
                      bool verbose) { return render_text(report, {.verbose = verbose}); })
      .def("json", nb::overload_cast<const Report&>(render_json))
      .def("html", nb::overload_cast<const Report&>(render_html))
      .def("misplaced", [](const Report& report,
                           const std::vector<std::pair<std::string, std::string>>& expected) {
        std::vector<std::string> faults = misplaced(report, expected);
        for (std::string& fault : faults) fault = printable(fault);
        return faults;
      });
  nb::class_<KernelListing>(module, "KernelListing")
      .def("text",
           [](const KernelListing& listing, bool /*verbose*/) { return render_text(listing); })
      .def("json", nb::overload_cast<const KernelListing&>(render_json));
  nb::class_<Diagnosis>(module, "Diagnosis")
      .def("text", [](const Diagnosis& diagnosis,
                      bool verbose) { return render_text(diagnosis, {.verbose = verbose}); })
      .def("json", nb::overload_cast<const Diagnosis&>(render_json));
  nb::class_<Fit>(module, "Fit")
      .def_prop_ro("placed", [](const Fit& fit) { return !fit.failure || fit.failure->placed(); })
      .def_prop_ro("runs", &Fit::runs)
      .def("text",
           [](const Fit& fit, bool verbose) { return render_text(fit, {.verbose = verbose}); })
      .def("json", nb::overload_cast<const Fit&>(render_json));
  module.def("fit", python::fit_model);
  module.def("run", python::run_on_model);
  module.def("diagnose", python::run_diagnose, nb::arg(), nb::arg().none(), nb::arg());
  module.def("ops", [](std::string op, std::string dtype, std::string on, std::string not_on,
                       std::string tensorflow, std::string catalog) {
    return list_kernels({std::move(op), std::move(dtype), std::move(on), std::move(not_on),
                         std::move(tensorflow), std::move(catalog)});
  });
  module.def("printable", [](const nb::bytes& text) { return printable(python::text_of(text)); });
  module.def("main", python::run_program);
  module.def("count_gpus", python::count_gpus);
  module.def("seal", python::seal_process);
  python::add_session(module);
}
