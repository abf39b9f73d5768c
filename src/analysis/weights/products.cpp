#include "analysis/weights/products.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

namespace graftwork::analysis {
namespace {

constexpr std::string_view kEllipsis = "...";

Summation along(const View& operand, size_t axis) {
  return {.axis = axis, .length = operand.size(axis), .fan_in = operand.size(axis)};
}

struct Equation {
  std::vector<std::string> operands = {""};
  std::string result;  ///< Empty when implicit: a label that two operands share is summed anyway.
};

Equation parse_equation(std::string text) {
  std::erase(text, ' ');
  Equation equation;
  if (const size_t arrow = text.find("->"); arrow != std::string::npos) {
    equation.result = text.substr(arrow + 2);
    text.resize(arrow);
  }
  for (const char character : text) {
    if (character == ',') {
      equation.operands.emplace_back();
    } else {
      equation.operands.back() += character;
    }
  }
  return equation;
}

/// Of several summed axes, the last that divides into fours, since it is the innermost of the sum.
std::optional<Summation> einsum_summation(const Step& step, size_t slot, const View& operand) {
  const Attribute* const attribute = step.attribute("equation");
  const auto* const text = attribute != nullptr ? attribute->get<std::string>() : nullptr;
  const Equation equation = parse_equation(text != nullptr ? *text : "");
  if (slot >= equation.operands.size()) {
    return std::nullopt;
  }
  std::string labels = equation.operands[slot];
  if (const size_t dots = labels.find(kEllipsis);
      dots != std::string::npos && labels.size() <= operand.rank() + kEllipsis.size()) {
    labels.replace(dots, kEllipsis.size(), operand.rank() + kEllipsis.size() - labels.size(), '.');
  }
  if (labels.size() != operand.rank()) {
    return std::nullopt;
  }

  std::optional<Summation> best;
  uint64_t fan_in = 1;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const auto has_label = [&](const std::string& term) {
      return term.find(labels[axis]) != std::string::npos;
    };
    if (labels[axis] == '.' || has_label(equation.result) ||
        std::ranges::count_if(equation.operands, has_label) < 2) {
      continue;
    }
    fan_in *= operand.size(axis);
    if (!best || operand.size(axis) % 4 == 0) {
      best = along(operand, axis);
    }
    best->fan_in = fan_in;
  }
  return best;
}

/// Weights are [input channels, output channels of a group, kernel...].
std::optional<Summation> transposed_conv_summation(const Step& step, const View& operand) {
  const int64_t groups = step.integer_attribute("group", 1);
  if (groups < 1 || operand.size(0) % static_cast<uint64_t>(groups) != 0) {
    return std::nullopt;
  }
  const uint64_t channels = operand.size(0) / static_cast<uint64_t>(groups);
  const uint64_t kernel = operand.element_count() / operand.size(0) / operand.size(1);
  return Summation{.axis = 0, .length = channels, .fan_in = channels * kernel};
}

bool sums_columns(const Step& step, size_t slot) {
  return (slot == 0) == (step.integer_attribute(slot == 0 ? "transA" : "transB", 0) == 0);
}

}  // namespace

std::optional<Summation> find_summation(const Step& step, const OperatorTraits& traits, size_t slot,
                                        const View& operand) {
  const size_t rank = operand.rank();
  if (traits.kind == OpKind::Conv && rank >= 3) {
    return Summation{1, operand.size(1), operand.element_count() / operand.size(0)};
  }
  if (traits.kind == OpKind::ConvTranspose && rank >= 3) {
    return transposed_conv_summation(step, operand);
  }
  if (traits.kind == OpKind::MatMul && rank >= 1 &&
      step.integer_attribute(slot == 0 ? "transBatchA" : "transBatchB", 0) == 0) {
    return along(operand, sums_columns(step, slot) || rank == 1 ? rank - 1 : rank - 2);
  }
  if (traits.kind == OpKind::Recurrent && rank == 3) {
    return along(operand, 2);
  }
  if (traits.kind == OpKind::Einsum) {
    return einsum_summation(step, slot, operand);
  }
  return std::nullopt;
}

std::optional<MatrixLayout> find_matrix_layout(OpKind kind, const Summation& sum,
                                               const View& operand) {
  const size_t rank = operand.rank();
  const uint64_t count = operand.element_count();
  const bool is_one_matrix = kind == OpKind::MatMul && rank >= 2 &&
                             operand.size(rank - 1) * operand.size(rank - 2) == count;
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  const auto summed = axes.begin() + static_cast<int64_t>(sum.axis);
  std::rotate(summed, summed + 1, axes.end());
  const std::optional<View> matrix = operand.transposed(axes);
  if (!matrix || (kind != OpKind::Conv && !is_one_matrix)) {
    return std::nullopt;
  }
  // The runs are the axes of a transposition, and their strides tell the order that they came in.
  const std::vector<View::Run> runs = matrix->runs();
  MatrixLayout layout = {.factors = Shape(runs.size()),
                         .rows = static_cast<int64_t>(count / sum.fan_in),
                         .columns = static_cast<int64_t>(sum.fan_in)};
  for (const View::Run& run : runs) {
    const int64_t place = std::ranges::count_if(
        runs, [&](const View::Run& other) { return other.stride > run.stride; });
    layout.factors[place] = static_cast<int64_t>(run.size);
    layout.permutation.push_back(place);
  }
  return layout;
}

}  // namespace graftwork::analysis

bool graftwork::sums_last_axis(const Node& product, size_t slot) {
  const analysis::Frame outside_any_call;
  return analysis::sums_columns({.node = &product, .frame = &outside_any_call}, slot);
}
