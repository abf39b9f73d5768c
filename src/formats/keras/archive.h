#pragma once

#include <memory>
#include <string>

#include "graftwork/tensor/source.h"

namespace graftwork::keras {

/// A zip archive, for one thread.
class Archive {
 public:
  explicit Archive(SourcePtr bytes);
  ~Archive();
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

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

}  // namespace graftwork::keras
