#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

struct DequantizeModelReport {
  struct Weight {
    std::string name;
    std::string format;
    uint64_t stored_bytes = 0;
  };

  std::vector<Weight> weights;
  uint64_t activations = 0;  ///< That are no longer rounded.
  std::vector<std::string> warnings;
};

/// Makes a quantized model compute in floats, on the values that its weights stand for. Those stay
/// lazy. Another tool's Q/DQ pair becomes a Clip to its range, since it may stand for a Relu.
/// Throws if the model is quantized and nothing of that can be undone.
DequantizeModelReport dequantize_model(Model& model);

}  // namespace graftwork
