// Scores the built-in GPU profiles on the published timings that scripts/fit_profiles.py holds out:
// those of every fifth shape, over 0.2 ms.
#include <array>
#include <cmath>
#include <cstdio>
#include <map>
#include <sstream>

#include "core/base/files.h"
#include "core/cost/op_time.h"
#include "core/graph/make_node.h"

namespace placelab {
namespace {

struct Row {
  std::string machine;
  std::string op;
  std::array<std::int64_t, 4> bmkn{};
  double ms = 0;
};

std::vector<Row> read_rows(const std::string& path) {
  std::istringstream file(read_text_file(path, 1 << 30));
  std::string line;
  if (!std::getline(file, line) || !line.starts_with("machine,op,b,m,k,n,ms")) {
    reject("its first line must be machine,op,b,m,k,n,ms");
  }
  std::vector<Row> rows;
  for (int number = 2; std::getline(file, line); ++number) {
    if (line.find_first_not_of(", \t\r") == std::string::npos) continue;
    std::replace(line.begin(), line.end(), ',', ' ');
    std::istringstream fields(line);
    Row& row = rows.emplace_back();
    fields >> row.machine >> row.op >> row.bmkn[0] >> row.bmkn[1] >> row.bmkn[2] >> row.bmkn[3] >>
        row.ms;
    if (std::string rest; !fields || fields >> rest)
      reject("line {} is not two names and five numbers", number);
  }
  return rows;
}

OpCost cost_of(const Row& row) {
  const auto [b, m, k, n] = row.bmkn;
  if (row.op == "linear" || row.op == "bmm") {
    return product_cost({static_cast<double>(b), static_cast<double>(m), static_cast<double>(k),
                         static_cast<double>(n)},
                        DType::float32);
  }
  static const std::map<std::string, std::string> names = {
      {"add", "AddV2"}, {"mul", "Mul"}, {"relu", "Relu"}, {"tanh", "Tanh"}};
  if (!names.contains(row.op)) reject("'{}' is not an op that was timed", row.op);
  const std::string& op = names.at(row.op);
  Operands operands;
  while (operands.types.size() < OpType(op).record().signature->inputs.size())
    operands.add({DType::float32, {m, n}});
  const Node node = make_node(op, op, operands, {});
  return op_cost(node, operands, node.outputs);
}

void print_errors(const std::vector<Row>& rows, const Profile& profile) {
  std::map<std::array<std::int64_t, 4>, size_t> shapes;
  std::map<std::string, std::pair<double, int>> errors;
  for (const Row& row : rows) {
    if (row.machine != profile.name) continue;
    if (shapes.try_emplace(row.bmkn, shapes.size()).first->second % 5 != 4 || row.ms <= 0.2)
      continue;
    const OpCost cost = cost_of(row);
    auto& [sum, count] = errors[cost.family == Family::matmul ? "products" : "elementwise"];
    sum += std::abs(gpu_time_us(cost, profile.gpu.value()) / (1e3 * row.ms) - 1);
    ++count;
  }
  for (const auto& [family, error] : errors) {
    fmt::print("{:<5} {:<12} mean error {:4.1f}% on {} held-out rows\n", profile.name, family,
               100 * error.first / error.second, error.second);
  }
}

}  // namespace
}  // namespace placelab

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-') {
    std::fputs("Usage: profile_error KERNELS.csv\n", stderr);
    return 2;
  }
  const auto rows = placelab::read_rows(argv[1]);
  for (const std::string& name : placelab::builtin_profiles())
    placelab::print_errors(rows, placelab::load_profile(name));
} catch (const std::exception& error) {
  std::fprintf(stderr, "profile_error: %s: %s\n", argv[1], error.what());
  return 2;
}
