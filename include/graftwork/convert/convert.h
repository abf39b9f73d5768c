#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"
#include "graftwork/runtime/verify_results.h"

namespace graftwork {

struct ConvertOptions {
  int64_t opset = 18;  ///< From 13 to 23.

  /// Shapes for inputs, with their channels last. A dimension may have a size, a name or neither.
  std::map<std::string, std::vector<Dimension>> input_shapes;

  /// Inputs that are to take their channels on axis 1 and not last.
  std::vector<std::string> inputs_as_nchw;

  /// Evaluates constants, if there are any that need it.
  RuntimeOptions runtime;
  Execution execution;

  bool may_raise_opset = false;  ///< To 20, if an operator needs that, as those for text do.
};

struct Conversion {
  Model model;  ///< Folded, with its weights still lazy.

  /// The ONNX names of the inputs that take their channels first.
  std::vector<std::string> inputs_as_nchw;
  std::vector<std::string> warnings;
};

// Both throw one error that lists each node or layer that cannot be converted exactly.

/// The model is frozen first, in a copy. Inputs and outputs are named by the keys of its signature,
/// or else as in the graph.
Conversion convert_tensorflow(const Model& model, const ConvertOptions& options = {});

/// From a .keras or .h5 file.
Conversion convert_keras(const std::filesystem::path& path, const ConvertOptions& options = {});

/// Values for the inputs of a source that its conversion lacks, by their places among its inputs.
using FixedInputs = std::map<size_t, Tensor>;

// Both throw `CheckFailed` unless `converted` gives what TensorFlow or Keras gives for its source.

VerifyReport verify_conversion(const Model& source, const Model& converted,
                               const std::vector<std::string>& inputs_as_nchw,
                               const VerifyOptions& options = {}, const FixedInputs& fixed = {});

/// Keras runs in `python`.
VerifyReport verify_conversion(const std::filesystem::path& keras_file, const std::string& python,
                               const Model& converted,
                               const std::vector<std::string>& inputs_as_nchw,
                               const VerifyOptions& options = {}, const FixedInputs& fixed = {});

/// The operators or layers of one kind that can be converted.
struct SupportedFamily {
  std::string name;
  std::vector<std::string> members;
};

std::vector<SupportedFamily> supported_operators();
std::vector<SupportedFamily> supported_layers();

}  // namespace graftwork
