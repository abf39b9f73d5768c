// A few channels of a norm's result can be far larger than the rest, as in GPT-2. They multiply the
// rounding errors of the head, and no later layer evens those out.

#include <algorithm>
#include <cmath>

#include "internal/graph/operators.h"
#include "quantization/weights.h"

namespace graftwork::quantization {
namespace {

constexpr int64_t kFewestTokensForEachChannel = 8;
constexpr double kOutlyingGain = 8;  // Times the median.

/// The scale of the norm that makes the value, behind any views and a bias.
std::optional<Tensor> gain_behind(const Value* value, const Inference& facts) {
  while (const Node* const node = value->producer()) {
    const auto constant = [&](size_t slot) { return facts.fact(node->input(slot)).constant; };
    const size_t varying = constant(0) ? 1 : 0;
    if (node->op.type.ends_with("Normalization")) {
      return constant(node->op.type.starts_with("Skip") ? 2 : 1);
    }
    std::optional<Tensor> fixed = constant(1 - varying);
    if (node->is("Mul") && fixed && fixed->element_count() > 1) {
      return fixed;
    }
    const bool passes = is_one_of(*node, {"Add", "Mul"})
                            ? fixed.has_value()
                            : is_one_of(*node, {"Reshape", "Cast", "Identity", "Slice", "Gather",
                                                "Squeeze", "Unsqueeze", "Flatten", "Dropout"});
    if (!passes || node->input(varying) == nullptr) {
      break;
    }
    value = node->input(varying);
  }
  return std::nullopt;
}

bool has_outliers(const Tensor& gain, int64_t width) {
  std::vector<double> sizes =
      is_real(gain.dtype()) ? gain.leading_numbers(width) : std::vector<double>();
  std::erase_if(sizes, [](double each) { return std::isnan(each); });
  std::ranges::transform(sizes, sizes.begin(), [](double each) { return std::abs(each); });
  std::ranges::sort(sizes);
  return !sizes.empty() && sizes.back() > kOutlyingGain * sizes[sizes.size() / 2];
}

}  // namespace

std::set<const Value*> find_sensitive_heads(std::span<const Weight> weights,
                                            const Inference& facts) {
  std::set<const Value*> origins;
  for (const Weight& weight : weights) {
    if (weight.kind != Kind::Product ||
        weight.outputs() <= kFewestTokensForEachChannel * weight.width()) {
      continue;
    }
    const std::optional<Tensor> gain = gain_behind(weight.uses.front().input, facts);
    if (gain && has_outliers(*gain, weight.width())) {
      origins.insert(weight.origin);
    }
  }
  return origins;
}

}  // namespace graftwork::quantization
