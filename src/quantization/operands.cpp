#include "quantization/operands.h"

#include <algorithm>
#include <numeric>

#include "internal/formats/onnx/notes.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::quantization {

using namespace rewrite;

namespace {

enum Form : uint8_t {
  kRounded,
  kDivided,
  kProductInput,
  kDividedInput,
  kTurnedInput,
  kDequantized
};

DType signed_type_of(const quant::Grid& grid) {
  const DType integer = grid.bits() == 4 ? DType::Int4 : DType::Int8;
  return grid.codes == kernels::CodeFormat::Float8 ? DType::Float8E4M3FN : integer;
}

Tensor one_number(DType dtype, double number) {
  return Tensor::from_numbers(dtype, {}, std::vector{number});
}

}  // namespace

Operands::Operands(const Recipe& recipe, const Ranges& ranges, const Placement& placement,
                   std::span<const Weight* const> weights)
    : recipe_(&recipe), ranges_(&ranges), placement_(&placement) {
  for (const Weight* const weight : weights) {
    if (weight->kind == Kind::Product) {
      heads_.emplace(weight->origin, weight);
    }
  }
}

Expr Operands::constant(const Tensor& tensor, const std::string& name) {
  Builder& builder = match_->builder();
  builder.set_insertion_point(*match_->model().graph);
  const Expr result = builder.constant(tensor, name);
  builder.set_insertion_point(match_->root().graph(), match_->root().output(0)->producer());
  return result;
}

const Operands::Coded& Operands::store(const Weight& weight, quant::CodeLayout layout, DType dtype,
                                       const std::function<Tensor(const Tensor&)>& shaped,
                                       const Shape& scale_shape, bool has_zero_points) {
  if (stored_.contains(&weight)) {
    return stored_.at(&weight);
  }
  const quant::LazyMatrix lazy =
      quant::quantize_lazily(weight.name, weight.prepared(), weight.precision.grid, layout,
                             weight.steps, weight.zeros, recent_);
  const auto flat = [](DType type, const SourcePtr& bytes) {
    return Tensor(type, {static_cast<int64_t>(bytes->size() * 8 / bits_of(type))}, bytes);
  };
  Coded coded = {constant(shaped(flat(dtype, lazy.codes)), weight.name + "_quantized"),
                 constant(reshape_tensor(lazy.scales, scale_shape), weight.name + "_scale")};
  uint64_t bytes = lazy.codes->size() + lazy.scales.byte_size();
  if (lazy.zeros || has_zero_points) {
    const SourcePtr zeros =
        lazy.zeros ? lazy.zeros : memory_source(std::string(weight.outputs(), 0));
    const auto across = static_cast<int64_t>(zeros->size()) / weight.outputs();
    const Shape shape = lazy.zeros ? Shape{weight.outputs(), across} : scale_shape;
    coded.zeros = constant({dtype, shape, zeros}, weight.name + "_zero_point");
    bytes += zeros->size();
  }
  costs_[&weight] = {bytes, lazy.relative_error};
  return stored_[&weight] = coded;
}

Operands::Coded Operands::blocks(const Weight& weight) {
  const quant::Grid& grid = weight.precision.grid;
  const int64_t groups = grid.groups_in(weight.width());
  const int64_t group_bytes = grid.group * grid.bits() / 8;
  const Shape rows = {weight.outputs(), groups * group_bytes};
  const auto head = heads_.find(weight.origin);
  if (head != heads_.end() && head->second->lends_codes_to(weight)) {
    const Coded tied = blocks(*head->second);
    costs_[&weight] = {0, costs_.at(head->second).error};
    return {reshape(tied.codes, rows), tied.scales};
  }
  const Shape shape =
      weight.kind == Kind::Table ? rows : Shape{weight.outputs(), groups, group_bytes};
  return store(
      weight, {}, DType::UInt8, [&](const Tensor& codes) { return reshape_tensor(codes, shape); },
      {weight.outputs(), groups}, false);
}

Operands::Coded Operands::integer_matrix(const Weight& weight) {
  const Shape shape = {weight.width(), weight.outputs()};
  return store(
      weight, {.is_transposed = true}, DType::Int8,
      [&](const Tensor& codes) { return reshape_tensor(codes, shape); }, {weight.outputs()}, false);
}

Operands::Coded Operands::as_seen(const Weight& weight, const Shape& scale_shape,
                                  bool has_zero_points) {
  const bool is_turned_back = weight.kind == Kind::TransposedConvolution;
  const auto shaped = [&](const Tensor& codes) {
    Shape shape = weight.seen.shape();
    Shape axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (is_turned_back) {
      std::swap(shape[0], shape[1]);
      std::swap(axes[0], axes[1]);
    }
    return transpose_tensor(reshape_tensor(codes, shape), axes);
  };
  return store(weight, {weight.has_inputs_first && !is_turned_back, true},
               signed_type_of(weight.precision.grid), shaped, scale_shape, has_zero_points);
}

