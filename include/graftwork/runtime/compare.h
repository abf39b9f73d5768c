#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/comparison.h"
#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

struct CompareOptions {
  RuntimeOptions runtime;
  InputOptions inputs;
  Tolerances tolerances;

  /// The tensors to compare, which both models must have. By default the first one's outputs.
  std::vector<std::string> outputs;
  std::vector<std::string> exclude_outputs;

  /// Also compares each inner tensor of the main graph that has one name in both.
  bool layerwise = false;
};

/// A tensor that differs although its node read the first model's tensors.
struct Divergence {
  std::string tensor;
  std::string node;  ///< Its producer in the second model, as `describe` words it.
  std::string mismatch;
};

struct CompareReport {
  Comparison comparison;
  uint64_t runs = 0;
  std::vector<Divergence> divergences;  ///< In the order of the graph. Only for `layerwise`.
  std::vector<std::string> warnings;
  std::vector<TriedSizes> sizes;

  /// After a mismatch in half precision, the first node that overflows, if one does.
  std::string overflowing_node;
};

/// Runs both models on the same inputs, one model at a time. Several sizes and ranges of values are
/// tried, and those at which the first model runs are used.
CompareReport compare_models(const Model& expected, const Model& actual,
                             const CompareOptions& options = {});

}  // namespace graftwork
