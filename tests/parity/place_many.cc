// Places one model for each line of input, "GPUS SOFT PATH", so that a comparison of thousands
// reads the catalog once. Each answer is `explain --json` on one line, or {"error": ...}.
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/commands/commands.h"
#include "tools/render/render.h"

int main(int argc, char** argv) try {
  using namespace placelab;
  ModelOptions options;
  if (argc > 1) options.tensorflow = argv[1];
  std::string path;
  for (int gpus = 0; std::cin >> gpus >> options.soft >> std::ws && std::getline(std::cin, path);) {
    options.gpus = gpus;
    std::string answer;
    try {
      answer = render_json(explain(ModelFile::open(path), options));
    } catch (const Error& error) {
      answer = nlohmann::json{{"error", error.what()}}.dump();
    }
    std::erase(answer, '\n');
    std::cout << answer << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
