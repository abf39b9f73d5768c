#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"
#include "internal/surgery/simplifications.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

// A constant up to this size goes by its bytes, and a larger one by which value it is.
constexpr uint64_t kLargestSpelledConstant = 256;

/// Runtimes fuse each Q/DQ node with its one neighbour, so those stay apart.
bool may_be_shared(const Node& node) {
  return is_standard_operator(node.op) && subgraphs_of(node).empty() && node.output(0) != nullptr &&
         !is_random_generator(node) && !is_quantization(node.op) &&
         !is_one_of(node, {"Dropout", "Identity"});
}

std::optional<std::string> key_of(const Tensor& tensor) {
  if (!tensor.is_readable() || tensor.dtype() == DType::String ||
      tensor.byte_size() > kLargestSpelledConstant) {
    return std::nullopt;
  }
  return fmt::format("{}{}{}", name_of(tensor.dtype()), tensor.shape(),
                     tensor.source()->read_string(0, tensor.byte_size()));
}

std::optional<std::string> key_of(const Attribute& attribute) {
  if (const auto* const constant = attribute.get<Constant>()) {
    const std::optional<std::string> tensor = key_of(constant->tensor);
    return tensor ? std::optional(attribute.name + *tensor) : std::nullopt;
  }
  const auto integers = attribute.all<int64_t>();
  const auto floats = attribute.all<float>();
  const auto texts = attribute.all<std::string>();
  if (integers.empty() && floats.empty() && texts.empty()) {
    return std::nullopt;
  }
  return fmt::format("{}{}{}{}", attribute.name, integers, floats, texts);
}

/// Lists of sizes are equal by what they hold, however they were computed.
std::optional<std::string> key_of_elements(const Fact& fact) {
  if (!fact.elements) {
    return std::nullopt;
  }
  std::vector<std::string> parts;
  for (const Dimension& element : *fact.elements) {
    if (!element.size && element.symbol.empty()) {
      return std::nullopt;
    }
    parts.push_back(element.size ? std::to_string(*element.size) : element.symbol);
  }
  return fmt::format("{}{}", format_type(fact.type), parts);
}

std::optional<std::string> key_of_computation(const RuleMatch& match) {
  const Node& node = match.root();
  std::vector<std::string> parts;
  for (const Value* const input : node.inputs()) {
    const bool is_stored = input != nullptr && input->producer() == nullptr;
    const std::optional<Tensor> constant = is_stored ? match.fact(input).constant : std::nullopt;
    parts.push_back(
        (constant ? key_of(*constant) : std::nullopt).value_or(fmt::format("{}", fmt::ptr(input))));
  }
  if (is_one_of(node, {"Add", "Mul", "And", "Or", "Xor", "Equal"}) && node.attributes().empty()) {
    std::ranges::sort(parts);
  }
  for (const Attribute& attribute : node.attributes()) {
    const std::optional<std::string> key = key_of(attribute);
    if (!key) {
      return std::nullopt;
    }
    parts.push_back(*key);
  }
  std::sort(parts.begin() + std::ssize(node.inputs()), parts.end());
  std::string key = format_operator(node.op);
  for (const Value* const output : node.outputs()) {
    key += output != nullptr ? '+' : '-';
  }
  for (const std::string& part : parts) {
    key += fmt::format("{}:{}", part.size(), part);
  }
  return key;
}

class FirstOccurrences {
 public:
  /// Nodes come in their order the first time, so the one that is kept comes before the others.
  RuleResult operator()(RuleMatch& match) {
    const Node& node = match.root();
    if (!seen_.insert(&node).second || !may_be_shared(node)) {
      return {};
    }
    std::optional<std::string> key =
        node.outputs().size() == 1 ? key_of_elements(match.fact(node.output(0))) : std::nullopt;
    key = key ? key : key_of_computation(match);
    if (!key) {
      return {};
    }
    const Node*& first = firsts_[&node.graph()][*key];
    if (first == nullptr || first->is_erased()) {
      first = &node;
      return {};
    }
    return match.builder().exprs(first->outputs());
  }

 private:
  std::unordered_set<const Node*> seen_;
  std::unordered_map<const Graph*, std::unordered_map<std::string, const Node*>> firsts_;
};

}  // namespace

Rule merge_common_subexpressions() {
  return {
      .name = "merge-common-subexpressions", .pattern = AnyNode(), .rewrite = FirstOccurrences()};
}

}  // namespace graftwork::rules
