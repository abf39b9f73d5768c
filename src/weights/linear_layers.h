#pragma once

#include <string>
#include <vector>

#include "graftwork/weights/quantize.h"

namespace graftwork::weights {

/// The modules that `quantize` takes.
struct LayerChoice {
  std::vector<TensorEdit> splits;  ///< Of fused experts. The modules are of their result.
  std::vector<std::string> modules;
  std::vector<QuantizeReport::LeftDense> left_dense;
  std::vector<std::string> warnings;
};

/// Throws if it finds none, or if a target matches nothing.
LayerChoice choose_linear_layers(const DenseView& input, const QuantizeOptions& options);

/// For a config: names and patterns that match each other Linear of the model, as it is loaded.
std::vector<std::string> list_ignored(const Checkpoint& checkpoint,
                                      const std::vector<std::string>& modules);

/// The same for the layers that a server joins into one, such as q, k and v; and else its own name.
std::string fused_name_of(const std::string& module);

}  // namespace graftwork::weights
