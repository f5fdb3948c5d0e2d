// Which line of the user's code made each node.
#include <filesystem>

#include "core/base/files.h"
#include "tools/tensorflow/model_file.h"
#include "tools/tensorflow/parse.h"

namespace placelab {
namespace {

bool is_library(std::string_view file) {
  return file.starts_with('<') || file.find("-packages/") != std::string_view::npos ||
         file.find("-packages\\") != std::string_view::npos ||
         file.find("/lib/python3") != std::string_view::npos ||
         file.find("/placelab/_") != std::string_view::npos ||
         file.find("__autograph_generated") != std::string_view::npos;
}

// The innermost frame of the user's. One outside the tracing only called fit() or save().
std::string own_line(const proto::DebugInfo& info, const proto::DebugInfo::Trace& trace) {
  std::vector<const proto::DebugInfo::Frame*> frames;
  for (const auto& frame : trace.file_line_cols()) frames.push_back(&frame);
  for (const std::uint64_t id : trace.frame_id()) {
    if (info.frames_by_id().contains(id)) frames.push_back(&info.frames_by_id().at(id));
  }
  std::string line;
  bool is_tracing = false;
  for (const auto* frame : frames) {
    if (frame->file_index() < 0 || frame->file_index() >= info.files_size()) continue;
    const std::string& file = info.files(frame->file_index());
    if (file.find("polymorphic_function") != std::string::npos && !std::exchange(is_tracing, true))
      line.clear();
    if (!is_library(file))
      line = fmt::format("{}:{}", file.substr(file.find_last_of("/\\") + 1), frame->line());
  }
  return line;
}

}  // namespace

std::map<NodeKey, std::string> ModelFile::source_lines() const {
  const std::filesystem::path beside =
      std::filesystem::path(file_).parent_path() / "debug/saved_model_debug_info.pb";
  std::string bytes = parsed_->graph->debug_info().SerializeAsString();
  try {
    if (parsed_->meta_index >= 0 && !file_.empty()) bytes = read_file(beside, kMaxFileBytes);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): most models have none.
  }
  proto::DebugInfo info;
  std::map<NodeKey, std::string> lines;
  if (!info.ParseFromString(bytes)) return lines;
  const auto add = [&](const std::string& key, const proto::DebugInfo::Trace& trace) {
    const size_t at = std::min(key.find('@'), key.size());
    if (std::string line = own_line(info, trace); !line.empty())
      lines[{key.substr(std::min(at + 1, key.size())), key.substr(0, at)}] = std::move(line);
  };
  for (const auto& entry : info.traces()) add(entry.first, entry.second);
  for (const auto& entry : info.name_to_trace_id()) {
    if (info.traces_by_id().contains(entry.second))
      add(entry.first, info.traces_by_id().at(entry.second));
  }
  return lines;
}

}  // namespace placelab
