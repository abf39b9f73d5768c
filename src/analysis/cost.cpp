#include "internal/analysis/cost.h"

#include <algorithm>
#include <map>

#include "graftwork/formats/onnx/check.h"
#include "internal/analysis/weights.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork {
namespace {

using Sizes = std::vector<double>;

Sizes sizes_of(const Value* value, const Inference& facts) {
  Sizes sizes;
  for (const Dimension& dimension :
       facts.fact(value).type.shape.value_or(std::vector<Dimension>())) {
    sizes.push_back(dimension.is_fixed() ? static_cast<double>(dimension.size.value_or(1)) : 1);
  }
  return sizes;
}

double product(const Sizes& sizes, size_t first = 0, size_t end = SIZE_MAX) {
  double result = 1;
  for (size_t axis = first; axis < std::min(end, sizes.size()); ++axis) {
    result *= sizes[axis];
  }
  return result;
}

double of_matrix_product(const Node& node, const Sizes& left, const Sizes& right,
                         const Sizes& result) {
  if (sums_last_axis(node, 1) && right.size() == 2) {
    return std::max(product(result), right[0]) * right[1];
  }
  if (right.size() < 2) {
    return product(result) * (left.empty() ? 1 : left.back());
  }
  return std::max(product(result), right.back()) * right[right.size() - 2];
}

double of_einsum(const Node& node, const Inference& facts) {
  auto terms = node.attribute_or<std::string>("equation", "");
  std::erase(terms, ' ');
  terms = terms.substr(0, terms.find("->")) + ",";
  std::map<char, double> extents;
  for (const Value* const input : node.inputs()) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const Sizes sizes = sizes_of(input, facts);
    for (size_t place = 0, axis = 0; place < term.size() && axis < sizes.size(); ++place) {
      const char letter = term[place];
      const size_t axes = letter == '.' ? sizes.size() + 3 - term.size() : 1;
      extents[letter] = std::max(extents[letter], product(sizes, axis, axis + axes));
      axis += axes;
      place += letter == '.' ? 2 : 0;
    }
  }
  double result = node.inputs().size() > 1 ? 1 : 0;
  for (const auto& [letter, extent] : extents) {
    result *= extent;
  }
  return result;
}

bool is_packed_product(const Node& node) {
  return format_operator(node.op) == "com.microsoft::MatMulNBits";
}

}  // namespace

double count_multiply_adds(const Node& node, const Inference& facts) {
  const std::string& type = node.op.type;
  const auto input = [&](size_t slot) { return sizes_of(node.input(slot), facts); };
  const size_t weight = type.starts_with("QLinear") ? 3 : 1;
  if (node.is("Gemm") || node.is("MatMul") || node.is("MatMulInteger") ||
      node.is("QLinearMatMul")) {
    return of_matrix_product(node, input(0), input(weight), sizes_of(node.output(0), facts));
  }
  if (node.is("Conv") || node.is("ConvInteger") || node.is("QLinearConv")) {
    return product(sizes_of(node.output(0), facts)) * product(input(weight), 1);
  }
  if (node.is("ConvTranspose")) {
    return product(input(0)) * product(input(1), 1);
  }
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) {
    return product(input(0), 0, 2) * (product(input(1)) + product(input(2)));
  }
  if (node.is("DeformConv")) {
    return product(sizes_of(node.output(0), facts)) * product(input(1), 1);
  }
  if (node.is("Attention") && input(0).size() == 4 && input(1).size() == 4 &&
      input(2).size() == 4) {
    const double keys = input(1)[2] + (input(4).size() == 4 ? input(4)[2] : 0);
    return product(input(0), 0, 3) * keys * (input(0)[3] + input(2)[3]);
  }
  if (is_packed_product(node)) {
    return product(input(0)) * static_cast<double>(node.attribute_or<int64_t>("N", 0));
  }
  double total = node.is("Einsum") ? of_einsum(node, facts) : 0;
  for (const Graph* const subgraph : subgraphs_of(node)) {
    for (const Node& inner : subgraph->nodes()) {
      total += count_multiply_adds(inner, facts);
    }
  }
  return total;
}

bool can_count_multiply_adds(const Node& node, const Inference& facts) {
  const double count = count_multiply_adds(node, facts);
  const auto has_rank = [&](const Value* value) {
    return value == nullptr || facts.fact(value).type.shape.has_value();
  };
  for (const Graph* const body : subgraphs_of(node)) {
    for (const Node& inner : body->nodes()) {
      if (count != 0 || !can_count_multiply_adds(inner, facts)) {
        return false;
      }
    }
  }
  if (count != 0) {
    return std::ranges::all_of(node.inputs(), has_rank);
  }
  return is_standard_operator(node.op) && !names_a_plugin(node) &&
         !node.op.type.ends_with("Attention") && !node.is("CausalConvWithState");
}

}  // namespace graftwork
