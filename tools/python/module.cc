// placelab._core: the commands, for the thin layer in placelab/ to call.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <pthread.h>

#include <ctime>

#include "core/base/interrupt.h"
#include "tools/cli/commands.h"
#include "tools/cli/model_command.h"
#include "tools/python/bindings.h"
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

ModelCommand to_command(const std::string& name, const nb::dict& given,
                        std::vector<std::string>& tags) {
  ModelCommand command{name};
  ModelOptions& options = command.options;
  const auto take = [&]<class T>(const char* key, T& value) {
    if (given.contains(key) && !nb::try_cast(nb::object(given[key]), value)) {
      throw nb::type_error(
          fmt::format("{}() cannot take {}={}", name, key, nb::repr(given[key]).c_str()).c_str());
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
  std::vector<std::array<std::string, 3>> warnings;
  take("keras_warnings", warnings);
  options.is_keras_model = given.contains("keras_warnings");
  for (const auto& [code, title, fix] : warnings)
    options.keras_findings.push_back(
        {.code = code, .severity = Severity::warning, .title = title, .fix = fix});
  take("tensorflow", options.tensorflow);
  take("catalog", options.catalog);
  take("entry", options.entry);
  take("signature", options.signature);
  take("fetch", options.fetches);
  take("batch", options.batch);
  take("inputs", options.inputs);
  take("machine", options.machine);
  take("host", options.host);
  take("loop_trips", options.loop_trips);
  take("node", command.node);
  take("override", command.override);
  take("html", command.html);
  take("output", command.output);
  return command;
}

// The report, and for a model in memory its bytes with the edits.
nb::tuple run_on_model(const std::string& name, const nb::bytes& model, bool is_path,
                       const nb::dict& given) {
  std::vector<std::string> tags;
  const ModelCommand command = to_command(name, given, tags);
  std::string source = text_of(model);
  Report report;
  std::optional<std::string> edited;
  without_gil([&] {
    ModelFile file =
        is_path ? ModelFile::open(source, tags) : ModelFile::from_bytes(std::move(source), tags);
    report = run_command(file, command, [](double /*share*/) { check_signals(); });
    // The graph around a function stands in for its weights, and so is no model to hand back.
    const bool is_whole = !is_path && command.options.entry.empty();
    if (is_whole && name != "explain" && report.placed()) edited = file.to_bytes(report.edits);
  });
  return nb::make_tuple(
      std::move(report),
      edited ? nb::object(nb::bytes(edited->data(), edited->size())) : nb::none());
}

int run_program(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> texts;
  std::vector<char*> pointers;
  for (const nb::bytes& argument : arguments) texts.push_back(text_of(argument));
  for (std::string& text : texts) pointers.push_back(text.data());
  return cli::run(static_cast<int>(pointers.size()), pointers.data());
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
      .def("text", nb::overload_cast<const Report&>(render_text))
      .def("json", nb::overload_cast<const Report&>(render_json))
      .def("html", render_html)
      .def("misplaced", [](const Report& report,
                           const std::vector<std::pair<std::string, std::string>>& expected) {
        std::vector<std::string> faults = misplaced(report, expected);
        for (std::string& fault : faults) fault = printable(fault);
        return faults;
      });
  nb::class_<KernelListing>(module, "KernelListing")
      .def("text", nb::overload_cast<const KernelListing&>(render_text))
      .def("json", nb::overload_cast<const KernelListing&>(render_json));
  module.def("run", python::run_on_model);
  module.def("ops", [](std::string op, std::string dtype, std::string on, std::string not_on,
                       std::string tensorflow, std::string catalog) {
    return list_kernels({std::move(op), std::move(dtype), std::move(on), std::move(not_on),
                         std::move(tensorflow), std::move(catalog)});
  });
  module.def("main", python::run_program);
  python::add_session(module);
}
