// Layers that combine a list of tensors. Keras 2 keeps a step that all the masks keep, and Keras 3
// one that any keeps, where an input without a mask keeps everything.

#include <algorithm>

#include "convert/keras/rules.h"

namespace graftwork::keras {
namespace {

Expr fold(const std::string& type, const Exprs& operands) {
  Expr result;
  for (const Expr& operand : operands) {
    result = result.is_given() ? op(type, {result, operand}) : operand;
  }
  return result;
}

const Values& merged_inputs(Call& call) {
  if (call.inputs().empty()) {
    throw unsupported("it is given no tensors");
  }
  for (const Masked& input : call.inputs()) {
    if (input.has_mask()) {
      require_rank(input.mask(), input.data().rank() - 1);
    }
  }
  return call.inputs();
}

/// A tensor of lower rank gains axes after the batch.
Values aligned_inputs(Call& call) {
  const Values& inputs = merged_inputs(call);
  int64_t rank = 0;
  for (const Masked& input : inputs) {
    require_float(input.data());
    rank = std::max(rank, input.data().rank());
  }
  Values aligned;
  for (const Masked& input : inputs) {
    const int64_t missing = rank - input.data().rank();
    if (missing != 0 && input.has_mask()) {
      throw unsupported("a mask on an input of lower rank is not supported");
    }
    aligned.emplace_back(unsqueeze(input.data(), axes_between(1, 1 + missing)), input.mask());
  }
  return aligned;
}

Exprs data_of(const Values& inputs) {
  Exprs data;
  for (const Masked& input : inputs) {
    data.push_back(input.data());
  }
  return data;
}

Expr merged_mask(const Values& inputs, int version) {
  Exprs masks;
  for (const Masked& input : inputs) {
    if (input.has_mask()) {
      masks.push_back(input.mask());
    }
  }
  if (version == 2) {
    return fold("And", masks);
  }
  return masks.size() == inputs.size() ? fold("Or", masks) : Expr();
}

/// Keras 3 leaves a masked factor out, and gives 0 where all are masked.
Expr masked_product(const Values& inputs, const Expr& mask) {
  Exprs factors;
  for (const Masked& input : inputs) {
    factors.push_back(input.has_mask() ? where(unsqueeze(input.mask(), {-1}), input.data(), 1)
                                       : input.data());
  }
  const Expr product = fold("Mul", factors);
  return mask.is_given() ? where(unsqueeze(mask, {-1}), product, 0) : product;
}

/// Keras 3 replaces a masked operand with the other one.
Expr masked_extreme(const std::string& type, const Values& inputs) {
  Masked result = inputs.front();
  for (const Masked& next : std::span(inputs).subspan(1)) {
    const auto or_else = [](const Masked& value, const Expr& other) {
      return value.has_mask() ? where(unsqueeze(value.mask(), {-1}), value.data(), other)
                              : value.data();
    };
    const Expr right = or_else(next, result.data());
    result = {op(type, {or_else(result, right), right}), merged_mask({result, next}, 3)};
  }
  return result.data();
}

LayerBuilder elementwise(Settings& settings) {
  static const std::map<std::string, std::string> kOperators = {
      {"Add", "Add"},     {"Average", "Add"},  {"Maximum", "Max"},
      {"Minimum", "Min"}, {"Multiply", "Mul"}, {"Subtract", "Sub"}};
  const std::string& type = kOperators.at(settings.layer().class_name);
  const bool averages = settings.layer().class_name == "Average";
  return [=](Call& call) -> Values {
    const Values inputs = aligned_inputs(call);
    const Expr mask = merged_mask(inputs, call.version());
    if (call.version() == 3 && type == "Mul") {
      return {Masked(masked_product(inputs, mask), mask)};
    }
    if (call.version() == 3 && (type == "Max" || type == "Min")) {
      return {Masked(masked_extreme(type, inputs), mask)};
    }
    const Expr total = fold(type, data_of(inputs));
    return {Masked(averages ? total / static_cast<double>(inputs.size()) : total, mask)};
  };
}

Expr mask_or_ones(const Masked& input) {
  if (input.has_mask()) {
    return input.mask();
  }
  const Expr& x = input.data();
  return expand(x.builder().scalar(1, DType::Bool), concat(each_size_of(x, 0, x.rank() - 1)));
}

LayerBuilder concatenation(Settings& settings) {
  const int64_t given_axis = settings.integer("axis", -1);
  return [=](Call& call) -> Values {
    const Values& inputs = merged_inputs(call);
    const int64_t axis = inputs.front().data().axis(given_axis);
    const Expr joined = concat(data_of(inputs), axis);
    if (std::ranges::none_of(inputs, &Masked::has_mask)) {
      return {joined};
    }
    Exprs masks;
    std::ranges::transform(inputs, std::back_inserter(masks), mask_or_ones);
    if (axis + 1 < joined.rank()) {
      return {Masked(joined, concat(masks, axis))};
    }
    return {Masked(joined, fold(call.version() == 2 ? "And" : "Or", masks))};
  };
}

/// An operand's letters for Einsum: "a" for the batch, "z" for the axis that is summed over, and
/// new ones for the others, which are added to `kept`.
std::string dot_term(int64_t rank, int64_t summed, std::string& kept) {
  if (summed == 0 || std::ssize(kept) + rank > 'z' - 'a') {
    throw unsupported("it sums over the batch, or its inputs have too many axes");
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

LayerBuilder dot(Settings& settings) {
  const Shape axes = to_integers("axes", settings.raw("axes"));
  const bool normalizes = settings.flag("normalize");
  const double floor = settings.version() == 2 ? 1e-12 : 1e-14;
  if (axes.empty() || axes.size() > 2) {
    throw bad_setting("axes", settings.raw("axes"));
  }
  return [=](Call& call) -> Values {
    if (call.inputs().size() != 2) {
      throw unsupported("it takes two tensors");
    }
    Exprs operands;
    std::vector<std::string> terms;
    std::string kept = "a";
    for (const Masked& input : call.inputs()) {
      const Expr& x = input.data();
      require_float(x);
      const int64_t summed = x.axis(terms.empty() ? axes.front() : axes.back());
      terms.push_back(dot_term(x.rank(), summed, kept));
      operands.push_back(normalizes ? l2_normalize(x, {summed}, floor) : x);
    }
    const Expr y = op("Einsum", operands, {{"equation", terms[0] + "," + terms[1] + "->" + kept}});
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