Expr Operands::dequantized(const Weight& weight) {
  const quant::Grid& grid = weight.precision.grid;
  const int64_t axis = weight.has_inputs_first ? 1 : 0;
  if (grid.group == 0) {
    // ONNX Runtime's fused Gemm needs the zero points, and it misreads those of float8.
    const Coded coded = as_seen(weight, {weight.outputs()}, signed_type_of(grid) == DType::Int8);
    Exprs inputs = {coded.codes, coded.scales, coded.zeros};
    inputs.resize(coded.zeros.is_given() ? 3 : 2);
    return op("DequantizeLinear", inputs, {{"axis", axis}});
  }
  Shape scale_shape = weight.seen.shape();
  scale_shape[1 - axis] /= grid.group;
  const Coded coded = as_seen(weight, scale_shape, false);
  return op("DequantizeLinear", {coded.codes, coded.scales},
            {{"axis", 1 - axis}, {"block_size", grid.group}});
}

Expr Operands::folded(const Weight& weight) {
  Shape scale_shape(weight.seen.shape().size(), 1);
  scale_shape[weight.has_inputs_first ? 1 : 0] = weight.outputs();
  const Coded coded = as_seen(weight, scale_shape, false);
  return cast(cast(coded.codes, DType::Float32) * coded.scales, weight.seen.dtype());
}

Expr Operands::divided(const Expr& x, const Weight& weight) {
  if (weight.factors.empty()) {
    return x;
  }
  Expr& result = values_[{&match_->root().graph(), weight.uses.front().input, kDivided}];
  if (!result.is_given()) {
    Floats inverses = weight.factors;
    std::ranges::for_each(inverses, [](float& factor) { factor = 1 / factor; });
    const Tensor tensor = calibration::tensor_of(std::move(inverses), {weight.width()});
    result = x * constant(cast_tensor(tensor, weight.seen.dtype()), weight.name + "_smoothing");
    divisions_.insert(result.value()->producer());
  }
  return result;
}

Expr Operands::widened(const Expr& x) const {
  if (recipe_->is_for_tensorrt() || !x.is_given() || x.dtype() == DType::Float32) {
    return x;
  }
  const Node* const narrowing = x.value()->producer();
  const Expr before =
      narrowing != nullptr && narrowing->is("Cast") ? x.builder().expr(narrowing->input(0)) : x;
  const bool is_at_hand = before.dtype() == DType::Float32 &&
                          x.builder().graph().resolve(before.value()->name()) == before.value();
  return is_at_hand ? before : cast(x, DType::Float32);
}

Operands::Coded Operands::quantize(const Expr& x, const InputGrid& grid, const std::string& name) {
  Coded coded = {.scales = constant(one_number(grid.grid.scale_type, grid.step), name + "_scale")};
  if (grid.dtype == DType::Float8E4M3FN) {
    // Given a float8 zero point, ONNX Runtime drops a Relu before the node.
    coded.codes = op("QuantizeLinear", {widened(x), coded.scales},
                     {{"output_dtype", static_cast<int64_t>(grid.dtype)}});
  } else {
    const double zero = grid.dtype == DType::UInt8 ? grid.zero - grid.grid.least : 0;
    coded.zeros = constant(one_number(grid.dtype, zero), name + "_zero_point");
    coded.codes = op("QuantizeLinear", {widened(x), coded.scales, coded.zeros});
  }
  set_precision_note(*coded.codes.value()->producer(), PrecisionNote{name_of(grid.dtype)});
  return coded;
}

Operands::Coded Operands::quantized(const Expr& x, const Weight& weight, const Weight::Use& use) {
  const bool is_turned = use.node->attribute_or<int64_t>("transA", 0) != 0;
  const Form plain = is_turned ? kTurnedInput : kProductInput;
  Coded& coded =
      codes_[{&match_->root().graph(), use.input, weight.factors.empty() ? plain : kDividedInput}];
  if (coded.codes.is_given()) {
    return coded;
  }
  if (weight.precision.inputs == Inputs::Dynamic) {
    const Exprs parts = ops("DynamicQuantizeLinear", 3, {widened(x)});
    return coded = {parts[0], parts[1], parts[2]};
  }
  return coded = quantize(x, {*recipe_, use.range, weight.seen.dtype()}, use.input->name());
}

Expr Operands::dequantized(const Coded& coded) {
  Expr& result = values_[{&match_->root().graph(), coded.codes.value(), kDequantized}];
  if (!result.is_given()) {
    Exprs inputs = {coded.codes, coded.scales, coded.zeros};
    inputs.resize(coded.zeros.is_given() ? 3 : 2);
    result = op("DequantizeLinear", inputs);
  }
  return result;
}

InputGrid Operands::grid_of(const Value* original, DType float_type) const {
  return {*recipe_, ranges_->at(original), float_type};
}

Expr Operands::rounded(const Expr& x, const Value* original) {
  if (placement_->results.contains(original) && &x.value()->graph() == &match_->root().graph()) {
    return widened(x);
  }
  Expr& result = values_[{&match_->root().graph(), original, kRounded}];
  if (!result.is_given()) {
    result = rounded_result(x, original);
  }
  return result;
}

Expr Operands::rounded_result(const Expr& x, const Value* original) {
  return dequantized(quantize(x, grid_of(original, x.dtype()), original->name()));
}

}  // namespace graftwork::quantization
