#include "internal/quant/linear.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"

namespace graftwork::quant {
namespace {

/// For how many elements the scale's index grows evenly, and by how much.
struct Run {
  uint64_t length = 0;
  uint64_t stride = 0;
};

/// In groups of a fixed size, which compilers vectorize.
template <typename Change>
void change_each(std::span<float> values, const Change& change) {
  std::array<float, 8> group = {};
  size_t done = 0;
  for (; done + group.size() <= values.size(); done += group.size()) {
    for (size_t lane = 0; lane < group.size(); ++lane) {
      group[lane] = change(values[done + lane], done + lane);
    }
    std::memcpy(&values[done], group.data(), sizeof group);
  }
  for (; done < values.size(); ++done) {
    values[done] = change(values[done], done);
  }
}

/// The codes are seen as [outer, length, inner], and the scales as [outer, blocks, inner], where
/// outer and inner are 1 unless there are blocks.
class LinearMap {
 public:
  explicit LinearMap(const LinearCodes& stored)
      : codes_(cast_tensor(stored.codes, DType::Float32)),
        scales_(cast_tensor(stored.scales, DType::Float32)),
        inner_(codes_.element_count()) {
    if (stored.zeros) {
      zeros_ = cast_tensor(*stored.zeros, DType::Float32);
    }
    uint64_t expected = 1;
    const Shape& shape = codes_.shape();
    if (scales_.element_count() != 1 && stored.axis >= 0 && stored.axis < std::ssize(shape) &&
        stored.block >= 0 && inner_ != 0) {
      length_ = shape[stored.axis];
      inner_ = count_elements({shape.begin() + stored.axis + 1, shape.end()});
      block_ = stored.block;
      expected =
          block_ == 0 ? length_ : codes_.element_count() / length_ * divide_up(length_, block_);
    }
    if (scales_.element_count() != expected || (zeros_ && zeros_->element_count() != expected)) {
      throw Error(ErrorCode::Unsupported, "has scales or zero points that do not fit its codes");
    }
  }

  const Tensor& codes() const { return codes_; }

  /// Each element becomes `change(element, step, zero)`.
  template <typename Change>
  void apply(const Change& change, uint64_t first, uint64_t count, Bytes out) const {
    const Scratch buffer(count * sizeof(float));
    codes_.source()->read(first * sizeof(float), buffer.bytes());
    const std::span values(reinterpret_cast<float*>(buffer.bytes().data()), count);
    const uint64_t row = inner_ * length_;
    uint64_t begin = 0;
    uint64_t end = scales_.element_count();
    if (block_ != 0) {
      begin = scale_index(first / inner_ * inner_);
      end = scale_index((first + count - 1) / inner_ * inner_) + inner_;
    } else if (first / row == (first + count - 1) / row) {
      begin = scale_index(first);
      end = scale_index(first + count - 1) + 1;
    }
    const std::vector<float> steps = floats_at(scales_, begin, end - begin);
    const std::vector<float> zeros =
        zeros_ ? floats_at(*zeros_, begin, end - begin) : std::vector<float>(steps.size());
    // Whole blocks along the last axis follow each other as their scales do, also across rows.
    const bool is_in_even_blocks = inner_ == 1 && block_ != 0 && length_ % block_ == 0;
    for (uint64_t done = 0, at = 0; done < count; ++at) {
      Run run = {block_, 0};
      if (done == 0 || !is_in_even_blocks) {
        run = run_at(first + done);
        at = scale_index(first + done) - begin;
      }
      const std::span part = values.subspan(done, std::min(run.length, count - done));
      if (run.stride == 0) {
        change_each(part, [&, step = steps[at], zero = zeros[at]](float value, size_t /*index*/) {
          return change(value, step, zero);
        });
      } else {
        change_each(part, [&](float value, size_t index) {
          return change(value, steps[at + index], zeros[at + index]);
        });
      }
      done += part.size();
    }
    std::ranges::copy(buffer.bytes(), out.begin());
  }

 private:
  static std::vector<float> floats_at(const Tensor& tensor, uint64_t first, uint64_t count) {
    std::vector<float> values(count);
    tensor.source()->read(first * sizeof(float), std::as_writable_bytes(std::span(values)));
    return values;
  }

  uint64_t scale_index(uint64_t element) const {
    const uint64_t along = element / inner_ % length_;
    if (block_ == 0) {
      return along;
    }
    const uint64_t outer = element / inner_ / length_;
    return (outer * divide_up(length_, block_) + along / block_) * inner_ + element % inner_;
  }

  Run run_at(uint64_t element) const {
    if (inner_ != 1) {
      return {inner_ - element % inner_, block_ != 0 ? 1U : 0U};
    }
    const uint64_t along = element % length_;
    return block_ == 0 ? Run{length_ - along, 1}
                       : Run{std::min(block_ - along % block_, length_ - along), 0};
  }

  Tensor codes_;
  Tensor scales_;
  std::optional<Tensor> zeros_;
  uint64_t length_ = 1;
  uint64_t inner_;
  uint64_t block_ = 0;
};

template <typename Change>
Tensor map_linear(const LinearCodes& stored, Change change) {
  const auto map = std::make_shared<const LinearMap>(stored);
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    map->apply(change, first, count, out);
  };
  return {DType::Float32, stored.codes.shape(),
          std::make_shared<RowSource>(stored.codes.element_count(), sizeof(float), make,
                                      rows_at_once_for(map->codes(), sizeof(float)))};
}

}  // namespace

Tensor dequantize_linear(const LinearCodes& stored) {
  return map_linear(stored,
                    [](float code, float step, float zero) { return (code - zero) * step; });
}

Tensor quantize_linear(const LinearCodes& values, DType dtype) {
  const auto quantize = [range = code_range(dtype), rounds = is_integer(dtype)](
                            float value, float step, float zero) {
    const float code = (rounds ? std::rint(value / step) : value / step) + zero;
    return static_cast<float>(std::clamp<double>(code, range.first, range.second));
  };
  return cast_tensor(map_linear(values, quantize), dtype);
}

std::pair<double, double> code_range(DType dtype) {
  const double most = largest_value(dtype);
  return {kind_of(dtype) == DTypeKind::Unsigned ? 0 : -most - (is_integer(dtype) ? 1 : 0), most};
}

}  // namespace graftwork::quant
