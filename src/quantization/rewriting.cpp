#include "quantization/rewriting.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/notes.h"
#include "internal/rewrite/rewriter.h"

namespace graftwork::quantization {

using namespace rewrite;

namespace {

constexpr const char* kRuntimeDomain = "com.microsoft";
constexpr int64_t kInt8Arithmetic = 4;  // MatMulNBits is several times slower at other levels.

Expr noted(const Expr& result, const Weight& weight) {
  set_precision_note(*result.value()->producer(),
                     PrecisionNote{weight.precision.name, weight.error});
  return result;
}

class LayerRewriter {
 public:
  LayerRewriter(const Twin& twin, const Recipe& recipe, const Placement& placement,
                Operands& operands, std::span<const Weight* const> weights)
      : twin_(&twin), recipe_(&recipe), placement_(&placement), operands_(&operands) {
    for (const Weight* const weight : weights) {
      for (const Weight::Use& use : weight->uses) {
        layers_.emplace(use.node, Layer{weight, &use});
      }
    }
  }

  RuleResult rewrite(const RuleMatch& match) {
    const auto original = twin_->original_nodes.find(&match.root());
    if (original == twin_->original_nodes.end()) {
      return {};
    }
    const Node& node = *original->second;
    const auto layer = layers_.find(&node);
    if (layer == layers_.end() && !placement_->inputs.contains(&node) &&
        !placement_->activations.contains(&node)) {
      return {};
    }
    operands_->move_to(match);
    try {
      const bool is_layer = layer != layers_.end();
      Expr result = is_layer ? quantized(match, layer->second) : between_layers(match, node);
      if (placement_->results.contains(node.output(0))) {
        result = operands_->rounded_result(result, node.output(0));
      }
      const DType dtype = is_layer ? layer->second.weight->seen.dtype()
                                   : match.fact(match.root().output(0)).type.dtype;
      return dtype != DType::Undefined ? cast(result, dtype) : result;
    } catch (const Error& error) {
      // The rewriter would pass over a rule that gives up.
      throw Error(ErrorCode::InvalidInput, "cannot be quantized: it " + error.cause(), {},
                  describe(node));
    }
  }

 private:
  struct Layer {
    const Weight* weight;
    const Weight::Use* use;
  };

  Expr between_layers(const RuleMatch& match, const Node& node) {
    Exprs inputs = match.inputs();
    if (placement_->activations.contains(&node)) {
      std::ranges::for_each(inputs, [&](Expr& input) { input = operands_->widened(input); });
    } else {
      for (const size_t slot : placement_->inputs.at(&node)) {
        inputs[slot] = operands_->rounded(inputs[slot], node.input(slot));
      }
    }
    return match.root_with(inputs).front();
  }

  Expr quantized(const RuleMatch& match, const Layer& layer) {
    const Weight& weight = *layer.weight;
    const Precision& precision = weight.precision;
    if (!recipe_->is_for_tensorrt() && weight.kind == Kind::Table) {
      return table(match, weight);
    }
    if (!recipe_->is_for_tensorrt() && weight.kind == Kind::Product &&
        (precision.grid.group != 0 || precision.inputs != Inputs::Float)) {
      return runtime_product(match, layer);
    }
    Exprs inputs = match.inputs();
    Expr& x = inputs[1 - weight.slot()];
    x = operands_->divided(x, weight);
    if (precision.inputs == Inputs::Static) {
      x = weight.kind == Kind::Product
              ? operands_->dequantized(operands_->quantized(x, weight, *layer.use))
              : operands_->rounded(x, layer.use->input);
    }
    const bool has_kernel = recipe_->is_for_tensorrt() || precision.inputs == Inputs::Static;
    inputs[weight.slot()] = has_kernel ? operands_->dequantized(weight) : operands_->folded(weight);
    if (weight.kind == Kind::Convolution && precision.inputs == Inputs::Static) {
      inputs.resize(3);
      inputs[2] = convolution_bias(inputs[2], layer);
      inputs.resize(inputs[2].is_given() ? 3 : 2);
    }
    return noted(match.root_with(inputs).front(), weight);
  }

  /// In float for TensorRT. ONNX Runtime adds it to the integer sums.
  Expr convolution_bias(const Expr& given, const Layer& layer) {
    const Weight& weight = *layer.weight;
    const std::optional<Tensor> known = given.is_given() ? given.constant() : std::nullopt;
    if (given.is_given() && !known) {
      return given;
    }
    const Floats& correction = layer.use->bias_correction;
    std::vector<double> values(correction.begin(), correction.end());
    values.resize(weight.outputs());
    if (known) {
      std::ranges::transform(values, known->leading_numbers(values.size()), values.begin(),
                             std::plus<>());
    }
    const std::string name = known ? given.value()->name() : weight.name + "_bias";
    const Shape shape = {weight.outputs()};
    if (recipe_->is_for_tensorrt()) {
      return operands_->constant(Tensor::from_numbers(weight.seen.dtype(), shape, values),
                                 name + "_corrected");
    }
    const float input_step = operands_->grid_of(layer.use->input, DType::Float32).step;
    Floats steps = calibration::floats_of(weight.steps.value_or(Tensor()));
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = std::rint(values[index] / (steps[index] *= input_step));
    }
    return op("DequantizeLinear",
              {operands_->constant(Tensor::from_numbers(DType::Int32, shape, values),
                                   name + "_quantized"),
               operands_->constant(calibration::tensor_of(steps, shape), name + "_scale")},
              {{"axis", int64_t{0}}});
  }

