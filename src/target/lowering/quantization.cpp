// Other tools' quantization in TensorRT's form, where that stands for the same values.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graftwork/surgery/opset.h"
#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/notes.h"
#include "internal/graph/operators.h"
#include "internal/quant/scheme.h"
#include "internal/surgery/quantized.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

namespace {

constexpr int64_t kOpsetOfAxes = 13;
constexpr int64_t kOpsetOfBlocks = 21;
constexpr double kMiddleOfUInt8 = 128;

Tensor each_mapped(const Tensor& tensor, float (*map)(float)) {
  const SourcePtr floats = cast_tensor(tensor, DType::Float32).source();
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    std::vector<float> values(count);
    floats->read(first * sizeof(float), std::as_writable_bytes(std::span(values)));
    std::ranges::transform(values, values.begin(), map);
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  };
  return {DType::Float32, tensor.shape(),
          std::make_shared<RowSource>(tensor.element_count(), sizeof(float), make)};
}

/// TensorRT takes no short last block, so each block is cut into parts that divide the axis.
quant::LinearCodes in_whole_blocks(quant::LinearCodes stored) {
  const int64_t length = stored.block > 0 ? stored.codes.shape().at(stored.axis) : 0;
  if (length == 0 || length % stored.block == 0) {
    return stored;
  }
  const int64_t part = std::gcd(length, stored.block);
  if (part < quant::kSmallestGroup) {
    throw unsupported("has a short last block");
  }
  const auto repeated = [&](const Tensor& tensor) {
    StridedView view = StridedView::of(tensor.shape());
    view.shape.insert(view.shape.begin() + stored.axis + 1, stored.block / part);
    view.strides.insert(view.strides.begin() + stored.axis + 1, 0);
    Shape shape = tensor.shape();
    shape.at(stored.axis) *= stored.block / part;
    StridedView cut = StridedView::of(shape);
    cut.shape[stored.axis] = length / part;
    return view_tensor(reshape_tensor(view_tensor(tensor, view), shape), cut);
  };
  stored.scales = repeated(stored.scales);
  stored.zeros = stored.zeros ? std::optional(repeated(*stored.zeros)) : std::nullopt;
  stored.block = part;
  return stored;
}

/// The zero points and the scales' signs go into the codes, which take more bits if they must.
Expr as_symmetric_codes(Builder& builder, const rules::StoredWeight& weight) {
  const quant::LinearCodes stored = in_whole_blocks(weight.stored);
  const DType given = stored.codes.dtype();
  if (given == DType::Int32) {  // A bias.
    return rules::as_float_constant(builder, weight);
  }
  if (stored.zeros && !is_integer(stored.zeros->dtype())) {
    throw unsupported("has zero points that are not integers");
  }
  quant::LinearCodes signs = stored;
  signs.scales = each_mapped(
      stored.scales, [](float scale) { return scale == 0 ? 0 : std::copysign(1.0F, scale); });
  const Tensor centred = quant::dequantize_linear(signs);
  const Statistics range = summarize_tensor(centred);
  const bool fits_four_bits = bits_of(given) <= 4 && stored.block != 0 && range.min >= -8 &&
                              range.max <= 7 && centred.element_count() % 2 == 0;
  const DType integer = fits_four_bits ? DType::Int4 : DType::Int8;
  if (range.nans != 0 || (is_integer(given) && (range.min < -128 || range.max > 127))) {
    throw unsupported("has codes that no int8 holds without a zero point");
  }
  const auto constant = [&](const Tensor& values, DType dtype, const char* ending) {
    const Tensor narrow = cast_tensor(values, dtype);
    return builder.constant(weight.is_transposed ? transpose_tensor(narrow, Shape{1, 0}) : narrow,
                            weight.name + ending);
  };
  const Tensor scales =
      each_mapped(stored.scales, [](float scale) { return scale == 0 ? 1 : std::abs(scale); });
  Attributes attributes;
  if (scales.element_count() != 1 || stored.block != 0) {
    attributes.push_back({"axis", weight.is_transposed ? 1 - stored.axis : stored.axis});
  }
  if (stored.block != 0) {
    attributes.push_back({"block_size", stored.block});
  }
  return op("DequantizeLinear",
            {constant(centred, is_integer(given) ? integer : given, "_symmetric"),
             constant(scales, weight.dtype, "_scale")},
            attributes);
}

bool is_all(const Expr& x, double number) {
  const std::optional<Tensor> known = x.is_given() ? x.constant() : std::nullopt;
  const Statistics values = known ? summarize_tensor(*known) : Statistics();
  return values.min == number && values.max == number;
}

/// uint8 around 128 is int8 around 0.
RuleResult make_pair_signed(const RuleMatch& match) {
  Builder& builder = match.builder();
  const Node* const quantizer = match.root().input(0)->producer();
  if (quantizer == nullptr || !is_one_of(*quantizer, {"QuantizeLinear"}) ||
      !is_all(match.input(2), kMiddleOfUInt8) || match.input(2).dtype() != DType::UInt8 ||
      !is_all(builder.expr(quantizer->input(2)), kMiddleOfUInt8)) {
    return {};
  }
  const auto signed_form = [&](const Node& node, const Expr& x) {
    const Shape shape = partial_shape(builder.expr(node.input(2)));
    const Tensor zeros =
        Tensor::from_numbers(DType::Int8, shape, std::vector<double>(count_elements(shape)));
    Attributes attributes(node.attributes().begin(), node.attributes().end());
    std::erase_if(attributes, [&](const Attribute& each) {
      return &node == quantizer && each.name == "output_dtype";
    });
    return op(node.op.type, {x, builder.expr(node.input(1)), builder.constant(zeros)}, attributes);
  };
  return signed_form(match.root(), signed_form(*quantizer, builder.expr(quantizer->input(0))));
}

}  // namespace

std::vector<Rule> restate_quantization() {
  std::vector<Rule> all = rules::restate_weights(as_symmetric_codes);
  std::ranges::move(rules::expand_integer_operators(as_symmetric_codes), std::back_inserter(all));
  all.push_back({.name = "make-quantization-signed",
                 .pattern = OneOf{"DequantizeLinear", "com.microsoft::DequantizeLinear"},
                 .rewrite = make_pair_signed});
  return all;
}

void raise_opset_for_quantization(Model& model) {
  int64_t needed = 0;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      if (is_one_of(node, {"MatMulNBits", "GatherBlockQuantized"})) {
        needed = kOpsetOfBlocks;
      } else if (is_quantized_operator(node) || precision_note_of(node)) {
        needed = std::max<int64_t>(needed, kOpsetOfAxes);
      }
    }
  }
  if (needed > find_opset_version(model.opsets, "").value_or(0)) {
    convert_opset(model, needed);
  }
}

}  // namespace graftwork::lowering
