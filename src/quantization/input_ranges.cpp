#include <algorithm>

#include "quantization/calibrating.h"
#include "quantization/placement.h"

namespace graftwork::quantization {
namespace {

RangeMethod range_method(const Recipe& recipe, bool is_product) {
  const bool clips = !is_product && recipe.scheme == Scheme::W8A8;
  return recipe.ranges.value_or(clips ? RangeMethod::Mse : RangeMethod::MinMax);
}

bool shows_a_range(const Observation* seen) { return seen != nullptr && seen->low < seen->high; }

std::vector<const Value*> placed_values(const Calibration& state,
                                        const std::vector<Weight>& weights) {
  std::vector<const Weight*> all;
  std::ranges::transform(weights, std::back_inserter(all),
                         [](const Weight& each) { return &each; });
  return place_quantizers(*state.model, *state.facts, *state.recipe, all).values;
}

void watch_values(Calibration& state, const std::vector<Weight>& weights) {
  const auto needs_histogram = [&](bool is_product) {
    return range_method(*state.recipe, is_product) != RangeMethod::MinMax;
  };
  for (const Weight& weight : weights) {
    const bool is_static = weight.precision.inputs == Inputs::Static;
    for (const Weight::Use& use : weight.uses) {
      if (is_static || weight.kind == Kind::Product || weight.kind == Kind::Convolution) {
        state.observations.watch_input(weight, use,
                                       is_static && needs_histogram(weight.kind == Kind::Product));
      }
    }
  }
  for (const Value* const value : placed_values(state, weights)) {
    state.observations.watch(value, Channels::None, needs_histogram(false));
  }
}

void leave_out_unseen(Calibration& state, std::vector<Weight>& weights) {
  std::erase_if(weights, [&](const Weight& weight) {
    const auto is_seen = [&](const Weight::Use& use) {
      return shows_a_range(state.observations.of_input(weight, use));
    };
    if (weight.precision.inputs != Inputs::Static || std::ranges::all_of(weight.uses, is_seen)) {
      return false;
    }
    state.report->left_dense.push_back(
        {weight.name, "the samples give one of its layers no input but zeros, or do not reach it"});
    return true;
  });
}

void choose_ranges(Calibration& state, std::vector<Weight>& weights) {
  const Recipe& recipe = *state.recipe;
  const auto add_range = [&](const Value* value) {
    const Node* const maker = value->producer();
    const Observation* const seen = state.observations.of(value);
    // ONNX Runtime pools integers only between equal scales.
    if (!recipe.is_for_tensorrt() && maker != nullptr && maker->is("MaxPool") &&
        state.ranges.contains(maker->input(0))) {
      state.ranges.emplace(value, state.ranges.at(maker->input(0)));
    } else if (!shows_a_range(seen)) {
      state.ranges.emplace(value, Range{0, 1});  // A scale near 0 would overflow the kernels.
    } else if (!state.ranges.contains(value)) {
      state.ranges[value] =
          choose_range(range_method(recipe, false), *seen, recipe.is_for_tensorrt());
    }
  };
  std::ranges::for_each(placed_values(state, weights), add_range);
  for (Weight& weight : weights) {
    for (Weight::Use& use : weight.uses) {
      if (weight.precision.inputs == Inputs::Static && weight.kind == Kind::Product) {
        use.range =
            choose_range(range_method(recipe, true), *state.observations.of_input(weight, use),
                         recipe.is_for_tensorrt());
      } else if (weight.precision.inputs == Inputs::Static) {
        add_range(use.input);
      }
    }
  }
}

void set_ranges(std::span<Weight* const> weights, const Range& range) {
  for (Weight* const weight : weights) {
    for (Weight::Use& use : weight->uses) {
      use.range = range;
    }
  }
}

/// A histogram of the divided input takes a second run of the samples.
void smooth_inputs(Calibration& state, std::vector<Weight>& weights) {
  const Recipe& recipe = *state.recipe;
  const RangeMethod method = range_method(recipe, true);
  const std::vector<std::vector<Weight*>> groups = group_by_input(weights);
  Observations divided;
  for (const std::vector<Weight*>& group : groups) {
    const Value* const input = group.front()->uses.front().input;
    const Observation& seen = *state.observations.of(input, Channels::LastAxis);
    const Floats factors = smoothing_factors(group, seen, recipe, recipe.smoothing);
    if (factors.empty()) {
      continue;
    }
    Range range;
    Floats inverses;
    for (const float factor : factors) {
      range = {std::min(range.low, seen.lows[inverses.size()] / factor),
               std::max(range.high, seen.highs[inverses.size()] / factor)};
      inverses.push_back(1 / factor);
    }
    std::ranges::for_each(group, [&](Weight* weight) { weight->factors = factors; });
    set_ranges(group, range);
    if (method != RangeMethod::MinMax) {
      divided.watch(input, Channels::LastAxis, true, std::ssize(factors), std::move(inverses));
    }
  }
  std::vector<std::string> repeated;
  divided.gather(*state.model, state.batches.calibrating, state.options->calibration, repeated);
  for (const std::vector<Weight*>& group : groups) {
    if (const Observation* const seen =
            divided.of(group.front()->uses.front().input, Channels::LastAxis)) {
      set_ranges(group, choose_range(method, *seen, recipe.is_for_tensorrt()));
    }
  }
}

void name_methods(const Calibration& state, const std::vector<Weight>& weights) {
  constexpr std::array kNames = {"minmax", "percentile", "entropy", "mse"};
  std::set<std::string> names;
  for (const Weight& weight : weights) {
    if (weight.precision.inputs == Inputs::Static) {
      names.insert(kNames.at(
          static_cast<size_t>(range_method(*state.recipe, weight.kind == Kind::Product))));
    }
    if (!weight.factors.empty()) {
      names.insert("smoothquant");
    }
  }
  std::ranges::copy(names, std::back_inserter(state.report->methods));
}

}  // namespace

void observe_inputs(Calibration& state, std::vector<Weight>& weights) {
  const Recipe& recipe = *state.recipe;
  watch_values(state, weights);
  // Otherwise they only give the examples for each layer's error.
  const bool needs_all = recipe.is_static() || recipe.rounding == Rounding::Awq;
  const std::span batches = state.batches.calibrating;
  state.observations.gather(*state.model, needs_all ? batches : batches.first(1),
                            state.options->calibration, state.report->warnings);
  if (!recipe.is_static()) {
    return;
  }
  leave_out_unseen(state, weights);
  choose_ranges(state, weights);
  if (recipe.smoothing != 0) {
    smooth_inputs(state, weights);
  }
  name_methods(state, weights);
}

}  // namespace graftwork::quantization
