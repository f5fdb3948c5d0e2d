#include "tools/tensorflow/folders.h"

#include <algorithm>
#include <optional>

#include "core/base/files.h"
#include "core/graph/error.h"
#include "tools/files/staged_output.h"
#include "tools/tensorflow/parse.h"
#include "tools/tensorflow/wrong_files.h"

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

// Empty for any other file of that name.
std::optional<proto::CheckpointState> read_checkpoint_list(const fs::path& folder) try {
  proto::CheckpointState state;
  parse_text(read_text_file(folder / "checkpoint", 16 << 20), state);
  return state;
} catch (const Error&) {
  return std::nullopt;
}

// A checkpoint is listed by where it was saved, which may since have moved. This is the longest end
// of that path which names one in `folder`, or empty.
std::string checkpoint_within(const fs::path& folder, std::string saved) {
  std::replace(saved.begin(), saved.end(), '\\', '/');
  for (size_t begin = 0;; ++begin) {
    std::string rest = saved.substr(begin);
    const bool inside = !rest.starts_with('/') && rest.find("../") == std::string::npos;
    for (const char* ending : {".index", ".meta", ""}) {
      if (inside && fs::is_regular_file(folder / (rest + ending))) return rest;
    }
    begin = saved.find('/', begin);
    if (begin == std::string::npos) return "";
  }
}

fs::path latest_checkpoint(const fs::path& folder) {
  const auto state = read_checkpoint_list(folder);
  if (!state) return {};
  const fs::path meta =
      folder / (checkpoint_within(folder, state->model_checkpoint_path()) + ".meta");
  return fs::exists(meta) ? meta : fs::path();
}

// With paths that go along with the folder.
std::optional<std::string> relative_checkpoint_list(const fs::path& folder) {
  auto state = read_checkpoint_list(folder);
  if (!state) return std::nullopt;
  const auto shorten = [&](std::string& saved) {
    if (std::string within = checkpoint_within(folder, saved); !within.empty())
      saved = std::move(within);
  };
  shorten(*state->mutable_model_checkpoint_path());
  for (std::string& saved : *state->mutable_all_model_checkpoint_paths()) shorten(saved);
  std::string text;
  if (!google::protobuf::TextFormat::PrintToString(*state, &text)) return std::nullopt;
  return text;
}

bool is_saved_model(const fs::path& file) {
  return file.filename().string().starts_with("saved_model.pb");
}

bool holds_data(const fs::path& folder) {
  return folder.filename() == "variables" || folder.filename().string().starts_with("assets");
}

fs::recursive_directory_iterator walk(const fs::path& folder) {
  return {folder, fs::directory_options::follow_directory_symlink};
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

std::vector<fs::path> files_of_model(const fs::path& file) {
  std::vector<fs::path> files{file};
  const fs::path folder = fs::absolute(file).parent_path();
  const bool checkpoint =
      fs::exists(folder / "checkpoint") || fs::exists(fs::path(file).replace_extension(".index"));
  if (!checkpoint && !is_saved_model(file)) return files;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.filename();
    if (fs::is_directory(entry)) {
      if (holds_data(entry)) files.insert(files.end(), walk(entry), {});
    } else if (checkpoint ? name == "checkpoint" || name == "graph.pbtxt" ||
                                name.find(".data-") != std::string::npos ||
                                fs::exists(fs::path(entry).replace_extension(".index"))
                          : is_saved_model(entry) || name == "fingerprint.pb" ||
                                name == "keras_metadata.pb") {
      files.push_back(entry);
    }
  }
  return files;
}

std::vector<fs::path> graphs_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (auto entry = walk(folder); entry != end(entry); ++entry) {
    if (holds_data(*entry)) entry.disable_recursion_pending();
    const fs::path name = entry->path().extension() == ".gz" ? entry->path().stem() : entry->path();
    for (const char* ending : {".meta", ".pb", ".pbtxt", ".graphdef"}) {
      if (name.extension() == ending && entry->is_regular_file()) files.push_back(*entry);
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

void copy_folder(const fs::path& source, const fs::path& target, const ChangedFiles& changed) try {
  StagedOutput output(target);
  // A private folder stays so, and a read-only one must still take its files.
  const auto make_folder = [](const fs::path& folder, const fs::path& like) {
    fs::create_directory(folder);
    fs::permissions(folder, fs::status(like).permissions() | fs::perms::owner_all);
  };
  make_folder(output.path(), fs::exists(target) ? target : source);
  for (const fs::path& entry : walk(source)) {
    const fs::path copy = output.path() / entry.lexically_relative(source);
    const fs::path folder = entry.parent_path();
    if (fs::is_directory(entry)) {
      make_folder(copy, entry);
    } else if (fs::is_other(entry)) {
      reject("cannot write '{}': '{}' is neither a file nor a folder", target.string(),
             entry.string());
    } else if (changed.contains(entry)) {
      StagedOutput::write(copy, changed.at(entry), entry);
    } else if (const auto list = entry.filename() == "checkpoint" ? relative_checkpoint_list(folder)
                                                                  : std::nullopt) {
      StagedOutput::write(copy, *list, entry);
    } else if (entry.filename() != "fingerprint.pb" || !changed.contains(saved_model_in(folder))) {
      StagedOutput::copy(copy, entry);
    }
  }
  output.commit();
} catch (const std::system_error& error) {
  reject("cannot write '{}': {}", target.string(), error.what());
}

}  // namespace placelab
