#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/runtime/verify_results.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

struct Connection {
  std::string output;  ///< Of the first model, or any other tensor of its main graph.
  std::string input;   ///< Of the second model.
};

struct MergeOptions {
  /// With none, each input of the second model takes the first one's output of its name.
  std::vector<Connection> connections;

  /// Whether an output that is connected stays an output.
  bool keeps_connected_outputs = false;
};

/// Each map holds the second model's new names, by its old ones.
struct MergeReport {
  std::vector<Connection> connections;
  std::vector<std::string> shared_inputs;  ///< Both models had them, and the result has them once.
  TextMap renamed_ports;
  TextMap renamed_dimensions;  ///< A dimension that has become fixed has its size in digits.
  TextMap renamed_functions;
  std::vector<std::string> warnings;
};

/// Adds the `second` model to the `first`, whose inputs and outputs come first and keep their
/// names. The model with the older opset is converted. No weight is read, and the result cannot be
/// saved over a file of either.
///
/// Throws if a connection's types or shapes do not fit; the first model may then be half changed.
MergeReport merge_models(Model& first, Model second, const MergeOptions& options = {});

/// Throws `CheckFailed` unless `merged` gives what running `first` and then `second` gives.
VerifyReport verify_merge(const Model& first, const Model& second, const Model& merged,
                          const MergeReport& report, const VerifyOptions& options = {});

}  // namespace graftwork
