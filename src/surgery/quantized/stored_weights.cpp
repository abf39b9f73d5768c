#include <algorithm>
#include <utility>

#include "internal/base/checked.h"
#include "internal/graph/operators.h"
#include "internal/surgery/quantized.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::rules {

using namespace rewrite;

namespace {

/// The first columns of bytes that hold rows of smaller elements, each padded to a whole byte.
Tensor unpacked_rows(const Tensor& bytes, int64_t bits, int64_t rows, int64_t columns) {
  if (bytes.dtype() != DType::UInt8) {
    return reshape_tensor(bytes, {rows, columns});
  }
  if ((bits != 2 && bits != 4 && bits != 8) || rows <= 0 || bytes.byte_size() % rows != 0 ||
      std::cmp_less(bytes.byte_size() / rows * 8 / bits, columns)) {
    throw unsupported("has codes that do not fit its sizes");
  }
  const DType small = bits == 4 ? DType::UInt4 : DType::UInt2;
  const Shape padded = {rows, static_cast<int64_t>(bytes.byte_size()) / rows * 8 / bits};
  StridedView view = StridedView::of(padded);
  view.shape[1] = columns;
  return view_tensor({bits == 8 ? DType::UInt8 : small, padded, bytes.source()}, view);
}

/// A matrix in blocks along its rows, as ONNX Runtime's own operators store one.
StoredWeight blocked_matrix(const Node& node, const Shape& shape, const Expr& codes,
                            const Expr& scales, const Expr& zeros) {
  const auto bits = node.attribute_or<int64_t>("bits", 4);
  const auto block = node.attribute_or<int64_t>("block_size", 128);
  const auto blocks = static_cast<int64_t>(divide_up(shape[1], std::max<int64_t>(block, 1)));
  StoredWeight weight = {{unpacked_rows(known_tensor(codes), bits, shape[0], shape[1]),
                          reshape_tensor(known_tensor(scales), {shape[0], blocks}),
                          {},
                          1,
                          block},
                         scales.dtype(),
                         weight_name_of(*codes.value())};
  if (zeros.is_given()) {
    weight.stored.zeros = unpacked_rows(known_tensor(zeros), bits, shape[0], blocks);
  } else if (codes.dtype() == DType::UInt8) {
    const std::vector middle = {static_cast<double>(1 << (bits - 1))};
    weight.stored.zeros =
        broadcast_tensor(Tensor::from_numbers(DType::UInt8, {}, middle), {shape[0], blocks});
  }
  return weight;
}

RuleResult restate_product(const RuleMatch& match, const WeightForm& form) {
  const Node& node = match.root();
  if (match.input(4).is_given() || node.attribute_or<int64_t>("weight_prepacked", 0) != 0) {
    return {};
  }
  StoredWeight weight =
      blocked_matrix(node, {node.attribute_or<int64_t>("N", 0), node.attribute_or<int64_t>("K", 0)},
                     match.input(1), match.input(2), match.input(3));
  weight.is_transposed = true;
  const Expr product =
      match.builder().add_as(node, {"MatMul"}, {match.input(0), form(match.builder(), weight)});
  return match.input(5).is_given() ? product + match.input(5) : product;
}

RuleResult restate_table(const RuleMatch& match, const WeightForm& form) {
  const Node& node = match.root();
  Shape shape = known_tensor(match.input(0)).shape();
  const auto gathered = node.attribute_or<int64_t>("gather_axis", 0);
  if (shape.size() != 2 || node.attribute_or<int64_t>("quantize_axis", 1) % 2 == 0) {
    return {};
  }
  if (match.input(0).dtype() == DType::UInt8) {
    shape[1] = shape[1] * 8 / std::max<int64_t>(node.attribute_or<int64_t>("bits", 4), 1);
  }
  const StoredWeight weight =
      blocked_matrix(node, shape, match.input(0), match.input(2), match.input(3));
  return match.builder().add_as(node, {"Gather"}, {form(match.builder(), weight), match.input(1)},
                                {{"axis", gathered}});
}

RuleResult restate_constant(const RuleMatch& match, const WeightForm& form) {
  const Node& node = match.root();
  const Tensor codes = known_tensor(match.input(0));
  const auto axis = node.attribute_or<int64_t>("axis", 1);
  const auto dtype = static_cast<DType>(node.attribute_or<int64_t>("output_dtype", 0));
  return form(match.builder(),
              {{codes, known_tensor(match.input(1)), known_if_given(match.input(2)),
                axis < 0 ? axis + std::ssize(codes.shape()) : axis,
                node.attribute_or<int64_t>("block_size", 0)},
               dtype != DType::Undefined ? dtype : match.input(1).dtype(),
               weight_name_of(*node.input(0))});
}

/// The scales have one axis that is longer than 1, or none.
RuleResult restate_scaled_cast(const RuleMatch& match, const WeightForm& form) {
  const Expr codes =
      made_by(match.input(0), "Cast") != nullptr ? operand(match.input(0), 0) : Expr();
  if (!codes.is_given() || (codes.dtype() != DType::Int8 && codes.dtype() != DType::Float8E4M3FN) ||
      !match.input(0).is_float()) {
    return {};
  }
  const Tensor stored = known_tensor(codes);
  const Tensor scales = known_tensor(match.input(1));
  const Shape& shape = scales.shape();
  const int64_t axis = std::ranges::max_element(shape) - shape.begin();
  if (shape.size() < 2 || shape.size() != stored.shape().size() ||
      std::cmp_not_equal(shape[axis], scales.element_count())) {
    return {};
  }
  return form(match.builder(), {{stored, reshape_tensor(scales, {shape[axis]}), {}, axis},
                                scales.dtype(),
                                weight_name_of(*codes.value())});
}

}  // namespace

