#include "internal/tensor/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "internal/base/scratch.h"
#include "internal/tensor/cast.h"
#include "tensor/gather.h"

namespace graftwork {
namespace {

Error bad_view(const std::string& cause) { return {ErrorCode::InvalidInput, cause}; }

/// The view's axes without those of length one, and with neighbours that run on as one merged.
std::vector<GatherAxis> merged_axes(const StridedView& view) {
  std::vector<GatherAxis> axes;
  for (size_t index = 0; index < view.shape.size(); ++index) {
    const GatherAxis axis = {.length = view.shape[index], .from = view.strides[index]};
    if (axis.length == 1) {
      continue;
    }
    if (!axes.empty() && axes.back().from == axis.from * axis.length) {
      axes.back() = {.length = axes.back().length * axis.length, .from = axis.from};
    } else {
      axes.push_back(axis);
    }
  }
  int64_t step = 1;
  for (size_t index = axes.size(); index-- > 0; step *= axes[index].length) {
    axes[index].to = step;
  }
  return axes;
}

void require_inside(const StridedView& view, uint64_t element_count) {
  const auto count = static_cast<int64_t>(element_count);
  int64_t lowest = view.first;
  int64_t highest = view.first;
  bool inside = view.first >= 0 && view.first < count;
  for (size_t axis = 0; axis < view.shape.size() && inside; ++axis) {
    int64_t reach = 0;
    inside = !__builtin_mul_overflow(view.shape[axis] - 1, view.strides[axis], &reach) &&
             reach < count && reach > -count;
    (reach < 0 ? lowest : highest) += inside ? reach : 0;
  }
  if (!inside || lowest < 0 || highest >= count) {
    throw bad_view("a view reaches outside its tensor");
  }
}

class ViewSource final : public ByteSource {
 public:
  ViewSource(uint64_t size, SourcePtr whole, size_t width, GatherBox view)
      : ByteSource(size), whole_(std::move(whole)), width_(width), view_(std::move(view)) {}

  std::vector<ScatteredRange> scattered_ranges() const override {
    const bool is_in_order = std::ranges::is_sorted(
        view_.axes, std::greater<>(), [](const GatherAxis& axis) { return std::abs(axis.from); });
    if (is_in_order && whole_->scattered_ranges().empty()) {
      return {};
    }
    return {{0, size(), view_.axes.front().to * width_}};
  }

 private:
  /// The longest box that starts at element `begin` and ends by `end`.
  GatherBox box_at(int64_t begin, int64_t end) const {
    GatherBox box = {.first = view_.first};
    for (const GatherAxis& axis : view_.axes) {
      const int64_t position = begin / axis.to % axis.length;
      const int64_t length = std::min(axis.length - position, (end - begin) / axis.to);
      box.first += position * axis.from;
      if (!box.axes.empty() || (begin % axis.to == 0 && length > 0)) {
        box.axes.push_back({.length = length, .from = axis.from, .to = axis.to});
      }
    }
    return box;
  }

  void read_range(uint64_t offset, Bytes out) const override {
    const auto element_at = [&](uint64_t byte) { return static_cast<int64_t>(byte / width_); };
    const uint64_t stop = offset + out.size();
    for (int64_t begin = element_at(offset); begin * width_ < stop;) {
      // An element that the range cuts through is a box of its own.
      const bool is_cut = begin * width_ < offset || begin == element_at(stop);
      const GatherBox box = box_at(begin, is_cut ? begin + 1 : element_at(stop));
      const int64_t count = box.axes.front().length * box.axes.front().to;
      fill_overlap(begin * width_, count * width_, out, offset,
                   [&](Bytes part) { gather(*whole_, width_, box, part); });
      begin += count;
    }
  }

  SourcePtr whole_;
  size_t width_;
  GatherBox view_;
};

/// Elements under 8 bits are rearranged as a byte each.
Tensor view_packed(const Tensor& tensor, const StridedView& view) {
  const DType codes = bits_of(tensor.dtype()) == 4 ? DType::UInt4 : DType::UInt2;
  const Tensor bytes = cast_tensor({codes, tensor.shape(), tensor.source()}, DType::UInt8);
  return {tensor.dtype(), view.shape, cast_tensor(view_tensor(bytes, view), codes).source()};
}

}  // namespace

StridedView StridedView::of(const Shape& shape) {
  StridedView view = {.shape = shape, .strides = std::vector<int64_t>(shape.size(), 1)};
  for (size_t axis = shape.size(); axis-- > 1;) {
    view.strides[axis - 1] = view.strides[axis] * shape[axis];
  }
  return view;
}

bool has_views(DType dtype) { return bits_of(dtype) != 0 && kind_of(dtype) != DTypeKind::Unknown; }

Tensor view_tensor(const Tensor& tensor, const StridedView& view) {
  const DType dtype = tensor.dtype();
  if (!has_views(dtype) || view.strides.size() != view.shape.size()) {
    throw bad_view(fmt::format("these {} elements cannot be rearranged", name_of(dtype)));
  }
  const uint64_t size = dense_byte_size(dtype, view.shape);
  if (size == 0) {
    return {dtype, view.shape, memory_source("")};
  }
  require_inside(view, tensor.element_count());
  std::vector<GatherAxis> axes = merged_axes(view);
  const bool is_one_run = axes.empty() || (axes.size() == 1 && axes.front().from == 1);
  if (is_one_run && count_elements(view.shape) == tensor.element_count()) {
    return reshape_tensor(tensor, view.shape);
  }
  if (bits_of(dtype) < 8) {
    return view_packed(tensor, view);
  }
  const size_t width = bits_of(dtype) / 8;
  if (is_one_run) {
    return {dtype, view.shape, slice_source(tensor.source(), view.first * width, size)};
  }
  GatherBox whole = {.first = view.first, .axes = std::move(axes)};
  return {dtype, view.shape,
          std::make_shared<ViewSource>(size, tensor.source(), width, std::move(whole))};
}

Tensor transpose_tensor(const Tensor& tensor, std::span<const int64_t> permutation) {
  std::vector<int64_t> axes(tensor.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(permutation, axes)) {
    throw bad_view("the permutation does not name each axis once");
  }
  const StridedView plain = StridedView::of(tensor.shape());
  StridedView view;
  for (const int64_t axis : permutation) {
    view.shape.push_back(plain.shape[axis]);
    view.strides.push_back(plain.strides[axis]);
  }
  return view_tensor(tensor, view);
}

Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape) {
  const StridedView plain = StridedView::of(tensor.shape());
  StridedView view = {.shape = shape, .strides = std::vector<int64_t>(shape.size())};
  for (size_t back = 1; back <= plain.shape.size(); ++back) {
    const int64_t length = plain.shape[plain.shape.size() - back];
    if (back > shape.size() || (length != 1 && length != shape[shape.size() - back])) {
      throw bad_view(fmt::format("{} does not broadcast to {}", format_shape(tensor.shape()),
                                 format_shape(shape)));
    }
    view.strides[shape.size() - back] = length == 1 ? 0 : plain.strides[plain.shape.size() - back];
  }
  return view_tensor(tensor, view);
}

Tensor reshape_tensor(const Tensor& tensor, const Shape& shape) {
  if (count_elements(shape) != tensor.element_count()) {
    throw bad_view(fmt::format("{} cannot be reshaped to {}", format_shape(tensor.shape()),
                               format_shape(shape)));
  }
  return {tensor.dtype(), shape, tensor.source()};
}

}  // namespace graftwork
