#include "internal/tensor/assemble.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

/// The elements of a part keep their order in the whole, so those in a range of the whole are a
/// range of the part: one read, which is then spread out.
class AssembledSource final : public ByteSource {
 public:
  AssembledSource(DType dtype, Shape shape, std::vector<TensorPart> parts)
      : ByteSource(dense_byte_size(dtype, shape)),
        shape_(std::move(shape)),
        strides_(StridedView::of(shape_).strides),
        width_(bits_of(dtype) / 8),
        parts_(std::move(parts)) {}

 private:
  /// How many of the part's elements come before that element of the whole.
  uint64_t count_before(const TensorPart& part, uint64_t element) const {
    uint64_t count = 0;
    uint64_t block = part.tensor.element_count();
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t length = part.tensor.shape()[axis];
      const int64_t index = static_cast<int64_t>(element / strides_[axis]) - part.start[axis];
      element %= strides_[axis];
      block /= length;
      count += block * std::clamp<int64_t>(index, 0, length);
      if (index < 0 || index >= length) {
        break;
      }
    }
    return count;
  }

  uint64_t place_of(const TensorPart& part, uint64_t own_element) const {
    uint64_t place = 0;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      const int64_t length = part.tensor.shape()[axis];
      place += (part.start[axis] + own_element % length) * strides_[axis];
      own_element /= length;
    }
    return place;
  }

  /// How many of the part's elements in a row are neighbours in the whole too.
  uint64_t run_length(const TensorPart& part) const {
    uint64_t length = 1;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      length *= part.tensor.shape()[axis];
      if (part.tensor.shape()[axis] != shape_[axis]) {
        break;
      }
    }
    return length;
  }

  void read_range(uint64_t offset, Bytes out) const override {
    for (const TensorPart& part : parts_) {
      const uint64_t first = count_before(part, offset / width_);
      const uint64_t end = count_before(part, divide_up(offset + out.size(), width_));
      if (first == end) {
        continue;
      }
      const Scratch own((end - first) * width_);
      part.tensor.source()->read(first * width_, own.bytes());
      const uint64_t run = run_length(part);
      for (uint64_t element = first; element < end;) {
        const uint64_t count = std::min(run - element % run, end - element);
        copy_overlap(own.bytes().subspan((element - first) * width_, count * width_),
                     place_of(part, element) * width_, out, offset);
        element += count;
      }
    }
  }

  Shape shape_;
  std::vector<int64_t> strides_;
  uint64_t width_;
  std::vector<TensorPart> parts_;
};

bool lies_within(const TensorPart& part, const Shape& shape) {
  if (part.start.size() != shape.size() || part.tensor.shape().size() != shape.size()) {
    return false;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!range_fits(part.start[axis], part.tensor.shape()[axis], shape[axis])) {
      return false;
    }
  }
  return true;
}

bool overlap(const TensorPart& left, const TensorPart& right) {
  for (size_t axis = 0; axis < left.start.size(); ++axis) {
    if (left.start[axis] + left.tensor.shape()[axis] <= right.start[axis] ||
        right.start[axis] + right.tensor.shape()[axis] <= left.start[axis]) {
      return false;
    }
  }
  return true;
}

Error wrong_parts(const Shape& shape) {
  return {ErrorCode::InvalidInput,
          fmt::format("its parts do not make up a tensor of shape {}", format_shape(shape))};
}

/// The parts must not overlap.
Tensor from_parts(DType dtype, const Shape& shape, std::vector<TensorPart> parts) {
  uint64_t count = 0;
  for (const TensorPart& part : parts) {
    if (part.tensor.dtype() != dtype || !lies_within(part, shape)) {
      throw wrong_parts(shape);
    }
    count = checked_add(count, part.tensor.element_count());
  }
  if (count != count_elements(shape)) {
    throw wrong_parts(shape);
  }
  if (parts.size() == 1) {
    return parts.front().tensor;
  }
  if (bits_of(dtype) < 8) {
    throw Error(ErrorCode::Unsupported, name_of(dtype) + " tensors cannot be joined");
  }
  std::erase_if(parts, [](const TensorPart& part) { return part.tensor.element_count() == 0; });
  return {dtype, shape, std::make_shared<AssembledSource>(dtype, shape, std::move(parts))};
}

}  // namespace

Tensor assemble_tensor(DType dtype, const Shape& shape, std::vector<TensorPart> parts) {
  Tensor whole = from_parts(dtype, shape, parts);
  std::ranges::sort(parts, {}, &TensorPart::start);
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    if (std::any_of(part + 1, parts.end(),
                    [&](const auto& each) { return overlap(*part, each); })) {
      throw wrong_parts(shape);
    }
  }
  return whole;
}

}  // namespace graftwork
