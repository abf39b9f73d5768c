#include "internal/formats/tensorflow/checkpoint.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "formats/tensorflow/checksum.h"
#include "formats/tensorflow/messages.h"
#include "formats/tensorflow/table.h"
#include "internal/base/checked.h"
#include "internal/formats/detect.h"
#include "internal/formats/inner_path.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/file_source.h"

// V2 is a table PREFIX.index that points into PREFIX.data-*. V1 is one table for each shard, which
// holds the tensors itself.
namespace graftwork::tf {
namespace fs = std::filesystem;
namespace {

constexpr int64_t kMostShards = 99'999;
constexpr uint64_t kStringChecksumBytes = 4;

struct HeaderField {
  enum : uint8_t { kShards = 1, kIsBigEndian = 2 };
};

struct EntryField {
  enum : uint8_t { kType = 1, kShape, kShard, kOffset, kSize, kChecksum, kSlices };
};

struct SlicesField {
  enum : uint8_t { kListing = 1, kData = 2 };
};

struct ListedField {
  enum : uint8_t { kName = 1, kShape = 2, kType = 3 };
};

struct DataField {
  enum : uint8_t { kName = 1, kSlice = 2, kTensor = 3 };
};

/// A length of -1 stands for the whole dimension.
struct Slice {
  Shape starts;
  Shape lengths;

  Shape shape_within(const Shape& whole) const {
    if (lengths.size() != whole.size()) {
      throw Error(ErrorCode::InvalidInput, "has a slice of another rank");
    }
    Shape shape = lengths;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] == -1 ? whole[axis] : shape[axis];
    }
    return shape;
  }
};

Slice read_slice(const wire::Message& message) {
  Slice slice;
  for (const wire::Message& extent : message.children(1)) {
    slice.starts.push_back(extent.integer(1));
    slice.lengths.push_back(extent.has(2) ? extent.integer(2) : -1);
  }
  return slice;
}

/// In as few bytes n as hold 7n bits, big-endian, with the top n bits flipped: keys sort by value.
std::string ordered_number(int64_t number) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const auto length =
      static_cast<unsigned>(std::min<uint64_t>(std::bit_width(magnitude) / 7 + 1, 8));
  const uint64_t bits =
      static_cast<uint64_t>(number) ^ (((uint64_t{1} << length) - 1) << 7 * length);
  std::string bytes;
  for (unsigned index = length; index-- > 0;) {
    bytes += static_cast<char>(bits >> 8 * index);
  }
  return bytes;
}

std::string key_of(const std::string& name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xFF') {
      key += static_cast<char>(~letter);
    }
  }
  key += {'\0', '\1'};
  key += slice.starts.empty() ? std::string(1, '\0')
                              : std::string{'\1', static_cast<char>(slice.starts.size())};
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    key += ordered_number(slice.starts[axis]) + ordered_number(slice.lengths[axis]);
  }
  return key;
}

/// A fault in one tensor shows when that is read, so that it does no harm to the others.
template <typename Make>
Tensor or_unreadable(Type type, const Shape& shape, const fs::path& file, const std::string& name,
                     const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    const DType dtype = to_dtype(type);
    return {dtype, shape,
            unreadable_source(
                std::max<uint64_t>(dense_byte_size(dtype, shape), bits_of(dtype) == 0 ? 1 : 0),
                error.located(file, describe("tensor", name)))};
  }
}

std::shared_ptr<const InputFile> open_part(const fs::path& path, Checkpoint& checkpoint) {
  const fs::path resolved =
      resolve_inner_path(path.filename().string(), folder_of(path),
                         checkpoint.files.empty() ? path : checkpoint.files.front()->path());
  auto file = std::make_shared<InputFile>(resolved, InputFile::hold_for(checkpoint.files.size()));
  refuse_lfs_pointer(*file);
  checkpoint.files.push_back(file);
  return file;
}

