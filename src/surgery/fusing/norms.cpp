#include <algorithm>
#include <array>

#include "internal/surgery/fusions.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/view.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

// A norm with no scale of its own gets ones.
constexpr uint64_t kMostOnes = uint64_t{1} << 16;

/// (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + bias, or as much of that as was found.
struct Norm {
  Expr x;
  int64_t axis_count = 0;  ///< Of the last ones.
  double epsilon = 0;
  Expr centered;  ///< x - mean(x); left out of a root mean square.
  Expr scale;
  Expr bias;
};

bool are_same(const Expr& left, const Expr& right) { return left.value() == right.value(); }

/// Over how many of the last axes a ReduceMean that makes `y` runs; 0 if it is no such mean.
int64_t averaged_axes(const Expr& y) {
  const Node* const mean = made_by(y, "ReduceMean");
  auto axes = mean != nullptr ? constant_list(y, 1, "axes") : std::nullopt;
  if (!axes || mean->attribute_or<int64_t>("keepdims", 1) == 0) {
    return 0;
  }
  for (int64_t& axis : *axes) {
    axis -= axis >= 0 ? operand(y, 0).rank() : 0;
  }
  std::ranges::sort(*axes);
  return *axes == axes_between(-std::ssize(*axes), 0) ? std::ssize(*axes) : 0;
}

Expr base_of_power(const Expr& y, double exponent) {
  const Expr base = operand(y, 0);
  if (made_by(y, "Pow") != nullptr) {
    return scalar_beside(operand(y, 1), base) == exponent ? base : Expr();
  }
  const bool is_square = made_by(y, "Mul") != nullptr && are_same(base, operand(y, 1));
  const bool is_root = made_by(y, "Sqrt") != nullptr;
  return (exponent == 2 && is_square) || (exponent == 0.5 && is_root) ? base : Expr();
}

/// v, if `y` is 1 / sqrt(v).
Expr under_inverse_root(const Expr& y) {
  if (made_by(y, "Reciprocal") != nullptr) {
    return base_of_power(operand(y, 0), 0.5);
  }
  if (made_by(y, "Div") != nullptr && scalar_beside(operand(y, 0), operand(y, 1)) == 1) {
    return base_of_power(operand(y, 1), 0.5);
  }
  return base_of_power(y, -0.5);
}

/// The root mean square whose square, with an epsilon, is `sum`.
std::optional<Norm> find_mean_square(const Expr& sum) {
  for (const auto& [mean, constant] : either_order(sum, "Add")) {
    const std::optional<double> epsilon = scalar_beside(constant, mean);
    const int64_t axis_count = averaged_axes(mean);
    if (const Expr x = base_of_power(operand(mean, 0), 2);
        x.is_given() && axis_count != 0 && epsilon && *epsilon > 0) {
      return Norm{x, axis_count, *epsilon};
    }
  }
  return std::nullopt;
}

Norm with_centering(Norm norm) {
  const Expr mean = operand(norm.x, 1);
  if (made_by(norm.x, "Sub") != nullptr && averaged_axes(mean) == norm.axis_count &&
      are_same(operand(mean, 0), operand(norm.x, 0))) {
    norm.centered = norm.x;
    norm.x = operand(norm.x, 0);
  }
  return norm;
}

std::optional<Norm> find_division(const Expr& y) {
  std::vector<std::pair<Expr, Expr>> ways;
  if (made_by(y, "Div") != nullptr) {
    ways.emplace_back(operand(y, 0), base_of_power(operand(y, 1), 0.5));
  }
  for (const auto& [x, factor] : either_order(y, "Mul")) {
    ways.emplace_back(x, under_inverse_root(factor));
  }
  for (const auto& [x, sum] : ways) {
    if (const std::optional<Norm> norm = find_mean_square(sum); norm && are_same(norm->x, x)) {
      return with_centering(*norm);
    }
  }
  return std::nullopt;
}

/// Half-precision models normalize in float32, as the operators do by themselves.
std::optional<Norm> find_unscaled(const Expr& y) {
  if (made_by(y, "Cast") == nullptr) {
    return find_division(y);
  }
  std::optional<Norm> norm = find_division(operand(y, 0));
  if (!norm || made_by(norm->x, "Cast") == nullptr || norm->x.dtype() != DType::Float32 ||
      operand(norm->x, 0).dtype() != y.dtype() || !y.is_float()) {
    return std::nullopt;
  }
  norm->x = operand(norm->x, 0);
  return norm;
}

/// The sizes of the normalized axes, if `parameter` has an element for each place along them.
std::optional<Shape> shape_as_parameter(const Expr& parameter, const Norm& norm) {
  const Shape shape = parameter.type().fixed_shape().value_or(Shape());
  const int64_t rank = std::ssize(shape);
  if (rank < norm.axis_count || rank > (norm.x.has_rank() ? norm.x.rank() : norm.axis_count)) {
    return std::nullopt;
  }
  for (int64_t axis = -rank; axis < 0; ++axis) {
    const int64_t size = shape[rank + axis];
    const std::optional<int64_t> wanted = norm.x.has_rank() ? norm.x.size(axis) : std::nullopt;
    if (axis < -norm.axis_count ? size != 1 : size != wanted.value_or(std::max<int64_t>(size, 2))) {
      return std::nullopt;
    }
  }
  return Shape(shape.end() - norm.axis_count, shape.end());
}

std::optional<Norm> find_scaled(const Expr& y) {
  for (const auto& [inner, scale] : either_order(y, "Mul")) {
    if (std::optional<Norm> norm = find_unscaled(inner); norm && shape_as_parameter(scale, *norm)) {
      norm->scale = scale;
      return norm;
    }
  }
  return find_unscaled(y);
}

