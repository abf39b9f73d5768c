// The two bitmask formats of compressed-tensors. docs/checkpoints.md has their layout.

#include <algorithm>
#include <array>

#include "sparse/decode.h"
#include "sparse/encode.h"

namespace graftwork {
namespace sparse {
namespace {

Tensor shape_part(const Tensor& dense, Shape stored_shape) {
  const std::vector<double> sizes(dense.shape().begin(), dense.shape().end());
  return Tensor::from_numbers(DType::Int64, std::move(stored_shape), sizes);
}

class BitmaskFamily : public SparseFormat {
 public:
  Tensor decode(const TensorMap& parts, const ModuleLocation& location) const final {
    return decode_bitmask(parts.at("compressed"), parts.at("bitmask"), parts.at("shape"), location);
  }
};

class TwoFourFormat final : public BitmaskFamily {
 public:
  std::string_view name() const override { return "sparse-24-bitmask"; }
  std::string_view structure() const override { return "2:4"; }
  std::vector<std::string> part_names() const override {
    return {"compressed", "bitmask", "shape"};
  }

  std::optional<std::string> misfit(const Tensor& dense,
                                    const SparsityProfile& profile) const override {
    const Shape& shape = dense.shape();
    if (shape.size() != 2 || shape[1] % 2 != 0 || dense.element_count() % 4 != 0) {
      return "it is not a matrix that divides into groups of four";
    }
    if (!profile.is_two_four) {
      return "it is not 2:4 along its rows, and compression never prunes";
    }
    return std::nullopt;
  }

  TensorMap encode(const Tensor& dense, const SparsityProfile& profile) const override {
    const Shape& shape = dense.shape();
    return {{"compressed", Tensor(dense.dtype(), {shape[0], shape[1] / 2},
                                  selected_values(dense, Selection::TwoOfFour, profile))},
            {"bitmask", selection_mask(dense, Selection::TwoOfFour)},
            {"shape", shape_part(dense, {2, 1})}};
  }
};

class UnstructuredFormat final : public BitmaskFamily {
 public:
  std::string_view name() const override { return "sparse-bitmask"; }
  std::string_view structure() const override { return "unstructured"; }
  std::vector<std::string> part_names() const override {
    return {"compressed", "bitmask", "shape", "row_offsets"};
  }

  std::optional<std::string> misfit(const Tensor& dense,
                                    const SparsityProfile& /*profile*/) const override {
    if (dense.shape().empty()) {
      return "it is a scalar, which compressed-tensors cannot read back";
    }
    return std::nullopt;
  }

  TensorMap encode(const Tensor& dense, const SparsityProfile& profile) const override {
    return {{"compressed", Tensor(dense.dtype(), {static_cast<int64_t>(profile.nonzeros)},
                                  selected_values(dense, Selection::Nonzeros, profile))},
            {"bitmask", selection_mask(dense, Selection::Nonzeros)},
            {"shape", shape_part(dense, {std::ssize(dense.shape())})},
            {"row_offsets", row_offsets(dense, profile)}};
  }
};

}  // namespace
}  // namespace sparse

std::span<const SparseFormat* const> sparse_formats() {
  static const sparse::TwoFourFormat two_four;
  static const sparse::UnstructuredFormat unstructured;
  static const std::array<const SparseFormat*, 2> formats = {&two_four, &unstructured};
  return formats;
}

const SparseFormat* find_sparse_format(std::string_view name) {
  const auto formats = sparse_formats();
  const auto found = std::ranges::find(formats, name, &SparseFormat::name);
  return found == formats.end() ? nullptr : *found;
}

}  // namespace graftwork
