#pragma once

#include "graftwork/tensor/source.h"

namespace graftwork {

/// Bytes and sources laid end to end: the plan of a file that has not been written yet.
class Rope {
 public:
  uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  void append(SourcePtr source);
  void append(Rope&& other);

  /// Appends zeros up to the next multiple of `alignment`.
  void pad_to(uint64_t alignment);

  SourcePtr finish() &&;

 private:
  struct Piece {
    SourcePtr source;
    std::string bytes;  ///< They follow the source.
  };

  std::vector<Piece> pieces_;
  uint64_t size_ = 0;
};

}  // namespace graftwork