Tensor known_tensor(const Expr& x) {
  const std::optional<Tensor> tensor = x.constant();
  if (!tensor || !tensor->is_readable()) {
    throw Error(kNotStatic, "needs a constant");
  }
  return *tensor;
}

std::optional<Tensor> known_if_given(const Expr& x) {
  return x.is_given() ? std::optional(known_tensor(x)) : std::nullopt;
}

std::string weight_name_of(const Value& codes) {
  const Value* value = &codes;
  while (value->producer() != nullptr &&
         is_one_of(*value->producer(), {"Identity", "Reshape", "Transpose"})) {
    value = value->producer()->input(0);
  }
  constexpr std::string_view kEnding = "_quantized";
  const std::string& name = value->name();
  return name.size() > kEnding.size() && name.ends_with(kEnding)
             ? name.substr(0, name.size() - kEnding.size())
             : name;
}

Expr as_float_constant(Builder& builder, const StoredWeight& weight) {
  const Tensor values = cast_tensor(quant::dequantize_linear(weight.stored), weight.dtype);
  // A matrix is transposed in bands, each of which decodes a part of every row. For a large one
  // that is quadratic, so a node does it, which runtimes fold as they load.
  constexpr uint64_t kLargestTransposed = uint64_t{256} << 20;
  if (weight.is_transposed && values.byte_size() <= kLargestTransposed) {
    return builder.constant(transpose_tensor(values, Shape{1, 0}), weight.name);
  }
  const Expr stored = builder.constant(values, weight.name);
  return weight.is_transposed ? transpose(stored, {1, 0}) : stored;
}

Expr dequantized(const Expr& codes, const Expr& scales, const Expr& zeros, int64_t axis,
                 const WeightForm& form) {
  if (codes.constant() && scales.constant() && (!zeros.is_given() || zeros.constant())) {
    return form(codes.builder(), {{known_tensor(codes), known_tensor(scales), known_if_given(zeros),
                                   axis < 0 ? axis + codes.rank() : axis},
                                  scales.dtype(),
                                  weight_name_of(*codes.value())});
  }
  if (scales.has_rank() && scales.rank() > 0 && partial_shape(scales) != Shape{1}) {
    throw unsupported("has several scales for a value that is not constant");
  }
  return op("DequantizeLinear",
            zeros.is_given() ? Exprs{codes, scales, zeros} : Exprs{codes, scales});
}

std::vector<Rule> restate_weights(const WeightForm& form) {
  const auto rule = [&](const char* name, const OneOf& pattern, auto* rewrite) {
    return Rule{.name = name, .pattern = pattern, .rewrite = [=](const RuleMatch& match) {
                  return rewrite(match, form);
                }};
  };
  return {rule("restate-weight", {"DequantizeLinear", "com.microsoft::DequantizeLinear"},
               restate_constant),
          rule("restate-scaled-cast", {"Mul"}, restate_scaled_cast),
          rule("restate-blocked-product", {"com.microsoft::MatMulNBits"}, restate_product),
          rule("restate-blocked-table", {"com.microsoft::GatherBlockQuantized"}, restate_table)};
}

}  // namespace graftwork::rules
