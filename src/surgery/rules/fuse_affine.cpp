#include <algorithm>
#include <cmath>
#include <utility>

#include "internal/analysis/float_range.h"
#include "internal/analysis/weights.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/rules.h"
#include "internal/tensor/cast.h"
#include "surgery/materialize.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;
using surgery::kNegligibleBytes;
using Numbers = std::vector<double>;

// Before it, Add and Mul broadcast by attributes and BatchNormalization may be in training mode.
constexpr int64_t kFirstOpset = 7;

// From it, the result of a Gemm has the rank of its first operand, whatever that is.
constexpr int64_t kFirstOpsetWithGemmOfAnyRank = 29;

constexpr int64_t kMostChannels = int64_t{1} << 22;

// Each costs a pass over the channels, and may cost one over the weight.
constexpr size_t kMostFollowers = 8;

/// y = x * scale + shift, with one of each for a channel.
struct Affine {
  Numbers scale;
  Numbers shift;

  bool scales() const {
    return std::ranges::any_of(scale, [](double factor) { return factor != 1; });
  }
};

bool is_wide_float(DType dtype) {
  return kind_of(dtype) == DTypeKind::Float && bits_of(dtype) >= 16;
}

/// A Conv, ConvTranspose or Gemm with constant operands, and the nodes folded into it so far.
class AffineLayer {
 public:
  AffineLayer(const Node& node, const Model& model, Tensor weight)
      : node_(&node), model_(&model), weight_(std::move(weight)) {
    const Shape& shape = weight_.shape();
    groups_ = node.attribute_or<int64_t>("group", 1);
    if (!is_wide_float(weight_.dtype()) || shape.size() < 2 || weight_.element_count() == 0 ||
        groups_ < 1 || shape[0] % groups_ != 0) {
      return;
    }
    is_by_rows_ = node.is("Conv") || sums_last_axis(node, 1);
    channels_ = is_by_rows_ ? shape[0] : shape[1] * groups_;
    if (channels_ > kMostChannels || (shares_weight() && !has_room_for_bias())) {
      return;
    }
    const size_t bias_rank = node.is("Gemm") ? 2 : 1;
    std::optional<Numbers> bias = node.input(2) == nullptr
                                      ? Numbers(channels_)
                                      : per_channel(node.input(2), bias_rank, bias_rank - 1);
    if (bias) {
      for (double& value : *bias) {
        value *= node.attribute_or("beta", 1.0F);
      }
      total_ = {Numbers(channels_, 1), std::move(*bias)};
    }
  }

  /// Returns the last of them; null if there is none.
  Node* absorb_followers() {
    Node* last = nullptr;
    const Value* result = node_->output(0);
    for (size_t count = 0; count < kMostFollowers && !total_.scale.empty() && result != nullptr &&
                           result->uses().size() == 1;
         ++count) {
      const Use use = result->uses().front();
      const std::optional<Affine> next = followed_by(use);
      if (!next || !fits(*next) || (next->scale != total_.scale && !can_scale(*next))) {
        break;
      }
      total_ = *next;
      last = use.node;
      result = last->output(0);
    }
    return last;
  }

  /// The layer with what it has absorbed.
  Exprs build(RuleMatch& match) const {
    Exprs inputs = match.inputs();
    if (total_.scales()) {
      const Tensor scaled = scale_tensor(weight_, factors_of(total_), run_length());
      inputs[1] = match.update_weight(1, scaled, "_scaled");
    }
    const bool shifts = std::ranges::any_of(total_.shift, [](double value) { return value != 0; });
    if (!shifts && node_->input(2) == nullptr) {
      return match.root_with(inputs);
    }
    const Tensor bias = Tensor::from_numbers(weight_.dtype(), {channels_}, total_.shift);
    inputs.resize(3);
    inputs[2] = match.builder().constant(bias, node_->input(1)->name() + "_bias");
    return match.root_with(inputs, {{.name = "beta"}});
  }

 private:
  bool shares_weight() const {
    return node_->input(1)->uses().size() > 1 && weight_.byte_size() > kNegligibleBytes;
  }

  /// Whether a new bias is small, or takes the place of one as large.
  bool has_room_for_bias() const {
    const Value* const bias = node_->input(2);
    const std::optional<Tensor> own =
        bias != nullptr && bias->uses().size() == 1 ? fixed_tensor(*bias, *model_) : std::nullopt;
    return dense_byte_size(weight_.dtype(), {channels_}) <=
           std::max(kNegligibleBytes, own.value_or(Tensor()).byte_size());
  }

  /// A constant that, broadcast to `rank`, varies along `axis` at most.
  std::optional<Numbers> per_channel(const Value* value, size_t rank, size_t axis) const {
    const std::optional<Tensor> tensor =
        value != nullptr ? fixed_tensor(*value, *model_) : std::nullopt;
    if (!tensor || !tensor->is_readable() || !is_wide_float(tensor->dtype()) ||
        tensor->shape().size() > rank) {
      return std::nullopt;
    }
    if (tensor->element_count() == 1) {
      return Numbers(channels_, tensor->leading_numbers(1).front());
    }
    Shape shape = tensor->shape();
    shape.insert(shape.begin(), rank - shape.size(), 1);
    if (shape[axis] != channels_ || std::cmp_not_equal(tensor->element_count(), channels_)) {
      return std::nullopt;
    }
    return tensor->leading_numbers(channels_);
  }

