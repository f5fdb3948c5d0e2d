// TensorFlow's tensor bundle: an index in LevelDB's table format, and shards of raw bytes.
#include "tools/tensorflow/checkpoint.h"

#include <isa-l/crc.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/base/files.h"
#include "core/base/interrupt.h"
#include "tools/tensorflow/slices.h"
#include "tools/tensorflow/values.h"
#include "tools/tensorflow/varint.h"

namespace placelab {
namespace {

template <class T>
T bits_at(std::string_view bytes, size_t at) {
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof(T));
  return value;
}

// CRC-32C. zlib's has another polynomial.
class Checksum {
 public:
  Checksum& add(std::string_view bytes) {
    constexpr size_t kMostAtOnce = 1 << 30;  // The library counts in an int.
    for (size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
      const std::string_view part = bytes.substr(at, kMostAtOnce);
      state_ = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                           static_cast<int>(part.size()), state_);
    }
    return *this;
  }
  // Files hold it turned and offset.
  std::uint32_t stored() const { return std::rotr(~state_, 15) + 0xA282EAD8U; }

 private:
  std::uint32_t state_ = ~0U;
};

std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) reject("it is cut short");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

std::uint64_t take_number(std::string_view& bytes) {
  const std::optional<std::uint64_t> number = take_varint(bytes);
  if (!number) reject("it is damaged");
  return *number;
}

using TableRows = std::vector<std::pair<std::string, std::string_view>>;

// Takes a block's offset and size from `handle`. Each key shares a prefix with the one before.
// `room` is how many bytes of rows may still be made.
TableRows take_block(std::string_view file, std::string_view& handle, std::int64_t& room) {
  take_bytes(file, take_number(handle));
  std::string_view block = take_bytes(file, take_number(handle));
  const std::string_view trailer = take_bytes(file, 5);
  if (Checksum().add(block).add(trailer.substr(0, 1)).stored() !=
          bits_at<std::uint32_t>(trailer, 1) ||
      block.size() < 4)
    reject("it is damaged: a checksum does not match");
  if (trailer[0] != 0) reject("it is compressed, which TensorFlow never does");
  const std::uint64_t restarts = bits_at<std::uint32_t>(block, block.size() - 4);
  block = take_bytes(block, block.size() - 4 * (restarts + 1));
  TableRows rows;
  for (std::string key; !block.empty();) {
    key.resize(std::min(take_number(block), key.size()));
    const std::uint64_t own = take_number(block);
    const std::uint64_t size = take_number(block);
    key += take_bytes(block, own);
    rows.emplace_back(key, take_bytes(block, size));
    room -= std::ssize(key) + 1;
    if (room < 0) reject("it is damaged: its names are far longer than the file");
  }
  return rows;
}

