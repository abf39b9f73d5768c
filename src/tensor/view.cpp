#include "internal/tensor/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "internal/base/scratch.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/spill.h"
#include "tensor/compose.h"
#include "tensor/derived_source.h"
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

/// Whether reading the view from start to end goes through its source in one direction.
bool keeps_order(std::vector<GatherAxis> axes) {
  std::erase_if(axes, [](const GatherAxis& axis) { return axis.from == 0; });
  return std::ranges::is_sorted(axes, std::greater<>(),
                                [](const GatherAxis& axis) { return std::abs(axis.from); });
}

SourcePtr view_source(const SourcePtr& whole, size_t width, const StridedView& view);

class ViewSource final : public DerivedSource {
 public:
  ViewSource(uint64_t size, SourcePtr whole, size_t width, GatherBox view)
      : DerivedSource(size, depth_of(*whole) + 1,
                      keeps_order(view.axes) && scattered_row_bytes_of(*whole) == 0
                          ? 0
                          : view.axes.front().to * width),
        whole_(std::move(whole)),
        width_(width),
        view_(std::move(view)) {}

  SourcePtr merged_with(const StridedView& view, unsigned bits,
                        TensorStore* /*store*/) const override {
    const std::optional<StridedView> both =
        bits == width_ * 8 ? compose_views({view.first, merged_axes(view)}, view_) : std::nullopt;
    return both ? view_source(whole_, width_, *both) : nullptr;
  }

  std::optional<Permutation> permutation(DType dtype) const {
    std::vector<GatherAxis> axes = view_.axes;
    std::ranges::sort(axes, {}, &GatherAxis::from);
    int64_t covered = 1;
    for (const GatherAxis& axis : axes) {
      covered = axis.from == covered ? covered * axis.length : 0;
    }
    if (bits_of(dtype) != width_ * 8 || covered * width_ != whole_->size() ||
        depth_of(*whole_) != 0) {
      return std::nullopt;
    }
    Permutation result = {{dtype, {covered}, whole_}};
    for (const GatherAxis& axis : view_.axes) {
      result.view.shape.push_back(axis.length);
      result.view.strides.push_back(axis.from);
    }
    return result;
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

bool is_one_run(const std::vector<GatherAxis>& axes) {
  return axes.empty() || (axes.size() == 1 && axes.front().from == 1);
}

SourcePtr view_source(const SourcePtr& whole, size_t width, const StridedView& view) {
  const uint64_t size = count_elements(view.shape) * width;
  GatherBox box = {.first = view.first, .axes = merged_axes(view)};
  if (is_one_run(box.axes)) {
    return slice_source(whole, view.first * width, size);
  }
  return std::make_shared<ViewSource>(size, whole, width, std::move(box));
}

/// A type of the same width whose every bit pattern survives a cast to a wider type and back.
DType carrier_of(DType packed) {
  switch (bits_of(packed)) {
    case 2:
      return DType::UInt2;
    case 4:
      return DType::UInt4;
    default:
      return DType::Float6E2M3;
  }
}

}  // namespace

std::optional<Permutation> as_permutation(const Tensor& tensor) {
  const auto* const view = dynamic_cast<const ViewSource*>(tensor.source().get());
  return view != nullptr ? view->permutation(tensor.dtype()) : std::nullopt;
}

Tensor unpack_elements(const Tensor& tensor) {
  if (bits_of(tensor.dtype()) >= 8) {
    return tensor;
  }
  const DType carrier = carrier_of(tensor.dtype());
  return cast_tensor({carrier, tensor.shape(), tensor.source()},
                     is_integer(carrier) ? DType::UInt8 : DType::Float8E4M3FN);
}

Tensor pack_elements(const Tensor& unpacked, DType dtype) {
  if (bits_of(dtype) >= 8) {
    return unpacked;
  }
  return {dtype, unpacked.shape(), cast_tensor(unpacked, carrier_of(dtype)).source()};
}

StridedView StridedView::of(const Shape& shape) {
  StridedView view = {.shape = shape, .strides = std::vector<int64_t>(shape.size(), 1)};
  for (size_t axis = shape.size(); axis-- > 1;) {
    view.strides[axis - 1] = view.strides[axis] * shape[axis];
  }
  return view;
}

bool has_views(DType dtype) { return bits_of(dtype) != 0 && kind_of(dtype) != DTypeKind::Unknown; }

Tensor view_tensor(const Tensor& tensor, const StridedView& view, TensorStore* store) {
  const DType dtype = tensor.dtype();
  if (!has_views(dtype) || view.strides.size() != view.shape.size()) {
    throw bad_view(fmt::format("these {} elements cannot be rearranged", name_of(dtype)));
  }
  if (dense_byte_size(dtype, view.shape) == 0) {
    return {dtype, view.shape, memory_source("")};
  }
  require_inside(view, tensor.element_count());
  const bool is_a_range = is_one_run(merged_axes(view));
  if (is_a_range && count_elements(view.shape) == tensor.element_count()) {
    return reshape_tensor(tensor, view.shape);
  }
  if (const auto* const derived = dynamic_cast<const DerivedSource*>(tensor.source().get())) {
    if (SourcePtr merged = derived->merged_with(view, bits_of(dtype), store)) {
      return {dtype, view.shape, std::move(merged)};
    }
  }
  const Tensor whole =
      unpack_elements(store == nullptr || is_a_range ? tensor : store->in_order(tensor));
  const SourcePtr source = view_source(whole.source(), bits_of(whole.dtype()) / 8, view);
  return pack_elements({whole.dtype(), view.shape, source}, dtype);
}

Tensor transpose_tensor(const Tensor& tensor, std::span<const int64_t> permutation,
                        TensorStore* store) {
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
  return view_tensor(tensor, view, store);
}

Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape, TensorStore* store) {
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
  return view_tensor(tensor, view, store);
}

Tensor reshape_tensor(const Tensor& tensor, const Shape& shape) {
  if (count_elements(shape) != tensor.element_count()) {
    throw bad_view(fmt::format("{} cannot be reshaped to {}", format_shape(tensor.shape()),
                               format_shape(shape)));
  }
  return {tensor.dtype(), shape, tensor.source()};
}

int lazy_depth(const Tensor& tensor) { return DerivedSource::depth_of(*tensor.source()); }

uint64_t sequential_read_size(const Tensor& tensor) {
  return uint64_t{DerivedSource::scattered_row_bytes_of(*tensor.source()) != 0 ? 16U : 1U} << 20;
}

}  // namespace graftwork