/// Keras writes x * f + (bias - mean * f), where f is scale / sqrt(variance + epsilon).
std::optional<Norm> find_folded(const Expr& product, const Expr& shift) {
  for (const auto& [x, factor] : either_order(product, "Mul")) {
    for (const auto& [inverse, scale] : either_order(factor, "Mul")) {
      const std::optional<Norm> squares = find_mean_square(under_inverse_root(inverse));
      Norm norm = squares ? with_centering(*squares) : Norm();
      const auto is_shift_of_mean = [&](const std::pair<Expr, Expr>& operands) {
        return are_same(operands.first, operand(squares->x, 1)) &&
               are_same(operands.second, factor);
      };
      if (squares && norm.centered.is_given() && are_same(norm.x, x) &&
          made_by(shift, "Sub") != nullptr &&
          std::ranges::any_of(either_order(operand(shift, 1), "Mul"), is_shift_of_mean) &&
          shape_as_parameter(scale, norm) && shape_as_parameter(operand(shift, 0), norm)) {
        norm.scale = scale;
        norm.bias = operand(shift, 0);
        return norm;
      }
    }
  }
  return std::nullopt;
}

std::optional<Norm> find_norm(const Expr& y) {
  for (const auto& [inner, bias] : either_order(y, "Add")) {
    std::optional<Norm> norm = find_scaled(inner);
    if (norm && norm->centered.is_given() && shape_as_parameter(bias, *norm)) {
      norm->bias = bias;
      return norm;
    }
    if (std::optional<Norm> folded = find_folded(inner, bias)) {
      return folded;
    }
  }
  return find_scaled(y);
}

Expr as_parameter(const Expr& parameter, const Norm& norm) {
  return squeeze(parameter, axes_between(0, parameter.rank() - norm.axis_count));
}

Expr ones_for(const Norm& norm) {
  Shape shape;
  for (const int64_t axis : axes_between(-norm.axis_count, 0)) {
    shape.push_back(norm.x.fixed_size(axis));
  }
  if (count_elements(shape) > kMostOnes) {
    throw unsupported("would store many ones");
  }
  const Tensor one = Tensor::from_numbers(norm.x.dtype(), {}, std::vector{1.0});
  return norm.x.builder().constant(broadcast_tensor(one, shape));
}

/// Whether ONNX Runtime fuses these nodes by itself. They are PyTorch's, for one axis, and nothing
/// else reads what lies between them.
bool is_fused_by_runtime(const Norm& norm) {
  const auto is_plain = [](const Expr& parameter) {
    return parameter.is_given() && parameter.constant() && parameter.rank() == 1;
  };
  const std::span<const Use> uses = norm.centered.value()->uses();
  const auto squares =
      std::ranges::find_if(uses, [](const Use& use) { return use.node->is("Pow"); });
  if (norm.axis_count != 1 || !is_plain(norm.scale) || !is_plain(norm.bias) || uses.size() != 2 ||
      squares == uses.end() || !has_one_use(operand(norm.centered, 1))) {
    return false;
  }
  Expr y = norm.x.builder().expr(squares->node->output(0));
  return operand(y, 1).is_float() &&
         std::ranges::all_of(std::array{"ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"},
                             [&](const char* type) {
                               y = only_successor(y);
                               return made_by(y, type) != nullptr;
                             });
}

/// The operator of ONNX Runtime 1.24 takes a difference of squares, which cancels if the mean is
/// large. So the mean is still taken off first, unless that runtime would fuse the original too, or
/// the input has too few digits to lose any.
Expr input_of(const Norm& norm) {
  const bool may_cancel = norm.centered.is_given() && norm.x.dtype() == DType::Float32;
  return may_cancel && !is_fused_by_runtime(norm) ? norm.centered : norm.x;
}

RuleResult fuse_norm(const RuleMatch& match, const std::string& type,
                     const FusionFilter& is_wanted) {
  const Expr y = result_of(match);
  const std::optional<Norm> norm = find_norm(y);
  if (!norm || norm->centered.is_given() != (type == "LayerNormalization")) {
    return {};
  }
  // If the next node belongs to it too, the rule comes to that.
  const std::optional<Norm> longer = find_norm(only_successor(y));
  if ((longer && (are_same(longer->x, norm->x) || are_same(longer->x, operand(norm->x, 0)))) ||
      !is_wanted(match, type, y.dtype())) {
    return {};
  }
  Exprs inputs = {input_of(*norm),
                  norm->scale.is_given() ? as_parameter(norm->scale, *norm) : ones_for(*norm)};
  if (norm->bias.is_given()) {
    inputs.push_back(as_parameter(norm->bias, *norm));
  }
  return op(type, inputs,
            {{"axis", -norm->axis_count}, {"epsilon", static_cast<float>(norm->epsilon)}});
}

Rule rule_for_norm(std::string name, const std::string& type, const FusionFilter& is_wanted) {
  return {.name = std::move(name),
          .pattern = OneOf{"Div", "Mul", "Add", "Cast"},
          .rewrite = [=](RuleMatch& match) { return fuse_norm(match, type, is_wanted); }};
}

}  // namespace

Rule fuse_layer_norm(const FusionFilter& is_wanted) {
  return rule_for_norm("fuse-layer-norm", "LayerNormalization", is_wanted);
}

Rule fuse_rms_norm(const FusionFilter& is_wanted) {
  return rule_for_norm("fuse-rms-norm", "RMSNormalization", is_wanted);
}

}  // namespace graftwork::rules