class BundleReader {
 public:
  BundleReader(const fs::path& prefix, Checkpoint& checkpoint) : checkpoint_(&checkpoint) {
    index_ = open_part(prefix.string() + ".index", checkpoint);
    for_each_entry(file_source(index_), [&](const std::string& key, const SourcePtr& value) {
      entries_.emplace(key, wire::Message(value).bytes_except());
    });
    const wire::Message header(entries_[""]);
    const int64_t count = header.integer(HeaderField::kShards);
    if (count < 1 || count > kMostShards || header.integer(HeaderField::kIsBigEndian) != 0) {
      throw Error(ErrorCode::Unsupported, "is not the index of a little-endian checkpoint");
    }
    for (int64_t shard = 0; shard < count; ++shard) {
      shards_.push_back(open_part(
          fmt::format("{}.data-{:05}-of-{:05}", prefix.string(), shard, count), checkpoint));
    }
  }

  void read_tensors() const {
    for (const auto& [name, bytes] : entries_) {
      if (!name.empty() && name.front() != '\0') {
        checkpoint_->tensors.emplace(name, read_entry(name, wire::Message(bytes)));
      }
    }
  }

 private:
  SavedTensor read_entry(const std::string& name, const wire::Message& entry) const {
    const auto type = static_cast<Type>(entry.integer(EntryField::kType));
    const Shape shape = read_whole_shape(entry.child(EntryField::kShape));
    const auto read = [&] {
      return entry.has(EntryField::kSlices) ? read_slices(name, entry, shape)
                                            : read_stored(name, entry);
    };
    return {type, or_unreadable(type, shape, index_->path(), name, read)};
  }

  Tensor read_slices(const std::string& name, const wire::Message& entry,
                     const Shape& shape) const {
    std::vector<TensorPart> parts;
    for (const wire::Message& message : entry.children(EntryField::kSlices)) {
      const Slice slice = read_slice(message);
      const auto stored = entries_.find(key_of(name, slice));
      if (stored == entries_.end()) {
        throw Error(ErrorCode::InvalidInput, "lacks one of its slices");
      }
      parts.push_back({slice.starts, read_stored(name, wire::Message(stored->second))});
    }
    const DType dtype = to_dtype(static_cast<Type>(entry.integer(EntryField::kType)));
    return assemble_tensor(dtype, shape, std::move(parts));
  }

  Tensor read_stored(const std::string& name, const wire::Message& entry) const {
    const auto shard = static_cast<uint64_t>(entry.integer(EntryField::kShard));
    if (shard >= shards_.size()) {
      throw Error(ErrorCode::InvalidInput, "is in a shard that the checkpoint does not have");
    }
    const auto fault = [&](const char* cause) {
      return Error(ErrorCode::InvalidInput,
                   fmt::format("{}; download or copy the file again", cause),
                   shards_[shard]->path(), describe("tensor", name));
    };
    const auto offset = static_cast<uint64_t>(entry.integer(EntryField::kOffset));
    const auto size = static_cast<uint64_t>(entry.integer(EntryField::kSize));
    if (!range_fits(offset, size, shards_[shard]->size())) {
      throw fault("lies past the end of the file, which is cut off");
    }
    const SourcePtr bytes = slice_source(file_source(shards_[shard]), offset, size);
    const DType dtype = to_dtype(static_cast<Type>(entry.integer(EntryField::kType)));
    const Shape shape = read_whole_shape(entry.child(EntryField::kShape));
    const auto expected = static_cast<uint32_t>(entry.integer(EntryField::kChecksum));
    if (dtype != DType::String) {
      return {dtype, shape, checked_source(bytes, expected, fault("fails its checksum"))};
    }
    Tensor strings = read_strings(bytes, shape, kStringChecksumBytes);
    if (!checksums_agree(checksum_of_strings(strings, *bytes), expected)) {
      throw fault("fails its checksum");
    }
    return strings;
  }

  /// It covers each length as 32 bits, and then all that is stored after the lengths.
  static uint32_t checksum_of_strings(const Tensor& strings, const ByteSource& stored) {
    Checksum checksum;
    uint64_t tail = kStringChecksumBytes;
    for (const std::string& text : strings.leading_strings(strings.element_count())) {
      const auto length = static_cast<uint32_t>(text.size());
      checksum.add(std::as_bytes(std::span(&length, 1)));
      tail += length;
    }
    tail = std::min(tail, stored.size());
    return checksum.add(bytes_of(stored.read_string(stored.size() - tail, tail))).masked();
  }

