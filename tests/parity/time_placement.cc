// Prints the seconds that parsing and placing a file take, as the oracle counts its own: with the
// bytes in memory and the ops registered.
#include <chrono>
#include <cstdio>

#include "core/base/files.h"
#include "core/placement/placement.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/model_file.h"

int main(int argc, char** argv) try {
  using namespace placelab;
  if (argc != 2) reject("give one file");
  const Target target = Target::local(1, 1, builtin_catalog());
  std::string bytes = read_file(argv[1], INT32_MAX);
  const auto start = std::chrono::steady_clock::now();
  const ModelFile file = ModelFile::from_bytes(std::move(bytes));
  const Imported imported = file.import(catalog_of(target));
  const Placement placement = place(imported.graph, target);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  placement.require_placed();
  fmt::print("{}\n", taken.count());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