  std::optional<Affine> normalization(const Node& node) const {
    const auto scale = per_channel(node.input(1), 1, 0);
    const auto shift = per_channel(node.input(2), 1, 0);
    const auto mean = per_channel(node.input(3), 1, 0);
    const auto variance = per_channel(node.input(4), 1, 0);
    if (!scale || !shift || !mean || !variance ||
        node.attribute_or<int64_t>("training_mode", 0) != 0 ||
        node.attribute_or<int64_t>("spatial", 1) != 1) {
      return std::nullopt;
    }
    Affine step;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const double deviation =
          std::sqrt((*variance)[channel] + node.attribute_or("epsilon", 1e-5F));
      step.scale.push_back((*scale)[channel] / deviation);
      step.shift.push_back((*shift)[channel] - (*mean)[channel] * step.scale.back());
    }
    return step;
  }

  std::optional<Affine> step_of(const Use& use) const {
    const Node& node = *use.node;
    if (&node.graph() != &node_->graph() || node.outputs().size() != 1 ||
        node.output(0) == nullptr || names_a_plugin(node)) {
      return std::nullopt;
    }
    const bool has_any_rank =
        node_->is("Gemm") && find_opset_version(model_->opsets, "") >= kFirstOpsetWithGemmOfAnyRank;
    if (node.is("BatchNormalization") && use.slot == 0 && !has_any_rank) {
      return normalization(node);
    }
    const size_t rank = has_any_rank ? 1 : weight_.shape().size();
    const std::optional<Numbers> operand =
        node.is("Mul") || node.is("Add")
            ? per_channel(node.input(use.slot == 0 ? 1 : 0), rank, has_any_rank ? 0 : 1)
            : std::nullopt;
    if (!operand) {
      return std::nullopt;
    }
    return node.is("Mul") ? Affine{*operand, Numbers(channels_)}
                          : Affine{Numbers(channels_, 1), *operand};
  }

  std::optional<Affine> followed_by(const Use& use) const {
    std::optional<Affine> step = step_of(use);
    for (int64_t channel = 0; step && channel < channels_; ++channel) {
      step->shift[channel] += total_.shift[channel] * step->scale[channel];
      step->scale[channel] *= total_.scale[channel];
    }
    return step;
  }

  bool fits(const Affine& affine) const {
    const double largest = largest_value(weight_.dtype());
    const auto is_in_range = [&](double value) { return std::abs(value) <= largest; };
    return std::ranges::all_of(affine.scale, is_in_range) &&
           std::ranges::all_of(affine.shift, is_in_range);
  }

  /// Whether the weight stays within its type's range, and a shared one need not be stored twice.
  bool can_scale(const Affine& affine) const {
    return !shares_weight() && survives_scaling(weight_, factors_of(affine), run_length());
  }

  /// How many neighbours in the weight feed one channel.
  uint64_t run_length() const {
    const Shape& shape = weight_.shape();
    return weight_.element_count() / shape[0] / (is_by_rows_ ? 1 : shape[1]);
  }

  /// One for each run, or fewer that repeat.
  Numbers factors_of(const Affine& affine) const {
    if (is_by_rows_ || groups_ == 1) {
      return affine.scale;
    }
    // Each row of a ConvTranspose feeds the channels of its own group.
    const Shape& shape = weight_.shape();
    Numbers factors;
    for (int64_t row = 0; row < shape[0]; ++row) {
      const auto first = affine.scale.begin() + row / (shape[0] / groups_) * shape[1];
      factors.insert(factors.end(), first, first + shape[1]);
    }
    return factors;
  }

  const Node* node_;
  const Model* model_;
  Tensor weight_;
  int64_t groups_ = 1;
  int64_t channels_ = 0;
  bool is_by_rows_ = true;  ///< Whether the weight's first axis is that of the output channels.
  Affine total_;            ///< Empty if nothing can be folded in.
};

RuleResult fuse_followers(RuleMatch& match) {
  const Value* const operand = match.root().input(1);
  const std::optional<Tensor> weight =
      operand != nullptr ? fixed_tensor(*operand, match.model()) : std::nullopt;
  if (!weight || !weight->is_readable() || match.builder().opset() < kFirstOpset) {
    return {};
  }
  AffineLayer layer(match.root(), match.model(), *weight);
  Node* const last = layer.absorb_followers();
  return last != nullptr ? RuleResult(layer.build(match), last) : RuleResult();
}

}  // namespace

Rule fuse_affine() {
  return {.name = "fuse-affine",
          .pattern = OneOf{"Conv", "ConvTranspose", "Gemm"},
          .rewrite = fuse_followers};
}

}  // namespace graftwork::rules
