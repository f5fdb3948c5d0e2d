// What libFuzzer feeds. An Error is a fine answer to any input; any other end is a finding.
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/cost/profile.h"
#include "tools/commands/commands.h"
#include "tools/diagnose/diagnose.h"
#include "tools/render/render.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/checkpoint.h"

namespace placelab::fuzz {

void require(bool holds) {
  if (!holds) std::abort();
}

void device_name(const std::string& text) {
  // An id without a type is not printed, so it is the second printing that must stay.
  if (const auto name = DeviceName::parse(text))
    require(to_string(DeviceName::parse(to_string(*name)).value()) == to_string(*name));
  require(DeviceName::parse(to_string(DeviceName::parse_scope(text))).has_value());
}

void profile(const std::string& text) {
  const std::string written = to_json(parse_profile(text));
  require(to_json(parse_profile(written)) == written);
}

void catalog(const std::string& text) {
  const Target target =
      Target::local(1, 1, std::make_shared<TensorFlowCatalog>(parse_catalog(text)));
  const ModelFile file = ModelFile::from_bytes(R"(
      node { name: "x" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "y" op: "Sqrt" input: "x" attr { key: "T" value { type: DT_FLOAT } } })");
  place(file.import(catalog_of(target)).graph, target);
}

void graph(const std::string& bytes) {
  ModelFile file = ModelFile::from_bytes(bytes);
  const ModelOptions options{.gpus = static_cast<int>(bytes.size() % 3),
                             .soft = bytes.size() % 2 == 0,
                             .machine = "t4",
                             .loop_trips = 2};
  const Report report = explain(file, options);
  render_text(report);
  if (report.placed()) return;
  const Report repair = fix(file, options);
  if (repair.placed())
    require(explain(ModelFile::from_bytes(file.to_bytes(repair.edits)), options).placed());
}

void show(const Diagnosis& diagnosis) {
  require(!diagnosis.verdict.empty());
  require(render_text(diagnosis, {.width = 80}).find('\x1b') == std::string::npos);
  render_json(diagnosis);
}

void log(const std::string& text) { show(diagnose_text(text)); }

void xplane(const std::string& bytes) { show(diagnose_profile(bytes)); }

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// A table's block with the right checksum, which a fuzzer would never find by itself.
std::string sealed(std::string block) {
  block += '\0';
  std::uint32_t sum = ~0U;
  for (const unsigned char byte : block) {
    sum ^= byte;
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0x82F63B78U;
  }
  return block + raw(std::rotr(~sum, 15) + 0xA282EAD8U);
}

// As a varint of three bytes.
std::string number(size_t n) {
  return raw((n & 0x7F) | (n & 0x3F80) << 1 | n >> 14 << 16 | 0x8080).substr(0, 3);
}

// The input is the shard. It is tried as the index's one block of entries, and as the whole index.
void checkpoint(const std::string& bytes) {
  const std::string prefix =
      std::filesystem::temp_directory_path() / fmt::format("fuzz{}", getpid());
  const std::string no_restarts(4, '\0');
  const std::string entries = sealed(bytes + no_restarts);
  const std::string handles = sealed(number(0) + number(0) + number(6) + number(0) +
                                     number(bytes.size() + 4) + no_restarts);
  const std::string handle = number(entries.size()) + number(handles.size() - 5);
  const std::string table = entries + handles + handle + handle + std::string(28, '\0') +
                            raw(std::uint64_t{0xDB4775248B80FB57U});
  const std::string shard = prefix + ".data-00000-of-00001";
  std::ofstream(shard) << bytes;
  for (const std::string& index : {table, bytes}) {
    std::ofstream(prefix + ".index") << index;
    try {
      for (const auto& [key, value] : read_checkpoint(prefix, {"a", "b"})) value.to_doubles();
    } catch (const Error& error) {
      require(std::string_view(error.what()).starts_with("cannot read the checkpoint"));
    }
  }
  std::filesystem::remove(shard);
  std::filesystem::remove(prefix + ".index");
}

}  // namespace placelab::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  placelab::fuzz::PLACELAB_FUZZ_TARGET({data, size});
  return 0;
} catch (const placelab::Error&) {
  return 0;
}
