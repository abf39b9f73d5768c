#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graftwork/tensor/source.h"

namespace graftwork {

/// For one thread.
class ZipArchive {
 public:
  /// `kind` is what errors call it, such as ".npz file".
  ZipArchive(SourcePtr bytes, std::string kind);
  ~ZipArchive();
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;

  std::vector<std::string> names() const;
  bool has(const std::string& name) const;

  /// A small member, with its checksum tested.
  std::string text(const std::string& name) const;

  /// A stored member is a range of the archive, and a deflated one is unpacked into a temporary
  /// file. Either outlives this object, and has had its checksum tested.
  SourcePtr member(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graftwork
