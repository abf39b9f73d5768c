#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "internal/surgery/fusions.h"
#include "internal/surgery/queries.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

constexpr int kDeepestFormula = 6;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of(const Cubic& left, const Cubic& right) {
  Cubic result = {};
  for (size_t one = 0; one < left.size(); ++one) {
    for (size_t other = 0; other < right.size(); ++other) {
      if (one + other < result.size()) {
        result.at(one + other) += left.at(one) * right.at(other);
      } else if (left.at(one) * right.at(other) != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

/// Exporters group the terms in every order, so they are multiplied out.
std::optional<Cubic> as_cubic_of(const Expr& x, const Expr& y, int depth = 0) {
  if (y.value() == x.value()) {
    return Cubic{0, 1, 0, 0};
  }
  if (const std::optional<double> number = scalar_beside(y, x)) {
    return Cubic{*number, 0, 0, 0};
  }
  const bool adds = made_by(y, "Add") != nullptr;
  const bool divides = made_by(y, "Div") != nullptr;
  const bool raises = made_by(y, "Pow") != nullptr;
  if (depth == kDeepestFormula || !(adds || divides || raises || made_by(y, "Mul") != nullptr)) {
    return std::nullopt;
  }
  std::optional<Cubic> left = as_cubic_of(x, operand(y, 0), depth + 1);
  const std::optional<Cubic> right = left ? as_cubic_of(x, operand(y, 1), depth + 1) : left;
  if (!left || !right) {
    return std::nullopt;
  }
  if (adds) {
    std::ranges::transform(*left, *right, left->begin(), std::plus());
    return left;
  }
  const std::optional<double> number = scalar_beside(operand(y, 1), x);
  if (divides) {
    return number ? product_of(*left, {1 / *number, 0, 0, 0}) : std::nullopt;
  }
  if (raises) {
    const std::optional<Cubic> square = product_of(*left, *left);
    if (number == 3 && square) {
      return product_of(*square, *left);
    }
    return number == 2 ? square : std::nullopt;
  }
  return product_of(*left, *right);
}

/// As near as the constants that people type come, once they are rounded to the type.
bool is_about(double actual, double exact, DType dtype) {
  const double half_precision = dtype == DType::BFloat16 ? 1e-2 : 2e-3;
  return std::abs(actual - exact) <=
         std::abs(exact) * (bits_of(dtype) < 32 ? half_precision : 1e-5);
}

/// The attribute `approximate`, if `factor * x * gate` is a GELU of x.
std::optional<std::string> approximation_in(const Expr& x, const Expr& gate, double factor) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  for (const auto& [term, constant] : either_order(gate, "Add")) {
    const auto [curve, height] = without_scale(term);
    const bool is_tanh = made_by(curve, "Tanh") != nullptr;
    if ((!is_tanh && made_by(curve, "Erf") == nullptr) || scalar_beside(constant, x) != height ||
        factor * height != 0.5) {
      continue;
    }
    const Cubic exact =
        is_tanh ? Cubic{0, slope, 0, 0.044715 * slope} : Cubic{0, 1 / std::numbers::sqrt2, 0, 0};
    const auto fits = [&](double own, double wanted) { return is_about(own, wanted, x.dtype()); };
    if (const auto argument = as_cubic_of(x, operand(curve, 0));
        argument && std::ranges::equal(*argument, exact, fits)) {
      return is_tanh ? "tanh" : "none";
    }
  }
  return std::nullopt;
}

RuleResult to_gelu(const RuleMatch& match, const FusionFilter& is_wanted) {
  const auto [product, outer_factor] = without_scale(result_of(match));
  for (const auto& [left, right] : either_order(product, "Mul")) {
    const Scaled gate = without_scale(right);
    // The input may be a multiple of something itself.
    for (const Scaled& x :
         {Scaled{left}, Scaled{operand(left, 0), 0.5}, Scaled{operand(left, 1), 0.5}}) {
      const bool is_operand = x.x.is_given() &&
                              without_scale(x.x).x.value() == without_scale(left).x.value() &&
                              without_scale(x.x).factor * x.factor == without_scale(left).factor;
      const auto approximation =
          is_operand ? approximation_in(x.x, gate.x, outer_factor * gate.factor * x.factor)
                     : std::nullopt;
      if (approximation && is_wanted(match, "Gelu", x.x.dtype())) {
        return op("Gelu", {x.x}, {{"approximate", *approximation}});
      }
    }
  }
  return {};
}

}  // namespace

Rule fuse_gelu(const FusionFilter& is_wanted) {
  return {.name = "fuse-gelu", .pattern = OneOf{"Mul", "Div"}, .rewrite = [=](RuleMatch& match) {
            return to_gelu(match, is_wanted);
          }};
}

}  // namespace graftwork::rules
