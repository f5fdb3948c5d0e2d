#include "tools/tensorflow/parse.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <set>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/graph/error.h"
#include "core/graph/graph.h"
#include "tools/tensorflow/gzip.h"
#include "tools/tensorflow/wrong_files.h"

namespace placelab {
namespace {

namespace pb = google::protobuf;

// Keeps the first error. A field that the schema lacks is one, unless it leaves such fields out.
class FirstError final : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
    keep(line, column, message);
  }
  void RecordWarning(int line, int column, absl::string_view message) override {
    warn(line, column, message);
  }
#else
  void AddError(int line, int column, const std::string& message) override {
    keep(line, column, message);
  }
  void AddWarning(int line, int column, const std::string& message) override {
    warn(line, column, message);
  }
#endif

  std::string text;

 private:
  void keep(int line, int column, std::string_view message) {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }
  void warn(int line, int column, std::string_view message) {
    for (const char* partial : {"Opaque", "MetaInfo", "CollectionEntry", "SignatureEntry", "Op"}) {
      if (message.find(std::string("\"placelab.proto.") + partial) != std::string::npos) return;
    }
    keep(line, column, message);
  }
};

// Every binary graph has 0x12, the tag of an op, early on. Other messages may start with a
// backspace, which a log has only in its progress bars.
bool is_text(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 4096);
  return head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff") ||
         (!head.starts_with('\b') && std::none_of(head.begin(), head.end(), [](unsigned char c) {
           return c < '\a' || c == 0x12;
         }));
}

std::string_view first_word(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
    if (!text.starts_with('#')) return text.substr(0, text.find_first_of(" \t\r\n:{<"));
    text.remove_prefix(std::min(text.size(), text.find('\n')));
  }
}

pb::Message* parse_as_text(Parsed& parsed) {
  const std::string word(first_word(parsed.text));
  for (const pb::Message* kind : std::initializer_list<const pb::Message*>{
           &proto::Graph::default_instance(), &proto::MetaGraph::default_instance(),
           &proto::SavedModel::default_instance()}) {
    if (kind->GetDescriptor()->FindFieldByName(word) == nullptr) continue;
    pb::Message* root = kind->New(&parsed.arena);
    parse_text(parsed.text, *root);
    return root;
  }
  if (word.empty()) reject("it has no nodes");
  reject(
      "it is text, but not a graph, which would not start with '{}'. For an error or a log, use "
      "placelab diagnose, and for a script, placelab watch. {}",
      word.substr(0, 40), kHowToExport);
}

// Protobuf reads many messages as one another without complaint.
bool looks_right(const proto::Graph& graph) {
  if (graph.node().empty()) return false;
  const std::string& op = graph.node(0).op();
  return !op.empty() && std::all_of(op.begin(), op.end(), [](unsigned char c) { return c >= ' '; });
}
bool looks_right(const proto::MetaGraph& meta) { return looks_right(meta.graph_def()); }
bool looks_right(const proto::SavedModel& model) {
  return std::any_of(model.meta_graphs().begin(), model.meta_graphs().end(),
                     [](const auto& meta) { return looks_right(meta); });
}

template <class Kind>
pb::Message* try_binary(const std::string& bytes, Parsed& parsed) {
  auto* message = Kind::default_instance().New(&parsed.arena);
  if (message->ParseFromString(bytes) && looks_right(*message)) return message;
  parsed.arena.Reset();
  return nullptr;
}

pb::Message* parse_as_binary(const std::string& bytes, Parsed& parsed) {
  pb::Message* root = starts_with_node(bytes) ? try_binary<proto::Graph>(bytes, parsed) : nullptr;
  if (root == nullptr && bytes[0] != '\x08') root = try_binary<proto::MetaGraph>(bytes, parsed);
  if (root == nullptr) root = try_binary<proto::SavedModel>(bytes, parsed);
  return root != nullptr ? root : try_binary<proto::Graph>(bytes, parsed);
}

using Tags = std::set<std::string>;

