// Layers that combine a list of tensors. Keras 2 keeps a step that all the masks keep, and Keras 3
// one that any keeps, where an input without a mask keeps everything.

#include <algorithm>

#include "convert/keras/rules.h"

namespace graftwork::keras {
namespace {

Variable fold(const std::string& type, const std::vector<Variable>& operands) {
  Variable result;
  for (const Variable& operand : operands) {
    result = result.is_given() ? op(type, {result, operand}) : operand;
  }
  return result;
}

const Values& merged_inputs(Call& call) {
  if (call.inputs().empty()) {
    throw refusal("it is given no tensors");
  }
  for (const Masked& input : call.inputs()) {
    if (input.has_mask()) {
      require_rank(input.mask(), rank_of(input.data()) - 1);
    }
  }
  return call.inputs();
}

/// A tensor of lower rank gains axes after the batch.
Values aligned_inputs(Call& call) {
  const Values& inputs = merged_inputs(call);
  size_t rank = 0;
  for (const Masked& input : inputs) {
    require_float(input.data());
    rank = std::max(rank, rank_of(input.data()));
  }
  Values aligned;
  for (const Masked& input : inputs) {
    const size_t missing = rank - rank_of(input.data());
    if (missing != 0 && input.has_mask()) {
      throw refusal("a mask on an input of lower rank is not supported");
    }
    aligned.emplace_back(unsqueeze(input.data(), axes_between(1, 1 + missing)), input.mask());
  }
  return aligned;
}

std::vector<Variable> data_of(const Values& inputs) {
  std::vector<Variable> data;
  for (const Masked& input : inputs) {
    data.push_back(input.data());
  }
  return data;
}

Variable merged_mask(const Values& inputs, int version) {
  std::vector<Variable> masks;
  for (const Masked& input : inputs) {
    if (input.has_mask()) {
      masks.push_back(input.mask());
    }
  }
  if (version == 2) {
    return fold("And", masks);
  }
  return masks.size() == inputs.size() ? fold("Or", masks) : Variable();
}

/// Keras 3 leaves a masked factor out, and gives 0 where all are masked.
Variable masked_product(const Values& inputs, const Variable& mask) {
  std::vector<Variable> factors;
  for (const Masked& input : inputs) {
    factors.push_back(input.has_mask() ? keep_where(unsqueeze(input.mask(), {-1}), input.data(), 1)
                                       : input.data());
  }
  const Variable product = fold("Mul", factors);
  return mask.is_given() ? keep_where(unsqueeze(mask, {-1}), product, 0) : product;
}

/// Keras 3 replaces a masked operand with the other one.
Variable masked_extreme(const std::string& type, const Values& inputs) {
  Masked result = inputs.front();
  for (const Masked& next : std::span(inputs).subspan(1)) {
    const auto or_else = [](const Masked& value, const Variable& other) {
      return value.has_mask() ? op("Where", {unsqueeze(value.mask(), {-1}), value.data(), other})
                              : value.data();
    };
    const Variable right = or_else(next, result.data());
    result = {op(type, {or_else(result, right), right}), merged_mask({result, next}, 3)};
  }
  return result.data();
}

Builder elementwise(Settings& settings) {
  static const std::map<std::string, std::string> kOperators = {
      {"Add", "Add"},     {"Average", "Add"},  {"Maximum", "Max"},
      {"Minimum", "Min"}, {"Multiply", "Mul"}, {"Subtract", "Sub"}};
  const std::string& type = kOperators.at(settings.layer().class_name);
  const bool averages = settings.layer().class_name == "Average";
  return [=](Call& call) -> Values {
    const Values inputs = aligned_inputs(call);
    const Variable mask = merged_mask(inputs, call.version());
    if (call.version() == 3 && type == "Mul") {
      return {Masked(masked_product(inputs, mask), mask)};
    }
    if (call.version() == 3 && (type == "Max" || type == "Min")) {
      return {Masked(masked_extreme(type, inputs), mask)};
    }
    const Variable total = fold(type, data_of(inputs));
    return {Masked(averages ? total / static_cast<double>(inputs.size()) : total, mask)};
  };
}

Variable mask_or_ones(const Masked& input) {
  if (input.has_mask()) {
    return input.mask();
  }
  Network network = input.data().network();
  const std::vector<Extent> steps = extents_of(input.data(), 0, rank_of(input.data()) - 1);
  return op("Expand", {network.scalar(1, DType::Bool), shape_vector(network, steps)});
}

Builder concatenation(Settings& settings) {
  const int64_t given_axis = settings.integer("axis", -1);
  return [=](Call& call) -> Values {
    const Values& inputs = merged_inputs(call);
    const size_t rank = rank_of(inputs.front().data());
    const int64_t axis = positive_axis(given_axis, rank);
    const Variable joined = concatenate(data_of(inputs), axis);
    if (std::ranges::none_of(inputs, &Masked::has_mask)) {
      return {joined};
    }
    std::vector<Variable> masks;
    std::ranges::transform(inputs, std::back_inserter(masks), mask_or_ones);
    if (std::cmp_less(axis + 1, rank)) {
      return {Masked(joined, concatenate(masks, axis))};
    }
    return {Masked(joined, fold(call.version() == 2 ? "And" : "Or", masks))};
  };
}

/// An operand's letters for Einsum: "a" for the batch, "z" for the axis that is summed over, and
/// new ones for the others, which are added to `kept`.
std::string dot_term(size_t rank, int64_t summed, std::string& kept) {
  if (summed == 0 || kept.size() + rank > 'z' - 'a') {
    throw refusal("it sums over the batch, or its inputs have too many axes");
  }
  std::string term = "a";
  for (const int64_t axis : axes_between(1, rank)) {
    if (axis == summed) {
      term += 'z';
    } else {
      kept += static_cast<char>('a' + kept.size());
      term += kept.back();
    }
  }
  return term;
}

Builder dot(Settings& settings) {
  const Shape axes = to_integers("axes", settings.raw("axes"));
  const bool normalizes = settings.flag("normalize");
  const double floor = settings.version() == 2 ? 1e-12 : 1e-14;
  if (axes.empty() || axes.size() > 2) {
    throw bad_setting("axes", settings.raw("axes"));
  }
  return [=](Call& call) -> Values {
    if (call.inputs().size() != 2) {
      throw refusal("it takes two tensors");
    }
    std::vector<Variable> operands;
    std::vector<std::string> terms;
    std::string kept = "a";
    for (const Masked& input : call.inputs()) {
      const Variable& x = input.data();
      require_float(x);
      const int64_t summed = positive_axis(terms.empty() ? axes.front() : axes.back(), rank_of(x));
      terms.push_back(dot_term(rank_of(x), summed, kept));
      operands.push_back(normalizes ? unit_norm(x, {summed}, floor) : x);
    }
    const Variable y =
        op("Einsum", operands, {{"equation", terms[0] + "," + terms[1] + "->" + kept}});
    return {kept.size() == 1 ? unsqueeze(y, {1}) : y};
  };
}

}  // namespace

Rules merging_rules() {
  return {
      {{"Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract"}, elementwise, Masks::Own},
      {{"Concatenate"}, concatenation, Masks::Own},
      {{"Dot"}, dot},
  };
}

}  // namespace graftwork::keras
