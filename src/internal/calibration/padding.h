#pragma once

#include <optional>

#include "graftwork/formats/arrays/samples.h"
#include "internal/tensor/spill.h"

// A mask says which positions of the inputs are padding, but not where a model moves them. So a
// padded batch runs twice, the second time perturbed, with other values in its padding. Whatever
// differs between the two is padding, in any layout.
namespace graftwork::calibration {

/// A tensor of one batch.
struct Activation {
  Tensor values;
  std::optional<Tensor> perturbed;  ///< Nothing if no padding leads to it.
  double real_share = 1;            ///< Of the positions of the inputs that lead to it.

  Activation kept_in(TensorStore& store) const {
    return {store.keep(values), perturbed ? std::optional(store.keep(*perturbed)) : std::nullopt,
            real_share};
  }
};

/// Whether the mask is of the input's shape, or of its first axes. An encoder's mask does not
/// cover a decoder's input, whatever their lengths.
bool covers(const NamedTensor& mask, const NamedTensor& input);

/// The input with a perturbed copy, unless the mask has no zeros, or nothing else.
Activation with_perturbed_padding(const Tensor& input, const std::vector<float>& mask,
                                  TensorStore& store);

/// For each of the activation's `values`, whether it is padding; empty if none is. The elements
/// along `feature_axis` belong to one position. Nothing if the padding has changed the real
/// positions too, so that the two cannot be told apart.
std::optional<std::vector<bool>> find_padding(const Activation& activation,
                                              const std::vector<float>& values,
                                              std::optional<size_t> feature_axis);

}  // namespace graftwork::calibration
