#include "target/limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/schema.h"

// Each limit was measured on TensorRT-RTX 1.7, and tests/engines/test_newest_table.py holds it
// there.
namespace graftwork::target {
namespace {

constexpr size_t kLargestRank = 8;
constexpr int64_t kLargestTopK = 3840;
constexpr int64_t kSmallestHead = 12;
constexpr int64_t kLargestHead = 256;

std::vector<Dimension> dimensions_of(const Value* value, const Inference& facts) {
  return facts.fact(value).type.shape.value_or(std::vector<Dimension>());
}

/// 0 if it is not known.
int64_t head_size(const Node& attention, size_t slot, const Inference& facts) {
  const std::vector<Dimension> shape = dimensions_of(attention.input(slot), facts);
  const auto heads = attention.attribute_or<int64_t>(slot == 0 ? "q_num_heads" : "kv_num_heads", 1);
  return shape.empty() ? 0
                       : shape.back().size.value_or(0) /
                             (shape.size() == 3 ? std::max<int64_t>(heads, 1) : 1);
}

std::string check_attention(const Node& node, const Inference& facts) {
  const int64_t size = head_size(node, 1, facts);
  if (node.input(0) == node.input(1)) {
    return "its queries and keys are one tensor, which crashes the builder";
  }
  if (size != head_size(node, 2, facts)) {
    return "its keys and values have heads of different sizes";
  }
  if (size != 0 && (size < kSmallestHead || size > kLargestHead)) {
    return fmt::format("no kernel has heads of size {}", size);
  }
  return node.input(3) != nullptr && node.attribute_or<int64_t>("is_causal", 0) != 0
             ? "it has a mask and is causal too"
             : "";
}

std::string check_ports(const Node& node, const Inference& facts) {
  for (const Value* const input : node.inputs()) {
    const Fact& fact = facts.fact(input);
    if (fact.constant && fact.type.dtype == DType::Int8 && !is_quantization(node.op) &&
        !names_a_plugin(node)) {
      return "only a dequantizer may read an int8 constant";
    }
  }
  for (const auto ports : {node.inputs(), node.outputs()}) {
    for (const Value* const port : ports) {
      if (dimensions_of(port, facts).size() > kLargestRank) {
        return fmt::format("'{}' has more than {} axes", port->name(), kLargestRank);
      }
    }
  }
  return "";
}

std::string check_cast(const Node& node, const Inference& facts) {
  const DType dtype = facts.fact(node.output(0)).type.dtype;
  if (dtype == DType::UInt8 && !is_graph_output(*node.output(0))) {
    return "only the model's inputs and outputs may be uint8";
  }
  const bool is_narrow = dtype != DType::Undefined && bits_of(dtype) < 16 &&
                         (bits_of(dtype) < 8 || kind_of(dtype) == DTypeKind::Float);
  return is_narrow ? fmt::format("only a quantizer may give {}", name_of(dtype)) : "";
}

}  // namespace

std::string find_broken_limit(const Node& node, const Inference& facts) {
  if (std::string fault = check_ports(node, facts); !fault.empty()) {
    return fault;
  }
  const size_t rank = dimensions_of(node.input(0), facts).size();
  const ValueType& type = facts.fact(node.input(0)).type;
  const std::optional<Tensor>& second = facts.fact(node.input(1)).constant;
  if (node.is("Attention")) {
    return check_attention(node, facts);
  }
  if (node.is("Cast") || node.is("CastLike")) {
    return check_cast(node, facts);
  }
  if (node.is("MatMul") && rank == 1 && dimensions_of(node.input(1), facts).size() > 2) {
    return "it multiplies a vector by a batch of matrices";
  }
  if (node.is("TensorScatter") && type.shape && rank != 4) {
    return "its cache must have 4 axes";
  }
  if (node.is("TopK") && second && second->element_count() == 1 &&
      second->leading_numbers(1).front() > kLargestTopK) {
    return fmt::format("its k is over {}", kLargestTopK);
  }
  if (node.is("DequantizeLinear") && type.dtype == DType::Int8 && second && second->is_readable() &&
      summarize_tensor(*second).min <= 0) {
    return "its scales must be positive";
  }
  if (const auto block = is_quantization(node.op) ? node.attribute_or<int64_t>("block_size", 0) : 0;
      block > 0 && rank > 0) {
    const size_t axis = (node.attribute_or<int64_t>("axis", 1) + rank) % rank;
    if (dimensions_of(node.input(0), facts)[axis].size.value_or(0) % block != 0) {
      return "its axis must divide into whole blocks";
    }
  }
  if (is_quantization(node.op) && bits_of(type.dtype) == 4 &&
      count_elements(type.fixed_shape().value_or(Shape{0})) % 2 != 0) {
    return "it has an odd number of 4-bit elements";
  }
  return "";
}

}  // namespace graftwork::target