  Expr table(const RuleMatch& match, const Weight& weight) {
    const quant::Grid& grid = weight.precision.grid;
    const auto [codes, scales, zeros] = operands_->blocks(weight);
    return noted(match.builder().add_as(match.root(), {"GatherBlockQuantized", kRuntimeDomain},
                                        {codes, match.input(1), scales},
                                        {{"bits", int64_t{grid.bits()}},
                                         {"block_size", grid.group},
                                         {"gather_axis", int64_t{0}},
                                         {"quantize_axis", int64_t{1}}},
                                        grid.scale_type),
                 weight);
  }

  /// With the runtime's own operators. It would turn a MatMul between Q/DQ nodes and an Add into a
  /// float Gemm wherever the sizes are fixed.
  Expr runtime_product(const RuleMatch& match, const Layer& layer) {
    const Node& node = match.root();
    const Weight& weight = *layer.weight;
    const quant::Grid& grid = weight.precision.grid;
    Expr x = operands_->divided(match.input(0), weight);
    if (node.attribute_or<int64_t>("transA", 0) != 0) {
      x = transpose(x, {1, 0});
    }
    Expr y;
    if (grid.group != 0) {
      const auto [codes, scales, zeros] = operands_->blocks(weight);
      Exprs inputs = {cast(x, grid.scale_type), codes, scales, zeros};
      inputs.resize(zeros.is_given() ? 4 : 3);
      y = match.builder().add_as(node, {"MatMulNBits", kRuntimeDomain}, inputs,
                                 {{"K", weight.width()},
                                  {"N", weight.outputs()},
                                  {"bits", int64_t{grid.bits()}},
                                  {"block_size", grid.group},
                                  {"accuracy_level", kInt8Arithmetic}},
                                 grid.scale_type);
    } else {
      const Operands::Coded left = operands_->quantized(x, weight, *layer.use);
      const Operands::Coded right = operands_->integer_matrix(weight);
      const Exprs inputs = {left.codes, right.codes, left.scales, right.scales, left.zeros};
      y = match.builder().add_as(node, {"MatMulIntegerToFloat", kRuntimeDomain}, inputs, {},
                                 DType::Float32);
    }
    y = noted(y, weight);
    const auto times = [&](const Expr& term, const char* attribute) {
      const float factor = node.attribute_or(attribute, 1.0F);
      return factor == 1 ? term : term * factor;
    };
    y = cast(times(y, "alpha"), weight.seen.dtype());
    const bool adds = match.input(2).is_given() && node.attribute_or("beta", 1.0F) != 0;
    return adds ? y + times(match.input(2), "beta") : y;
  }

  const Twin* twin_;
  const Recipe* recipe_;
  const Placement* placement_;
  Operands* operands_;
  std::unordered_map<const Node*, Layer> layers_;
};

/// Only ONNX Runtime can infer the results of its own operators. Sizes that an edit may change are
/// left open. Returns whether the model has any.
bool declare_foreign_results(const Model& model, const Inference& facts) {
  bool has_any = false;
  for (const Node* const node : nodes_in_order(*model.graph)) {
    if (node->op.domain != kRuntimeDomain || !precision_note_of(*node)) {
      continue;
    }
    has_any = true;
    Value& result = *node->output(0);
    ValueType type = declarable(facts.fact(&result).type);
    for (size_t axis = 0; type.shape && axis + 1 < type.shape->size(); ++axis) {
      (*type.shape)[axis].size.reset();
    }
    if (!is_graph_output(result)) {
      result.type = with_inferred(result.type, type);
    }
  }
  return has_any;
}

}  // namespace

Rewritten rewrite_layers(const Model& model, const Inference& facts, const Recipe& recipe,
                         const Ranges& ranges, std::span<const Weight* const> weights,
                         std::span<const Weight* const> spared) {
  Twin twin(model);
  for (const Weight* const weight : spared) {
    for (const Weight::Use& use : weight->uses) {
      set_precision_note(*twin.nodes.at(use.node), PrecisionNote{name_of(weight->seen.dtype())});
    }
  }
  const Placement placement = place_quantizers(model, facts, recipe, weights);
  Operands operands(recipe, ranges, placement, weights);
  LayerRewriter layers(twin, recipe, placement, operands, weights);
  const std::unique_ptr<Inference> own_facts = infer_shapes(twin.model);
  NameSupply names(twin.model);
  const Rule rule = {.name = "quantize",
                     .pattern = OneOf{"MatMul", "Gemm", "Conv", "ConvTranspose", "Gather", "Add",
                                      "MaxPool", "Concat", "Relu", "Clip"},
                     .rewrite = std::bind_front(&LayerRewriter::rewrite, &layers)};
  apply_rules(twin.model, std::array{rule}, names, *own_facts);
  apply_rules(twin.model, std::array{fold_into_norm(operands.divisions())}, names, *own_facts);
  if (declare_foreign_results(twin.model, *own_facts)) {
    import_domain(twin.model, kRuntimeDomain);
  }
  return {std::move(twin.model), operands.costs()};
}

}  // namespace graftwork::quantization
