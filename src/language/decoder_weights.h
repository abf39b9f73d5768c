#pragma once

#include "graftwork/sparse/dense_view.h"
#include "internal/quant/stored_grid.h"
#include "language/spec.h"

namespace graftwork::language {

inline constexpr const char* kHeadKey = "lm_head.weight";

/// A checkpoint's tensors as the graph takes them: dense, with each expert by itself, and with any
/// 1 added to the norms' gains.
struct DecoderWeights {
  DecoderWeights() = default;

  /// Corrects the spec by what the tensors show: their prefix, and whether the head is tied.
  DecoderWeights(const DenseView& input, DecoderSpec& spec, std::optional<DType> dtype,
                 const Execution& execution);

  /// Puts the tensors under one key, joined along their rows or by `join`, if they are all rounded
  /// alike or all float, and none is spared. Returns whether it did. Throws if one is missing or
  /// not of its shape.
  bool join(const std::vector<std::pair<std::string, Shape>>& parts, const std::string& key,
            const std::function<Tensor(const std::vector<Tensor>&)>& join = {});

  /// Keeps the matrices in float that the patterns name, or whose modules they name. Returns the
  /// patterns that match none.
  std::vector<std::string> spare(const std::vector<std::string>& patterns, const DecoderSpec& spec);

  TensorMap tensors;
  std::set<std::string> spared;
  quant::StoredGrids grids;
  uint64_t quantized = 0;  ///< How many of the tensors were.
  std::vector<TensorEdit> expert_splits;
};

/// The key of a module's tensor, such as "model.layers.0.mlp.up_proj.weight".
std::string key_of(std::initializer_list<std::string_view> parts);

}  // namespace graftwork::language
