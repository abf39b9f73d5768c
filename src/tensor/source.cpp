#include "graftwork/tensor/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "internal/base/checked.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/rope.h"
#include "internal/tensor/window.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

void check_range(uint64_t offset, uint64_t length, uint64_t size) {
  if (!range_fits(offset, length, size)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} bytes at offset {} lie outside a source of {} bytes", length,
                            offset, size));
  }
}

class MemorySource final : public ByteSource {
 public:
  MemorySource(ConstBytes bytes, std::shared_ptr<const void> owner)
      : ByteSource(bytes.size()), bytes_(bytes), owner_(std::move(owner)) {}

  ConstBytes resident_bytes() const override { return bytes_; }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    std::memcpy(out.data(), &bytes_[offset], out.size());
  }

  ConstBytes bytes_;
  std::shared_ptr<const void> owner_;
};

class FileSource final : public ByteSource {
 public:
  explicit FileSource(std::shared_ptr<const InputFile> file)
      : ByteSource(file->size()), file_(std::move(file)) {}

  const std::shared_ptr<const InputFile>& file() const { return file_; }

 private:
  void read_range(uint64_t offset, Bytes out) const override { file_->read(offset, out); }

  std::shared_ptr<const InputFile> file_;
};

class SliceSource final : public DerivedSource {
 public:
  SliceSource(SourcePtr whole, uint64_t offset, uint64_t length)
      : DerivedSource(length, depth_of(*whole), scattered_row_bytes_of(*whole)),
        whole_(std::move(whole)),
        start_(offset) {
    if (const auto* const slice = dynamic_cast<const SliceSource*>(whole_.get())) {
      start_ += slice->start_;
      whole_ = SourcePtr(slice->whole_);
    }
  }

  bool is_readable() const override { return whole_->is_readable(); }
  const ByteSource& whole() const { return *whole_; }
  uint64_t start() const { return start_; }

 private:
  void read_range(uint64_t offset, Bytes out) const override { whole_->read(start_ + offset, out); }

  SourcePtr whole_;
  uint64_t start_;
};

class UnreadableSource final : public ByteSource {
 public:
  UnreadableSource(uint64_t size, Error reason) : ByteSource(size), reason_(std::move(reason)) {}

  bool is_readable() const override { return false; }

 private:
  void read_range(uint64_t /*offset*/, Bytes /*out*/) const override { throw Error(reason_); }

  Error reason_;
};

class JoinedSource final : public ByteSource {
 public:
  struct Part {
    uint64_t start = 0;
    SourcePtr source;
  };

  JoinedSource(uint64_t size, std::vector<Part> parts)
      : ByteSource(size), parts_(std::move(parts)) {}

  std::vector<ScatteredRange> scattered_ranges() const override {
    std::vector<ScatteredRange> ranges;
    for (const Part& part : parts_) {
      for (const ScatteredRange& range : part.source->scattered_ranges()) {
        ranges.push_back({part.start + range.begin, part.start + range.end, range.row_bytes});
      }
    }
    return ranges;
  }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    auto part = std::ranges::upper_bound(parts_, offset, {}, &Part::start) - 1;
    for (; !out.empty(); ++part) {
      const uint64_t within = offset - part->start;
      const size_t length = std::min<uint64_t>(out.size(), part->source->size() - within);
      part->source->read(within, out.first(length));
      offset += length;
      out = out.subspan(length);
    }
  }

  std::vector<Part> parts_;
};

}  // namespace

uint64_t ScatteredRange::read_size(uint64_t limit) const {
  const uint64_t unit = row_bytes <= limit ? row_bytes : 1;
  const uint64_t units = std::max<uint64_t>(divide_up(end - begin, unit), 1);
  return divide_up(units, divide_up(units, limit / unit)) * unit;
}

void ByteSource::read(uint64_t offset, Bytes out) const {
  check_range(offset, out.size(), size_);
  if (!out.empty()) {
    read_range(offset, out);
  }
}

std::string ByteSource::read_string(uint64_t offset, size_t length) const {
  check_range(offset, length, size_);
  std::string bytes(length, '\0');
  read(offset, writable_bytes_of(bytes));
  return bytes;
}

Window::Window(const ByteSource& source, uint64_t offset, size_t size) {
  check_range(offset, size, source.size());
  if (const ConstBytes all = source.resident_bytes(); !all.empty()) {
    bytes_ = all.subspan(offset, size);
    return;
  }
  const Bytes copy = copy_.emplace(size).bytes();
  source.read(offset, copy);
  bytes_ = copy;
}

SourcePtr memory_source(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return borrowed_source(bytes_of(*owner), owner);
}

SourcePtr borrowed_source(ConstBytes bytes, std::shared_ptr<const void> owner) {
  return std::make_shared<MemorySource>(bytes, std::move(owner));
}

SourcePtr file_source(std::shared_ptr<const InputFile> file) {
  return std::make_shared<FileSource>(std::move(file));
}

SourcePtr slice_source(SourcePtr whole, uint64_t offset, uint64_t length) {
  check_range(offset, length, whole->size());
  return std::make_shared<SliceSource>(std::move(whole), offset, length);
}

std::optional<FileRange> file_range_of(const ByteSource& source) {
  const auto* const slice = dynamic_cast<const SliceSource*>(&source);
  const auto* const file =
      dynamic_cast<const FileSource*>(slice != nullptr ? &slice->whole() : &source);
  if (file == nullptr) {
    return std::nullopt;
  }
  return FileRange{file->file(), slice != nullptr ? slice->start() : 0};
}

SourcePtr unreadable_source(uint64_t size, Error reason) {
  return std::make_shared<UnreadableSource>(size, std::move(reason));
}

void Rope::append(std::string_view bytes) {
  if (pieces_.empty()) {
    pieces_.emplace_back();
  }
  pieces_.back().bytes += bytes;
  size_ = checked_add(size_, bytes.size());
}

void Rope::append(SourcePtr source) {
  size_ = checked_add(size_, source->size());
  pieces_.push_back({.source = std::move(source)});
}

void Rope::append(Rope&& other) {
  Rope taken = std::move(other);
  for (Piece& piece : taken.pieces_) {
    if (piece.source) {
      append(std::move(piece.source));
    }
    append(piece.bytes);
  }
}

void Rope::pad_to(uint64_t alignment) {
  append(std::string(round_up(size_, alignment) - size_, '\0'));
}

SourcePtr Rope::finish() && {
  std::vector<JoinedSource::Part> parts;
  uint64_t start = 0;
  for (Piece& piece : pieces_) {
    for (const SourcePtr& source : {piece.source, memory_source(std::move(piece.bytes))}) {
      if (source && source->size() != 0) {
        parts.push_back({.start = start, .source = source});
        start += source->size();
      }
    }
  }
  return std::make_shared<JoinedSource>(size_, std::move(parts));
}

}  // namespace graftwork
