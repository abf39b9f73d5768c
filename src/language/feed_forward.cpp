#include <numeric>

#include "internal/tensor/assemble.h"
#include "internal/tensor/view.h"
#include "language/blocks.h"

namespace graftwork::language {

using namespace layers;

namespace {

Variable perceptron(Modules& modules, const Variable& x, int64_t hidden) {
  const DecoderSpec& spec = *modules.spec;
  const ModuleNames& names = spec.names;
  Variable inner;
  if (!names.joined_gate_up.empty()) {
    const Network::Variables halves =
        split(modules.linear(x, names.joined_gate_up, 2 * hidden, spec.has_mlp_bias), -1,
              {hidden, hidden});
    inner = modules.activate(halves[0]) * halves[1];
  } else if (!names.gate.empty()) {
    const Variable gate =
        modules.activate(modules.linear(x, names.gate, hidden, spec.has_mlp_bias));
    inner = gate * modules.linear(x, names.up, hidden, spec.has_mlp_bias);
  } else {
    inner = modules.activate(modules.linear(x, names.up, hidden, spec.has_mlp_bias));
  }
  return modules.linear(inner, names.down, spec.width, spec.has_mlp_bias);
}

/// The shares of the chosen experts, in float32, and their numbers.
Network::Variables choose_experts(Modules& modules, const Variable& scores) {
  Network& network = modules.network;
  const Variable shares = softmax(cast(scores, DType::Float32));
  return network
      .add_layer({"TopK"}, {shares, network.integers({modules.spec->experts.chosen})}, {}, 2)
      .outputs();
}

Variable sum_along(const Variable& x, int64_t axis, bool keeps_axis) {
  Network network = x.network();
  return network.op("ReduceSum", {x, network.integers({axis})},
                    {{"keepdims", int64_t{keeps_axis ? 1 : 0}}});
}

/// Each expert gets every token, so that no size depends on the data.
Variable each_expert(Modules& modules, const Variable& x, const Variable& scores) {
  const ExpertSpec& experts = modules.spec->experts;
  const Network::Variables chosen = choose_experts(modules, scores);
  const Variable shares =
      experts.normalizes ? chosen[0] / sum_along(chosen[0], -1, true) : chosen[0];
  Shape numbers(experts.count);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Variable is_chosen =
      equal(subscript(chosen[1], {Ellipsis(), NewAxis()}), modules.network.integers(numbers));
  const Variable spread =
      cast(is_chosen, DType::Float32) * subscript(shares, {Ellipsis(), NewAxis()});
  const Network::Variables parts =
      split(cast(sum_along(spread, 2, false), x.dtype()), -1, Shape(experts.count, 1));
  Variable sum;
  for (int64_t index = 0; index < experts.count; ++index) {
    const Modules::Scope scope(modules, fmt::format("experts.{}", index));
    // With the other tokens as zeros, calibration sees what is routed here.
    const Variable own =
        modules.options->form == Form::Uncached ? x * cast(parts[index] > 0, x.dtype()) : x;
    const Variable term = perceptron(modules, own, experts.hidden) * parts[index];
    sum = index == 0 ? term : sum + term;
  }
  return sum;
}

/// ONNX Runtime's mixture of experts, on stacks in which a gate's rows take turns with those of
/// "up".
class StackedExperts {
 public:
  explicit StackedExperts(Modules& modules)
      : modules_(&modules),
        experts_(&modules.spec->experts),
        weights_(modules.weights),
        first_(modules.key({"experts.gate_up_proj"})),
        second_(modules.key({"experts.down_proj"})) {}

  /// Returns false, with nothing changed, if the operator cannot take them.
  bool stack() {
    const DecoderSpec& spec = *modules_->spec;
    std::vector<std::pair<std::string, Shape>> firsts;
    std::vector<std::pair<std::string, Shape>> seconds;
    for (int64_t index = 0; index < experts_->count; ++index) {
      const auto key = [&](const std::string& name) {
        return modules_->key({"experts", std::to_string(index), name, "weight"});
      };
      firsts.push_back({key(spec.names.gate), {experts_->hidden, spec.width}});
      firsts.push_back({key(spec.names.up), {experts_->hidden, spec.width}});
      seconds.push_back({key(spec.names.down), {spec.width, experts_->hidden}});
    }
    DecoderWeights joined = only(firsts, seconds);
    if (spec.activation != Activation::Silu || !joined.join(firsts, first_, in_turns) ||
        !joined.join(seconds, second_) || !choose_grid(joined)) {
      return false;
    }
    for (const auto& parts : {firsts, seconds}) {
      for (const auto& [key, shape] : parts) {
        weights_->quantized -= weights_->grids.erase(key);
        weights_->tensors.erase(key);
      }
    }
    stacks_ = std::move(joined.tensors);
    return true;
  }

