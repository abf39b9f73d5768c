#include "commands/converter.h"

#include <fmt/format.h>

#include "commands/entries.h"
#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/fold.h"
#include "graftwork/surgery/opset.h"

namespace graftwork::commands {
namespace {

FixedInputs by_place(const TensorMap& constants, const Model& source) {
  FixedInputs fixed;
  const std::span<Value* const> inputs = source.graph->inputs();
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (const auto found = constants.find(inputs[place]->name()); found != constants.end()) {
      fixed.emplace(place, found->second);
    }
  }
  return fixed;
}

void report_opset(const OpsetReport& result, Report& report) {
  report.document["opset"] = {{"from", result.from},
                              {"to", result.to},
                              {"rewritten_nodes", result.rewritten_nodes},
                              {"inlined_calls", result.inlined_calls}};
  report.text.line(fmt::format("Converted opset {} to {}, and rewrote {}", result.from, result.to,
                               count_of(result.rewritten_nodes, "node")));
  if (result.inlined_calls != 0) {
    report.text.line("Inlined " + count_of(result.inlined_calls, "function call"));
  }
  report.warn(result.warnings);
}

}  // namespace

Options Converter::options() {
  return concatenated(
      graph.all_options(), decoder.options(),
      Options{
          option::number(
              "--opset",
              "The opset to convert to (default: 18 for TensorFlow and Keras, which take 13 to 23)",
              &opset_),
          option::constant_inputs(&graph.constants),
          option::names("--inputs-as-nchw", "Inputs that are to take their channels first",
                        &inputs_as_nchw_),
          option::path("--python",
                       "The Python that has TensorRT, or Keras to verify with (default: python3)",
                       &python_, PathRole::Searched)
              .shown_as("PROGRAM")});
}

void Converter::require_no_conversion() const {
  if (opset_ || !inputs_as_nchw_.empty()) {
    throw misuse(
        "the option `opset` and the option `inputs_as_nchw` are for converting TensorFlow or Keras "
        "to ONNX");
  }
}

void Converter::refuse_graph_options() const {
  graph.refuse_tensorflow_options();
  if (!graph.outputs.empty() || !graph.excluded.empty()) {
    throw misuse(
        "the option `outputs` is for TensorFlow graphs; `graftwork extract` cuts an ONNX model");
  }
}

void Converter::check_for_onnx() const {
  if (!inputs_as_nchw_.empty()) {
    throw misuse("the option `inputs_as_nchw` is for converting TensorFlow or Keras to ONNX");
  }
  refuse_graph_options();
  if (opset_) {
    check_opset(static_cast<int64_t>(std::min<uint64_t>(*opset_, INT64_MAX)));
  }
}

TensorMap Converter::edit(Model& model, const RuntimeOptions& runtime, const Context& context,
                          Report& report) const {
  TensorMap constants = set_constant_inputs(model, runtime, context);
  report_constant_inputs(constants, model, report);
  if (opset_) {
    report_opset(convert_opset(model, static_cast<int64_t>(*opset_)), report);
  }
  return constants;
}

TensorMap Converter::set_constant_inputs(Model& model, const RuntimeOptions& runtime,
                                         const Context& context) const {
  if (graph.constants.empty()) {
    return {};
  }
  return fold(model, {.identities = false,
                      .duplicates = false,
                      .affine = false,
                      .constant_inputs = graph.constants.load(),
                      .types = {.runtime = runtime},
                      .execution = context.execution()})
      .constant_inputs;
}

Model Converter::convert(const ModelInput& input, Shapes input_shapes,
                         const RuntimeOptions& runtime, const Context& context, Report& report) {
  ConvertOptions options = {.input_shapes = std::move(input_shapes),
                            .inputs_as_nchw = inputs_as_nchw_,
                            .runtime = runtime,
                            .execution = context.execution(),
                            .may_raise_opset = !opset_};
  options.opset = opset_ ? static_cast<int64_t>(*opset_) : options.opset;
  Conversion conversion;
  TensorMap constants;
  if (kind_of(input.source) == InputKind::Keras) {
    input.require_no_options();
    refuse_graph_options();
    keras_file_ = input.source.path;
    python_ = python(context);
    conversion = convert_keras(keras_file_, options);
    const Model whole = copy_model(conversion.model);
    constants = set_constant_inputs(conversion.model, runtime, context);
    fixed_inputs_ = by_place(constants, whole);
  } else {
    Model& source = source_graph_.emplace(input.load());
    graph.cut(source);
    if (const TensorMap values = graph.constants.load(); !values.empty()) {
      add_placeholders(source, values);
      const Model& whole = graph_to_feed_.emplace(copy_model(source));
      constants = make_placeholders_constant(source, values);
      fixed_inputs_ = by_place(constants, whole);
    }
    graph.freeze_if_asked(source, report);
    conversion = convert_tensorflow(source, options);
  }
  inputs_as_nchw_ = conversion.inputs_as_nchw;

  const size_t nodes = conversion.model.graph->node_count();
  report.document["nodes"] = nodes;
  report.text.line(fmt::format("Converted to {} of opset {}", count_of(nodes, "ONNX node"),
                               conversion.model.opsets.front().version));
  report_constant_inputs(constants, conversion.model, report);
  report_interface(conversion.model, context.row_limit(), report);
  report.warn(conversion.warnings);
  return std::move(conversion.model);
}

Model Converter::convert_decoder(const ModelInput& input, const std::string& output,
                                 const Context& context, Report& report) {
  input.require_no_options();
  check_for_onnx();
  Model model = decoder.convert(input.source.path, output, context, report);
  edit(model, {}, context, report);
  return model;
}

VerifyReport Converter::verify(const Model& converted, const VerifyOptions& options) const {
  const std::optional<Model>& source = graph_to_feed_ ? graph_to_feed_ : source_graph_;
  return source ? verify_conversion(*source, converted, inputs_as_nchw_, options, fixed_inputs_)
                : verify_conversion(keras_file_, python_, converted, inputs_as_nchw_, options,
                                    fixed_inputs_);
}

void Converter::save_other_outputs(const Context& context, Report& report) const {
  if (source_graph_) {
    graph.save_if_asked(*source_graph_, context, report);
  }
  if (decoder.has_side_files()) {
    decoder.save_side_files(report);
  }
}

}  // namespace graftwork::commands