Tags tags_of(const proto::MetaGraph& meta) {
  return {meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end()};
}

// Greater is better: plain serving, then serving on a GPU, then any other serving.
int fitness_to_serve(const Tags& tags) {
  if (!tags.contains("serve")) return 0;
  if (tags.size() == 1) return 3;
  return tags.contains("gpu") ? 2 : 1;
}

// As typed, or as a message lists them: "[serve, gpu]".
Tags typed_tags(const std::vector<std::string>& lists) {
  Tags tags;
  for (const std::string& list : lists) {
    for (const std::string_view tag : split(list, ',')) tags.emplace(trimmed(tag, " '\"[]{}"));
  }
  return tags;
}

int choose_meta(const proto::SavedModel& model, const Tags& wanted,
                std::vector<std::string>& warnings) {
  std::vector<std::string> all;
  int chosen = -1;
  for (int i = 0; i < model.meta_graphs_size(); ++i) {
    const Tags tags = tags_of(model.meta_graphs(i));
    all.push_back(fmt::format("[{}]", join(tags)));
    const int best = chosen < 0 ? 0 : fitness_to_serve(tags_of(model.meta_graphs(chosen)));
    if (wanted.empty() ? fitness_to_serve(tags) > best : chosen < 0 && tags == wanted) chosen = i;
  }
  if (all.empty()) reject("it has no graph");
  if (chosen < 0 && !wanted.empty())
    reject("no graph has the tags [{}]. It has {}", join(wanted), join(all));
  chosen = std::max(chosen, 0);
  if (all.size() > 1 && wanted.empty()) {
    warnings.push_back(
        fmt::format("The file has graphs tagged {}. Only {} is used; --tags picks another.",
                    join(all), all[chosen]));
  }
  return chosen;
}

pb::ArenaOptions large_blocks() {
  pb::ArenaOptions options;
  options.start_block_size = 64 << 10;
  options.max_block_size = 4 << 20;
  return options;
}

}  // namespace

Parsed::Parsed() : arena(large_blocks()) {}

void parse_text(const std::string& text, pb::Message& message,
                pb::TextFormat::ParseInfoTree* places) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  parser.WriteLocationsTo(places);
  if (parser.ParseFromString(text, &message) && error.text.empty()) return;
  if (const size_t package = error.text.find("placelab.proto."); package != std::string::npos) {
    error.text.erase(package, std::string_view("placelab.proto.").size());
  }
  const bool at_end = error.text.find("end of") != std::string::npos ||
                      !text.substr(0, text.find_last_not_of(" \t\r\n") + 1).ends_with('}');
  reject("{}{}", error.text, at_end ? " The file may be truncated." : "");
}

void parse_model(std::string bytes, std::string_view name, const std::vector<std::string>& tags,
                 Parsed& parsed) {
  parsed.gzipped = is_gzip(bytes);
  if (parsed.gzipped) bytes = gunzip(bytes, kMaxFileBytes);
  reject_other_formats(bytes);
  if (is_text(bytes)) {
    parsed.text = decoded_text(std::move(bytes));
    parsed.root = parse_as_text(parsed);
  } else {
    parsed.root = parse_as_binary(bytes, parsed);
    if (parsed.root == nullptr) reject_binary(bytes, name);
  }
  parsed.graph = dynamic_cast<proto::Graph*>(parsed.root);
  parsed.meta = dynamic_cast<proto::MetaGraph*>(parsed.root);
  if (auto* model = dynamic_cast<proto::SavedModel*>(parsed.root)) {
    parsed.meta_index = choose_meta(*model, typed_tags(tags), parsed.warnings);
    parsed.meta = model->mutable_meta_graphs(parsed.meta_index);
  } else if (!tags.empty()) {
    reject("only a SavedModel has tags");
  }
  if (parsed.meta != nullptr) parsed.graph = parsed.meta->mutable_graph_def();
  if (parsed.graph->node().empty()) reject("it has no nodes");
}

}  // namespace placelab
