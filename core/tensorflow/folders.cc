#include "core/tensorflow/folders.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "core/graph/error.h"
#include "core/graph/files.h"
#include "core/tensorflow/wrong_files.h"

namespace placelab {
namespace {

namespace fs = std::filesystem;

fs::path saved_model_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "saved_model.pb.gz"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  return {};
}

// The last number in a name, without leading zeros, in a form that sorts by value.
std::pair<size_t, std::string> last_number(const std::string& name) {
  constexpr const char* kDigits = "0123456789";
  std::string digits = name.substr(0, name.find_last_of(kDigits) + 1);
  digits.erase(0, digits.find_last_not_of(kDigits) + 1);
  digits.erase(0, digits.find_first_not_of('0'));
  return {digits.size(), digits};
}

// The entries that pass the test, the highest numbered first.
std::vector<fs::path> entries(const fs::path& folder, const auto& test) {
  std::vector<fs::path> found;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    if (test(entry)) found.push_back(entry);
  }
  std::sort(found.begin(), found.end(), [](const fs::path& a, const fs::path& b) {
    return std::pair(last_number(a.filename()), a) > std::pair(last_number(b.filename()), b);
  });
  return found;
}

// The `checkpoint` file starts with the latest, whose folder may since have moved.
fs::path latest_checkpoint(const fs::path& folder) {
  if (!fs::is_regular_file(folder / "checkpoint")) return {};
  const std::string state = read_text_file(folder / "checkpoint", 16 << 20);
  const size_t end = state.find('"', state.find('"') + 1);
  if (end == std::string::npos) return {};
  const size_t begin = state.find_last_of("\"/\\", end - 1) + 1;
  const fs::path meta = folder / (state.substr(begin, end - begin) + ".meta");
  return fs::exists(meta) ? meta : fs::path();
}

}  // namespace

std::string find_model(const std::string& path) {
  if (!fs::is_directory(path))
    return !fs::exists(path) && fs::exists(path + ".meta") ? path + ".meta" : path;
  for (const fs::path& file : {saved_model_in(path), latest_checkpoint(path)}) {
    if (!file.empty()) return file;
  }
  const auto versions = entries(path, [](const fs::path& entry) {
    return entry.filename().string().find_first_not_of("0123456789") == std::string::npos &&
           !saved_model_in(entry).empty();
  });
  if (!versions.empty()) return saved_model_in(versions[0]);
  const auto ending_in = [&](std::initializer_list<std::string_view> endings) {
    return entries(path, [&](const fs::path& entry) {
      return std::count(endings.begin(), endings.end(), entry.extension().string()) > 0;
    });
  };
  if (const auto metas = ending_in({".meta"}); !metas.empty()) return metas[0];
  if (fs::exists(fs::path(path) / "graph.pbtxt")) return fs::path(path) / "graph.pbtxt";
  const auto graphs = ending_in({".pb", ".pbtxt", ".graphdef"});
  if (graphs.size() == 1) return graphs[0];
  if (!graphs.empty())
    reject("it has no saved_model.pb, and {} files that may be graphs. Name one.", graphs.size());
  reject("{}. {}",
         ending_in({".index"}).empty() ? "it has no saved_model.pb, .meta file or graph"
                                       : "it is a checkpoint with weights and no graph",
         kHowToExport);
}

void copy_folder(const fs::path& source, const fs::path& target, const fs::path& changed,
                 std::string_view contents) {
  fs::path whole = fs::weakly_canonical(fs::absolute(target));
  if (!whole.has_filename()) whole = whole.parent_path();
  const fs::path partial = fmt::format("{}.{}.partial", whole.string(), getpid());
  try {
    fs::create_directory(partial);
    for (const fs::path& entry : fs::recursive_directory_iterator(
             source, fs::directory_options::follow_directory_symlink)) {
      const fs::path relative = entry.lexically_relative(source);
      if (fs::is_directory(entry)) {
        fs::create_directory(partial / relative);
      } else if (relative != changed) {
        fs::copy_file(entry, partial / relative);
      }
    }
    write_file(partial / changed, contents);
    fs::rename(partial, whole);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    reject("cannot write '{}': {}", target.string(), error.what());
  }
}

}  // namespace placelab
