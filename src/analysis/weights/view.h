#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork::analysis {

/// A stored tensor as an operator sees it after transposes and reshapes. Edits return nothing when
/// their arguments are invalid or the result cannot be described by strides.
class View {
 public:
  /// `size` steps of `stride` stored elements.
  struct Run {
    uint64_t size = 1;
    uint64_t stride = 1;
    bool operator==(const Run&) const = default;
  };

  /// The tensor as it is stored. It must not be empty.
  explicit View(const Shape& shape);

  size_t rank() const { return axes_.size(); }
  uint64_t size(size_t axis) const;
  uint64_t element_count() const;

  /// The evenly spaced elements that neighbours along `axis` come from.
  Run innermost_run(size_t axis) const;

  /// An axis given as ONNX does, counting from the end if it is negative.
  std::optional<size_t> axis_at(int64_t axis) const;

  /// With an empty permutation the axes are reversed.
  std::optional<View> transposed(std::span<const int64_t> permutation) const;

  /// As ONNX's Reshape: 0 copies a dimension, and -1 takes what is left.
  std::optional<View> reshaped(std::span<const int64_t> shape) const;

  std::optional<View> flattened(int64_t axis) const;

  /// One slice across the given axes. With none given, the axes of size 1 are dropped.
  std::optional<View> without_axes(std::span<const int64_t> axes) const;

  std::optional<View> with_new_axes(std::span<const int64_t> axes) const;

  /// The elements in their order. A run that continues the next is joined to it.
  std::vector<Run> runs() const;

  bool operator==(const View&) const = default;

 private:
  /// Outermost first. An axis that merges transposed ones has several; an axis of size 1 has none.
  using Axis = std::vector<Run>;

  View() = default;
  std::optional<View> regrouped(const std::vector<uint64_t>& sizes) const;

  std::vector<Axis> axes_;
};

}  // namespace graftwork::analysis
