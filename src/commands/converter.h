#pragma once

#include <optional>
#include <string>

#include "commands/decoder_settings.h"
#include "commands/graph_edits.h"
#include "commands/input.h"
#include "graftwork/convert/convert.h"

namespace graftwork::commands {

/// Makes ONNX of a TensorFlow, Keras or language model, and keeps the source to verify the result
/// against.
class Converter {
 public:
  GraphEdits graph;
  DecoderSettings decoder;

  Options options();

  /// Throws if an option was given that says how to convert.
  void require_no_conversion() const;

  // For a model that is ONNX already:

  /// Throws if an option was given that it has no use for.
  void check_for_onnx() const;
  bool edits_onnx() const { return opset_ || !graph.constants.empty(); }

  /// Returns the inputs that became constant.
  TensorMap edit(Model& model, const RuntimeOptions& runtime, const Context& context,
                 Report& report) const;

  // For the others:

  Model convert(const ModelInput& input, Shapes input_shapes, const RuntimeOptions& runtime,
                const Context& context, Report& report);

  Model convert_decoder(const ModelInput& input, const std::string& output, const Context& context,
                        Report& report);

  // After either:
  bool has_other_outputs() const { return graph.saves() || decoder.has_side_files(); }
  VerifyReport verify(const Model& converted, const VerifyOptions& options) const;
  void save_other_outputs(const Context& context, Report& report) const;

  std::string python(const Context& context) const {
    return python_.empty() ? context.python : python_;
  }

 private:
  void refuse_graph_options() const;

  /// For a model that is ONNX already, or has been converted from Keras. Folds what they decide.
  TensorMap set_constant_inputs(Model& model, const RuntimeOptions& runtime,
                                const Context& context) const;

  std::optional<uint64_t> opset_;
  Names inputs_as_nchw_;
  std::string python_;
  std::optional<Model> source_graph_;
  std::optional<Model> graph_to_feed_;  ///< The source, before any of its inputs became constant.
  FixedInputs fixed_inputs_;
  std::string keras_file_;
};

}  // namespace graftwork::commands