TableRows table_rows(std::string_view file) {
  constexpr size_t kFooterBytes = 48;
  if (file.size() < kFooterBytes ||
      bits_at<std::uint64_t>(file, file.size() - 8) != 0xDB4775248B80FB57U)
    reject("it is cut short, or is no checkpoint's index");
  std::string_view footer = file.substr(file.size() - kFooterBytes);
  // TensorFlow writes every 16th key whole, and names each block once.
  std::int64_t room = 32 * std::ssize(file);
  take_block(file, footer, room);  // Of LevelDB's own metadata, which is empty.
  TableRows all;
  for (auto& [last_key, handle] : take_block(file, footer, room)) {
    const TableRows rows = take_block(file, handle, room);
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

// Strings follow their lengths, which are stored as varints and summed as 32-bit numbers.
Checksum strings_checksum(std::string_view bytes, std::int64_t count) {
  Checksum sum;
  for (; count > 0; --count) {
    const auto length = static_cast<std::uint32_t>(take_number(bytes));
    sum.add({reinterpret_cast<const char*>(&length), sizeof(length)});
  }
  return sum.add(bytes);
}

Slice to_slice(const proto::Slice& given) {
  Slice slice;
  for (const proto::Slice::Extent& extent : given.extent())
    slice.extents.emplace_back(extent.start(),
                               extent.has_length() ? extent.length() : Slice::kWholeAxis);
  return slice;
}

class Bundle {
 public:
  // Calls `use` with the bundle, and names the file at fault in any failure.
  template <class Use>
  static auto with(const std::string& prefix, const Use& use) {
    Bundle bundle(prefix);
    try {
      bundle.read_index();
      return use(bundle);
    } catch (const Error& error) {
      throw Error(error.code(), "cannot read the checkpoint '{}': {}", bundle.path_, error.what());
    } catch (const std::filesystem::filesystem_error& error) {
      reject("cannot read the checkpoint '{}': {}", bundle.path_, error.code().message());
    }
  }

  // An entry is taken only once. Empty if there is none.
  std::optional<proto::BundleEntry> take(const std::string& key) {
    auto found = entries_.extract(key);
    return found ? std::optional(std::move(found.mapped())) : std::nullopt;
  }

  // Without a value, unless a Tensor holds its type.
  Tensor read_tensor(const std::string& key, const proto::BundleEntry& entry) {
    const TensorType type{to_dtype(entry.dtype()), to_shape(entry.shape())};
    if (!tensors_hold(type.dtype)) {
      read_bytes(key, entry);
      return {};
    }
    if (!entry.slices().empty()) return join_slices(key, entry, type);
    if (type.bytes() != entry.size())
      reject("'{}' is {}, but has {} bytes", key, type, entry.size());
    std::ifstream shard = open_shard(key, entry);
    const Tensor tensor = Tensor::allocate(type.dtype, type.shape);
    read_checked(shard, key, entry, tensor.data<char>());
    return tensor;
  }

  std::string read_bytes(const std::string& key, const proto::BundleEntry& entry) {
    if (!entry.slices().empty()) return {};  // Each has an entry of its own.
    std::ifstream shard = open_shard(key, entry);
    std::string bytes(entry.size(), '\0');
    read_checked(shard, key, entry, bytes.data());
    return bytes;
  }

  void check_the_rest() {
    for (const auto& [key, entry] : entries_) read_bytes(key, entry);
  }

 private:
  explicit Bundle(const std::string& prefix) : prefix_(prefix), path_(prefix + ".index") {}

  void read_index() {
    const std::string index = read_file(path_, INT32_MAX);
    const TableRows rows = table_rows(index);
    if (rows.empty() || !rows[0].first.empty() ||
        !header_.ParseFromString(std::string(rows[0].second)))
      reject("it has no header");
    if (header_.endianness() != 0) reject("it is from a big-endian machine");
    for (const auto& [key, bytes] : std::span(rows).subspan(1)) {
      if (!entries_[key].ParseFromString(std::string(bytes)))
        reject("its entry for '{}' is damaged", key);
    }
  }

  std::ifstream open_shard(const std::string& key, const proto::BundleEntry& entry) {
    poll_interrupt();
    path_ = fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard_id(), header_.num_shards());
    const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path_));
    if (entry.offset() < 0 || entry.size() < 0 || entry.size() > bytes - entry.offset())
      reject("it is cut short, before the end of '{}'", key);
    return std::ifstream(path_, std::ios::binary);
  }

  static void read_checked(std::ifstream& shard, const std::string& key,
                           const proto::BundleEntry& entry, char* data) {
    if (!shard.seekg(entry.offset()).read(data, entry.size())) reject("{}", std::strerror(errno));
    const std::string_view bytes(data, entry.size());
    const Checksum sum = entry.dtype() == proto::DT_STRING
                             ? strings_checksum(bytes, to_shape(entry.shape()).elements())
                             : Checksum().add(bytes);
    if (entry.dtype() != proto::DT_VARIANT && sum.stored() != entry.crc32c())
      reject("it is damaged: the checksum of '{}' does not match. Copy or save the model again",
             key);
  }

  // The slices are read first, so that the whole is no larger than what the files hold.
  Tensor join_slices(const std::string& key, const proto::BundleEntry& entry,
                     const TensorType& type) {
    std::vector<Tensor> parts;
    std::int64_t bytes = 0;
    for (const proto::Slice& slice : entry.slices()) {
      const std::optional<proto::BundleEntry> part = take(to_slice(slice).key(key));
      if (!part || !part->slices().empty() || part->dtype() != entry.dtype())
        reject("it lacks a slice of '{}'", key);
      bytes += parts.emplace_back(read_tensor(key, *part)).bytes();
    }
    if (bytes != type.bytes()) reject("the slices of '{}' do not make up all of {}", key, type);
    Tensor whole = Tensor::filled(type.dtype, type.shape, 0);
    for (int i = 0; i < entry.slices_size(); ++i) to_slice(entry.slices(i)).paste(parts[i], whole);
    return whole;
  }

  std::string prefix_;
  std::string path_;  // The file that is being read.
  proto::BundleHeader header_;
  std::map<std::string, proto::BundleEntry> entries_;
};

}  // namespace

std::map<std::string, Tensor> read_checkpoint(const std::string& prefix,
                                              const std::set<std::string>& wanted) {
  return Bundle::with(prefix, [&](Bundle& bundle) {
    std::map<std::string, Tensor> values;
    for (const std::string& key : wanted) {
      const std::optional<proto::BundleEntry> entry = bundle.take(key);
      if (Tensor value = entry ? bundle.read_tensor(key, *entry) : Tensor(); value.has_value())
        values[key] = std::move(value);
    }
    bundle.check_the_rest();
    return values;
  });
}

std::map<int, std::string> read_object_keys(const std::string& prefix) {
  return Bundle::with(prefix, [](Bundle& bundle) {
    const std::string key = "_CHECKPOINTABLE_OBJECT_GRAPH";
    std::map<int, std::string> keys;
    const std::optional<proto::BundleEntry> entry = bundle.take(key);
    if (!entry) return keys;
    // One string: its length, the checksum of that, and its bytes.
    const std::string stored = bundle.read_bytes(key, *entry);
    std::string_view rest = stored;
    take_number(rest);
    take_bytes(rest, sizeof(std::uint32_t));
    proto::CheckpointObjects objects;
    if (!objects.ParseFromString(std::string(rest))) reject("its list of objects is damaged");
    for (int id = 0; id < objects.nodes_size(); ++id) {
      for (const proto::CheckpointObjects::Value& value : objects.nodes(id).attributes()) {
        if (value.name() == "VARIABLE_VALUE") keys[id] = value.checkpoint_key();
      }
    }
    return keys;
  });
}

}  // namespace placelab