  Checkpoint* checkpoint_;
  std::shared_ptr<const InputFile> index_;
  std::vector<std::shared_ptr<const InputFile>> shards_;
  std::map<std::string, std::string> entries_;
};

class SlicesReader {
 public:
  void read_shard(const std::shared_ptr<const InputFile>& file) {
    for_each_entry(file_source(file), [&](const std::string& /*key*/, const SourcePtr& value) {
      const wire::Message entry(value);
      for (const wire::Message& listed : entry.child(SlicesField::kListing).children(1)) {
        Pieces& pieces = tensors_[listed.text(ListedField::kName)];
        pieces.type = static_cast<Type>(listed.integer(ListedField::kType));
        pieces.shape = read_whole_shape(listed.child(ListedField::kShape));
      }
      for (const wire::Message& data : entry.children(SlicesField::kData)) {
        add_slice(data);
      }
    });
  }

  void finish(Checkpoint& checkpoint) const {
    for (const auto& [name, pieces] : tensors_) {
      const auto assemble = [&] {
        return assemble_tensor(to_dtype(pieces.type), pieces.shape, pieces.parts);
      };
      checkpoint.tensors[name] = {
          pieces.type, or_unreadable(pieces.type, pieces.shape, checkpoint.name, name, assemble)};
    }
  }

 private:
  struct Pieces {
    Type type = Type::Invalid;
    Shape shape;
    std::vector<TensorPart> parts;
  };

  void add_slice(const wire::Message& data) {
    const std::string name = data.text(DataField::kName);
    Pieces& pieces = tensors_[name];
    const Slice slice = read_slice(data.child(DataField::kSlice));
    try {
      for (const SourcePtr& values : data.sources(DataField::kTensor)) {
        pieces.parts.push_back(
            {slice.starts, read_tensor(values, pieces.type, slice.shape_within(pieces.shape))});
      }
    } catch (const Error& error) {
      throw error.located({}, describe("tensor", name));
    }
  }

  std::map<std::string, Pieces> tensors_;
};

/// How many shards a V1 checkpoint with that prefix says it has; 0 if there is none.
int count_v1_shards(const fs::path& prefix) {
  const RE2 shard(RE2::QuoteMeta(prefix.filename().string()) + R"(-\d{5}-of-(\d{5}))", RE2::Latin1);
  std::error_code ignored;
  int most = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of(prefix), ignored)) {
    if (int count = 0; RE2::FullMatch(entry.path().filename().string(), shard, &count)) {
      most = std::max(most, count);
    }
  }
  return most;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

void load_v1(const fs::path& prefix, Checkpoint& checkpoint) {
  std::vector<fs::path> shards = {prefix};
  if (const int count = is_file(prefix) ? 0 : count_v1_shards(prefix); count != 0) {
    checkpoint.name += fmt::format("-{}-of-{:05}", std::string(5, '?'), count);
    shards.clear();
    for (int shard = 0; shard < count; ++shard) {
      shards.emplace_back(fmt::format("{}-{:05}-of-{:05}", prefix.string(), shard, count));
    }
  }
  SlicesReader reader;
  for (const fs::path& shard : shards) {
    reader.read_shard(open_part(shard, checkpoint));
  }
  reader.finish(checkpoint);
}

}  // namespace

bool has_checkpoint(const fs::path& prefix) {
  return is_file(prefix.string() + ".index") || count_v1_shards(prefix) != 0 ||
         (is_file(prefix) && is_table(*file_source(std::make_shared<InputFile>(prefix))));
}

Checkpoint load_checkpoint(const fs::path& prefix) {
  Checkpoint checkpoint = {.name = fs::absolute(prefix).string()};
  try {
    if (is_file(prefix.string() + ".index")) {
      BundleReader(prefix, checkpoint).read_tensors();
    } else {
      load_v1(prefix, checkpoint);
    }
  } catch (const Error& error) {
    const bool is_v2 = is_file(prefix.string() + ".index");
    throw error.located(checkpoint.files.empty()
                            ? prefix
                            : (is_v2 ? checkpoint.files.front() : checkpoint.files.back())->path());
  }
  return checkpoint;
}

}  // namespace graftwork::tf