  Variable build(const Variable& x, const Variable& scores) {
    Network::Variables inputs = {x, reshape(scores, {-1, experts_->count})};
    for (const std::string& key : {first_, second_}) {
      std::ranges::copy(operands_of(key), std::back_inserter(inputs));
      inputs.emplace_back();  // No bias.
    }
    inputs.pop_back();
    // Its quantized form normalizes the shares whatever it is told.
    Network::Attributes attributes = {
        {"k", experts_->chosen},       {"activation_type", std::string("swiglu")},
        {"swiglu_fusion", int64_t{1}}, {"activation_alpha", 1.0F},
        {"activation_beta", 0.0F},     {"normalize_routing_weights", int64_t{1}}};
    if (grid_) {
      attributes.insert(attributes.end(), {{"expert_weight_bits", int64_t{grid_->bits()}},
                                           {"block_size", grid_->group}});
      ++modules_->result.quantized_expert_layers;
    }
    const Variable mixed = modules_->runtime_op(grid_ ? "QMoE" : "MoE", inputs, attributes, x);
    return experts_->normalizes
               ? mixed
               : mixed * cast(sum_along(choose_experts(*modules_, scores)[0], -1, true), x.dtype());
  }

 private:
  using Parts = std::vector<std::pair<std::string, Shape>>;

  DecoderWeights only(const Parts& firsts, const Parts& seconds) const {
    DecoderWeights some;
    some.spared = weights_->spared;
    for (const Parts& parts : {firsts, seconds}) {
      for (const auto& [key, shape] : parts) {
        if (weights_->tensors.contains(key)) {
          some.tensors[key] = weights_->tensors.at(key);
        }
        if (weights_->grids.contains(key)) {
          some.grids[key] = weights_->grids.at(key);
        }
      }
    }
    return some;
  }

  static Tensor in_turns(const std::vector<Tensor>& parts) {
    const Shape& shape = parts.front().shape();
    std::vector<Tensor> pairs;
    for (size_t index = 0; index < parts.size(); index += 2) {
      pairs.push_back(reshape_tensor(concatenate_tensors({parts[index], parts[index + 1]}, 1),
                                     {2 * shape[0], shape[1]}));
    }
    return concatenate_tensors(pairs, 0);
  }

  bool choose_grid(const DecoderWeights& joined) {
    const GraphOptions& options = *modules_->options;
    grid_ = options.expert_grid;
    if (joined.grids.size() == 2 && (!grid_ || grid_->bits() == joined.grids.at(first_).bits)) {
      const quant::StoredGrid& one = joined.grids.at(first_);
      const quant::StoredGrid& other = joined.grids.at(second_);
      if (one.is_float8 || one.zeros || other.zeros || one.bits != other.bits ||
          one.group != other.group) {
        return false;
      }
      grid_ = quant::block_grid(one.bits, std::gcd<int64_t>(one.group != 0 ? one.group : 32, 128),
                                options.dtype);
      stored_ = joined.grids;
    } else if (!grid_) {
      return !options.will_be_quantized;
    }
    return grid_->group >= 16 && modules_->spec->width % grid_->group == 0 &&
           experts_->hidden % grid_->group == 0;
  }

  Network::Variables operands_of(const std::string& key) {
    Network& network = modules_->network;
    const Tensor& matrix = stacks_.at(key);
    const auto add = [&](const std::string& name, const Tensor& rows, DType dtype) {
      const Shape shape = {experts_->count, matrix.shape()[0] / experts_->count,
                           static_cast<int64_t>(rows.element_count()) / matrix.shape()[0]};
      weights_->tensors[name] = reshape_tensor(rows, shape);
      return network.parameter(name, shape, {.dtype = dtype, .key = name});
    };
    if (!grid_) {
      return {add(key, matrix, network.default_dtype())};
    }
    const bool is_kept = stored_.contains(key);
    const quant::LazyMatrix lazy = quant::quantize_lazily(
        key, is_kept ? stored_.at(key).values : matrix, *grid_, {},
        is_kept ? std::optional(stored_.at(key).in_groups_of(grid_->group).steps) : std::nullopt,
        {}, modules_->recent_parts);
    return {
        add(key + "_quantized",
            {DType::UInt8, {static_cast<int64_t>(lazy.codes->size())}, lazy.codes}, DType::UInt8),
        add(key + "_scale", lazy.scales, grid_->scale_type)};
  }

  Modules* modules_;
  const ExpertSpec* experts_;
  DecoderWeights* weights_;
  std::string first_;
  std::string second_;
  TensorMap stacks_;
  std::optional<quant::Grid> grid_;
  quant::StoredGrids stored_;
};

}  // namespace

Variable feed_forward(Modules& modules, const Variable& x, const LayerSpec& layer) {
  const Modules::Scope scope(modules, "mlp");
  if (!layer.has_experts) {
    return perceptron(modules, x, modules.spec->hidden);
  }
  const Variable scores = modules.linear(x, "gate", modules.spec->experts.count, false);
  StackedExperts stacked(modules);
  return modules.is_fused() && stacked.stack() ? stacked.build(x, scores)
                                               : each_expert(modules, x, scores);
}

}  // namespace graftwork::language
