#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/explain/commands.h"
#include "core/graph/files.h"

namespace placelab {
namespace {

void check_outputs(const ModelFile& file, const ModelCommand& command) {
  const auto real = [](const std::string& path) {
    std::error_code failed;  // As for a pipe, which has no real path.
    const std::filesystem::path whole = std::filesystem::absolute(path);
    const std::filesystem::path resolved = std::filesystem::weakly_canonical(whole, failed);
    return failed ? whole : resolved;
  };
  const auto page_is_in = [&](const std::filesystem::path& folder) {
    return real(command.html).string().starts_with((folder / "").string());
  };
  const ModelOptions& options = command.options;
  if (command.output) file.check_output(*command.output);
  const std::string output = command.output.value_or("");
  const auto refuse_same = [&](const std::string& written, const std::string& other) {
    if (!written.empty() && !other.empty() && real(written) == real(other))
      reject("writing '{}' would overwrite '{}'", written, other);
  };
  refuse_same(command.html, output);
  for (const std::string& written : {command.html, output}) {
    if (written.empty()) continue;
    const std::filesystem::path folder = (real(written) / "").parent_path().parent_path();
    if (!std::filesystem::is_directory(folder))
      reject("cannot write '{}': there is no folder '{}'", written, folder.string());
  }
  if (!output.empty() && !command.html.empty() && page_is_in(real(output)))
    reject("the page '{}' cannot be inside the output '{}'", command.html, output);
  // Beside a model lie its weights and assets.
  if (!file.path().empty() && std::filesystem::is_regular_file(command.html) &&
      !command.html.ends_with(".html") && page_is_in(real(file.path()).parent_path())) {
    reject(
        "writing the page would overwrite '{}', which is in the model's folder and is no .html "
        "file",
        command.html);
  }
  for (const std::string& input : {file.path(), options.catalog, options.machine, options.host}) {
    if (!std::filesystem::exists(input)) continue;
    refuse_same(command.html, input);
    refuse_same(output, input);
  }
}

}  // namespace

Proposal run(ModelFile& file, const ModelCommand& command,
             const std::function<void(double)>& progress) {
  check_outputs(file, command);
  const bool explains = command.name == "explain";
  Proposal result = explains ? Proposal{explain(file, command.options, command.node)}
                    : command.name == "fix"
                        ? fix(file, command.options)
                        : optimize(file, command.options, command.override, progress);
  Report& report = result.report;
  const bool writes = report.placed && command.output;
  if (!explains)
    report.details.emplace_back(
        [output = writes ? Json(*command.output) : Json()](Json& out) { out["output"] = output; });
  // The page comes first, since a folder that has been written would stop a second try.
  if (!command.html.empty()) write_file(command.html, report.html());
  if (writes) {
    file.save(*command.output, result.edits);
    report.add({"", {"Wrote " + *command.output}});
  }
  return result;
}

}  // namespace placelab
