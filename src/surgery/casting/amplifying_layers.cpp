#include "surgery/casting/amplifying_layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "surgery/casting/range_rules.h"

namespace graftwork::casting {
namespace {

// The median block of BERT gives 2, of GPT-2 6, of SmolLM2 9, and of T5's encoders over 30.
constexpr double kLargestOrdinaryResult = 16;

constexpr size_t kSampledWeights = 1024;
constexpr size_t kMostSampledWeights = size_t{1} << 20;

struct Estimate {
  double size = 1;  ///< The root mean square.
  int layers = 0;   ///< Since the last norm.
};

/// Follows each norm's result through two layers. Attention and residual sums end that.
class BlockSearch {
 public:
  BlockSearch(const TypedModel& types, const RangeAnalysis& ranges)
      : types_(&types), ranges_(&ranges) {}

  std::unordered_set<const Node*> run() && {
    std::unordered_set<const Node*> last_layers;
    std::unordered_set<const Node*> gates;
    size_t large = 0;
    for (const Node* const node : types_->nodes()) {
      const std::optional<Estimate> estimate = estimate_result(*node);
      if (estimate && estimate->layers == 2) {
        last_layers.insert(node);
        large += estimate->size > kLargestOrdinaryResult ? 1 : 0;
      } else if (estimate) {
        if (is_gate(*node)) {
          gates.insert(node);
        }
        for (const Value* const output :
             node->outputs().first(node->is("Split") ? node->outputs().size() : 1)) {
          estimates_.emplace(output, *estimate);
        }
      }
    }
    if (last_layers.empty() || 2 * large < last_layers.size()) {
      return {};
    }
    last_layers.merge(gates);
    return last_layers;
  }

 private:
  /// A product of two layers' results, of which neither is bounded as a sigmoid is.
  bool is_gate(const Node& node) const {
    return node.is("Mul") &&
           ranges_->of(node.input(0)).origin != ranges_->of(node.input(1)).origin &&
           std::ranges::all_of(node.inputs(), [&](const Value* input) {
             return of(input).value_or(Estimate()).layers == 1 && ranges_->of(input).degree != 0;
           });
  }

  std::optional<Estimate> of(const Value* value) const {
    const auto found = estimates_.find(value);
    return value != nullptr && found != estimates_.end() ? std::optional(found->second)
                                                         : std::nullopt;
  }

  std::optional<Estimate> of_constant(const Value* value) const {
    while (value != nullptr && value->producer() != nullptr && !types_->fact(value).constant &&
           is_one_of(*value->producer(), {"Transpose", "Cast", "Identity"})) {
      value = value->producer()->input(0);
    }
    const std::optional<Tensor>& tensor = types_->fact(value).constant;
    if (!tensor || !tensor->is_readable() || !is_real(tensor->dtype())) {
      return std::nullopt;
    }
    // Pruning may have left whole rows of zeros.
    std::vector<double> sample;
    for (size_t count = kSampledWeights; sample.empty() && count <= kMostSampledWeights;
         count *= 32) {
      sample = tensor->leading_numbers(count);
      std::erase(sample, 0.0);
    }
    const double squares = std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0);
    return Estimate{std::sqrt(squares / std::max(static_cast<double>(sample.size()), 1.0))};
  }

  std::optional<Estimate> of_factor(const Value* value) const {
    const Range& range = ranges_->of(value);
    if (range.is_constant()) {
      // One that is still to be computed, such as 1 + gain, is taken at the middle of its range.
      return of_constant(value).value_or(
          Estimate{(range.least_magnitude() + range.magnitude()) / 2});
    }
    return range.degree == 0 ? Estimate() : of(value);  // A gate, such as a sigmoid.
  }

  std::optional<Estimate> of_product(const Node& node) const {
    const auto is_norm = [&](const Value* input) {
      return ranges_->of(input).is_statistic && ranges_->of(input).degree != 0;
    };
    if (std::ranges::any_of(node.inputs(), is_norm) && ranges_->of(node.output(0)).degree == 1) {
      return Estimate();
    }
    if (node.is("Div") || (!of(node.input(0)) && !of(node.input(1)))) {
      return std::nullopt;
    }
    const std::optional<Estimate> left = of_factor(node.input(0));
    const std::optional<Estimate> right = of_factor(node.input(1));
    return left && right ? std::optional(Estimate{left->size * right->size,
                                                  std::max(left->layers, right->layers)})
                         : std::nullopt;
  }

  std::optional<Estimate> of_layer(const Node& node) const {
    const std::optional<Estimate> input = of(node.input(0));
    const Shape shape = types_->fact(node.input(1)).type.fixed_shape().value_or(Shape());
    if (!input || shape.size() != 2 || !is_weight(node.input(1), *types_, *ranges_)) {
      return std::nullopt;
    }
    const std::optional<Estimate> weight = of_constant(node.input(1));
    const auto width =
        static_cast<double>(shape[node.attribute_or<int64_t>("transB", 0) != 0 ? 1 : 0]);
    return weight ? std::optional(
                        Estimate{input->size * weight->size * std::sqrt(width), input->layers + 1})
                  : std::nullopt;
  }

  std::optional<Estimate> estimate_result(const Node& node) const {
    if (is_one_of(node, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
                         "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"})) {
      return of_constant(node.input(node.op.type.starts_with("Skip") ? 2 : 1));
    }
    if (is_one_of(node, {"MatMul", "FusedMatMul", "Gemm"})) {
      return of_layer(node);
    }
    if (is_one_of(node, {"Mul", "Div"})) {
      return of_product(node);
    }
    if (node.is("Add")) {
      const size_t varying = ranges_->of(node.input(0)).is_constant() ? 1 : 0;
      return ranges_->of(node.input(1 - varying)).is_constant() ? of(node.input(varying))
                                                                : std::nullopt;
    }
    return is_one_of(node, {"Identity", "Cast",      "Reshape", "Flatten",   "Dropout",
                            "Split",    "Slice",     "Relu",    "Gelu",      "FastGelu",
                            "BiasGelu", "QuickGelu", "Swish",   "HardSwish", "LeakyRelu",
                            "PRelu",    "Elu",       "Selu",    "Mish",      "Softplus"})
               ? of(node.input(0))
               : std::nullopt;
  }

  const TypedModel* types_;
  const RangeAnalysis* ranges_;
  std::unordered_map<const Value*, Estimate> estimates_;
};

}  // namespace

std::unordered_set<const Node*> find_amplifying_layers(const TypedModel& types,
                                                       const RangeAnalysis& ranges) {
  return BlockSearch(types, ranges).run();
}

}  // namespace graftwork::casting
