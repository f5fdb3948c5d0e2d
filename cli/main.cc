#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"

namespace {

constexpr int kBadInput = 2;

int run(int argc, char** argv) {
  CLI::App app("Says where ops land, and why.", "placelab");
  app.set_version_flag("--version", "placelab " PLACELAB_VERSION);
  app.require_subcommand(1);
  bool json = false;
  const auto command = [&](const char* name, const char* help, std::function<void()> body) {
    CLI::App* added = app.add_subcommand(name, help)->callback(std::move(body));
    added->add_flag("--json", json, "Print JSON");
    return added;
  };

  command("devices", "List the devices, and say why a GPU is missing",
          [&] { placelab::cli::devices(json); });

  std::string output;
  command("calibrate", "Measure this machine's CPU and any GPU into a profile",
          [&] { placelab::cli::calibrate(output, json); })
      ->add_option("-o,--output", output, "The profile to write")
      ->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "placelab: %s\n", error.what());
  return kBadInput;
}
