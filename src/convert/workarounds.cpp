#include "convert/workarounds.h"

#include <algorithm>
#include <cmath>

#include "convert/exact_tails.h"
#include "internal/surgery/queries.h"

namespace graftwork::convert {
namespace {

constexpr double kTwoTo31 = 2147483648.0;

/// The runtime fuses a MatMul with its neighbours into a kernel that it lacks for float64.
Expr multiply_without_matmul(const Expr& left, const Expr& right) {
  const int64_t rank = std::max(left.rank(), right.rank());
  if (rank == 2) {
    return op("Gemm", {left, right});
  }
  const auto raised = [&](const Expr& x) {
    return x.rank() == rank ? x : unsqueeze(x, axes_between(0, rank - x.rank()));
  };
  return op("Einsum", {raised(left), raised(right)},
            {{"equation", std::string("...ij,...jk->...ik")}});
}

/// Sizes and small constants, which folding follows best through plain operators.
bool is_small(const Expr& x) {
  const Fact& fact = x.builder().fact(x.value());
  if (x.has_rank() && std::ranges::count(partial_shape(x), 0) != 0) {
    return false;
  }
  const auto fits = [](double number) { return std::abs(number) < kTwoTo31; };
  if (fact.constant) {
    return fact.constant->element_count() <= 8 &&
           std::ranges::all_of(fact.constant->leading_numbers(8), fits);
  }
  return fact.elements && std::ranges::all_of(*fact.elements, [&](const Dimension& element) {
           return element.size ? fits(static_cast<double>(*element.size)) : !element.symbol.empty();
         });
}

bool is_one(const Expr& x) {
  const std::optional<Tensor> known = x.constant();
  return known && known->leading_numbers(2) == std::vector{1.0};
}

/// The node itself, where `op` would come back to `work_around`.
Expr as_it_is(const std::string& type, const Exprs& inputs, const Attributes& attributes) {
  return inputs.front().builder().Builder::add({.type = type}, inputs, attributes).front();
}

bool may_hold_nan(const Expr& x) {
  return (rules::made_by(x, "Cast") != nullptr ? rules::operand(x, 0) : x).is_float() &&
         x.is_float();
}

/// The runtime's maximum and minimum pass over NaN. A sum of magnitudes has it exactly if they
/// should.
Expr extreme_or_nan(const std::string& type, const Exprs& inputs, const Attributes& attributes) {
  const Expr& x = inputs.front();
  const Expr total = type == "GlobalMaxPool"
                         ? reduce("ReduceL1", x, axes_between(2, x.rank()), /*keeps_axes=*/true)
                         : op("ReduceL1", inputs, attributes);
  return where(op("IsNaN", {total}), NAN, as_it_is(type, inputs, attributes));
}

/// The runtime's mean of nothing is 0, and not NaN. Nothing if the axes cannot be empty.
std::optional<Expr> mean_or_nan(const Exprs& inputs, const Attributes& given) {
  Attributes attributes = given;
  const Expr& x = inputs.front();
  Expr axes = inputs.size() > 1 ? inputs[1] : Expr();
  if (const auto listed = std::ranges::find(attributes, "axes", &Attribute::name);
      listed != attributes.end()) {
    const std::span<const int64_t> numbers = listed->all<int64_t>();
    axes = x.ints({numbers.begin(), numbers.end()});
    attributes.erase(listed);
  }
  const auto is_filled = [&](int64_t axis) { return x.size(axis).value_or(0) > 0; };
  if (!axes.is_given() ||
      (x.has_rank() && axes.constant() && std::ranges::all_of(axes.integers(), is_filled))) {
    return std::nullopt;
  }
  axes = x.has_rank() ? axes : op("Mod", {axes, op("Size", {shape_of(x)})});
  const Expr count = reduce("ReduceProd", gather(shape_of(x), axes), {0});
  // Only a sum takes computed axes in every opset.
  return x.has_rank() ? where(equal(count, 0), NAN, as_it_is("ReduceMean", inputs, given))
                      : op("ReduceSum", {x, axes}, attributes) / cast(count, x.dtype());
}

/// The high halves decide, and then the low halves of those that tie. Both are exact in float64.
Expr reduce_in_halves(const std::string& type, Exprs inputs, const Attributes& attributes) {
  const Expr x = inputs.front();
  const auto reduced = [&](const Expr& half, bool must_keep_axes) {
    Attributes own = attributes;
    for (Attribute& attribute : own) {
      attribute.value =
          must_keep_axes && attribute.name == "keepdims" ? int64_t{1} : attribute.value;
    }
    inputs.front() = half;
    return as_it_is(type, inputs, own);
  };
  const double base = 2 * kTwoTo31;
  const Expr rest = op("Mod", {x, x.like(base)});
  const Expr high = cast((x - rest) / base, DType::Float64);
  const Expr low = where(equal(high, reduced(high, true)), cast(rest, DType::Float64),
                         type == "ReduceMax" ? 0 : base - 1);
  // Of nothing, a reduction gives an infinity.
  return as_int64(maximum(minimum(reduced(high, false), kTwoTo31 - 1), -kTwoTo31)) * base +
         as_int64(maximum(minimum(reduced(low, false), base - 1), 0));
}

/// The runtime's vector code for these compares the low halves of two int64 as signed.
std::optional<Expr> order_by_comparing(const std::string& type, const Exprs& inputs,
                                       const Attributes& attributes) {
  const Expr& x = inputs.front();
  if ((type == "Max" || type == "Min") && inputs.size() == 2 &&
      !std::ranges::all_of(inputs, is_small)) {
    return where(type == "Max" ? x > inputs[1] : x < inputs[1], x, inputs[1]);
  }
  if (type == "Sign" && !is_small(x)) {
    return as_int64(x > 0) - as_int64(x < 0);
  }
  if ((type == "ReduceMax" || type == "ReduceMin") && !is_small(x)) {
    return reduce_in_halves(type, inputs, attributes);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Expr> work_around(const std::string& type, const Exprs& inputs,
                                const Attributes& attributes) {
  if (inputs.empty() || !inputs.front().is_given()) {
    return std::nullopt;
  }
  const Expr& x = inputs.front();
  const bool is_double = x.dtype() == DType::Float64;
  if (type == "MatMul" && is_double && std::min(x.rank(), inputs.at(1).rank()) > 1) {
    return multiply_without_matmul(x, inputs.at(1));
  }
  // The runtime's optimizer takes 1 / x * y for y / x.
  if (type == "Div" && !x.is_float() && is_one(x) && !is_small(inputs.at(1))) {
    return x * where(equal(op("Abs", {inputs.at(1)}), 1), inputs[1], 0);
  }
  if ((type == "ReduceMax" || type == "ReduceMin" || type == "GlobalMaxPool") && may_hold_nan(x)) {
    return extreme_or_nan(type, inputs, attributes);
  }
  if (type == "Erf" && x.constant()) {  // It is folded before `make_tails_exact` sees it.
    return erf_or_nan(x, as_it_is(type, inputs, attributes));
  }
  if (type == "ReduceMean" && x.is_float()) {
    return mean_or_nan(inputs, attributes);
  }
  // The runtime's fusions of these three take float32 for granted.
  if (type == "Sigmoid" && is_double) {
    return 1 / (1 + op("Exp", {-x}));
  }
  if (type == "Relu" && (is_double || !x.is_float())) {
    return maximum(x, 0);
  }
  if (type == "Clip" && (is_double || !x.is_float()) && inputs.size() == 3) {
    return minimum(maximum(x, inputs[1]), inputs[2]);
  }
  return x.dtype() == DType::Int64 ? order_by_comparing(type, inputs, attributes) : std::nullopt;
}

}  // namespace graftwork::convert
