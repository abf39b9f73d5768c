#include "weights/dense_stand_ins.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/formats/onnx/schema.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/rows.h"

namespace graftwork::weights {
namespace {

// A few bytes can declare any shape, and reading its zeros takes time.
constexpr uint64_t kMostDensified = uint64_t{1} << 28;

Tensor unreadable(DType dtype, const Shape& shape) {
  const Error reason(ErrorCode::Unsupported, "has no dense values");
  return {dtype, shape, unreadable_source(Tensor(dtype, shape, nullptr).byte_size(), reason)};
}

/// The flat position of each value, which ONNX keeps in ascending order.
std::vector<uint64_t> positions_in(const SparseConstant& sparse) {
  const Tensor& indices = sparse.indices.tensor;
  const size_t rank = indices.shape().size() == 2 ? std::max<size_t>(sparse.shape.size(), 1) : 1;
  const std::vector<int64_t> all = indices.leading_integers(indices.element_count());
  std::vector<uint64_t> positions(all.size() / rank);
  for (size_t index = 0; index < positions.size() * rank; ++index) {
    uint64_t& position = positions[index / rank];
    position = (rank == 1 ? 0 : position * sparse.shape[index % rank]) + all[index];
  }
  return positions;
}

/// Lazy in its zeros. The weight analysis reads it to tell a mask.
Tensor densified(const SparseConstant& sparse) {
  const Tensor values = sparse.values.tensor;
  if (count_elements(sparse.shape) > kMostDensified || !float_format(values.dtype()) ||
      !values.is_readable() || !sparse.indices.tensor.is_readable()) {
    return unreadable(values.dtype(), sparse.shape);
  }
  const uint64_t width = bits_of(values.dtype()) / 8;
  const auto fill = [=, positions = positions_in(sparse)](uint64_t first, uint64_t count,
                                                          Bytes out) {
    std::ranges::fill(out, std::byte());
    const auto begin = std::ranges::lower_bound(positions, first);
    const auto end =
        std::find_if(begin, positions.end(), [&](uint64_t at) { return at - first >= count; });
    const std::string bytes =
        values.source()->read_string((begin - positions.begin()) * width, (end - begin) * width);
    for (auto at = begin; at != end; ++at) {
      std::ranges::copy(std::as_bytes(std::span(bytes)).subspan((at - begin) * width, width),
                        &out[(*at - first) * width]);
    }
  };
  return {values.dtype(), sparse.shape,
          std::make_shared<RowSource>(count_elements(sparse.shape), width, fill)};
}

}  // namespace

DenseStandIns::DenseStandIns(const Model& model) {
  for (Graph* const graph : all_graphs(model)) {
    for (Value* const value : graph->values()) {
      if (const SparseConstant* const sparse = value->sparse_initializer()) {
        initializers_.emplace_back(value, std::make_shared<SparseConstant>(*sparse));
        graph->replace_initializer(*value, Constant{.tensor = densified(*sparse)});
      }
    }
    for (Node& node : graph->nodes()) {
      if (node.is("Constant") && node.attributes().size() == 1) {
        replace_value(node);
      }
    }
  }
}

void DenseStandIns::replace_value(Node& node) {
  const Attribute old = node.attributes().front();
  if (old.name != "value_floats" && old.name != "sparse_value") {
    return;
  }
  // Where the calls supply the values, any vector shows what they are for.
  Constant dense = constant_of(old).value_or(Constant{.tensor = unreadable(DType::Float32, {16})});
  if (const auto* const sparse = old.get<SparseConstantPtr>()) {
    dense.tensor = densified(**sparse);
  }
  attributes_.emplace_back(&node, old);
  node.remove_attribute(old.name);
  node.set_attribute({.name = "value", .value = dense});
  if (!old.reference.empty()) {
    references_.emplace(node.attribute("value")->get<Constant>(), old.reference);
  }
}

void DenseStandIns::require_strippable(const ConstantSite& site) const {
  const auto reference = references_.find(site.constant);
  if (reference == references_.end()) {
    return;
  }
  const std::string cause = fmt::format(
      "is a weight that cannot be stripped, because a function gets it as the list or sparse "
      "attribute '{}'; make that a tensor attribute, or exclude this name to keep the weight",
      reference->second);
  const std::string subject = describe("tensor", site.name);
  restore_unstripped();
  throw Error(ErrorCode::Unsupported, cause, {}, subject);
}

void DenseStandIns::restore_unstripped() const {
  for (const auto& [value, sparse] : initializers_) {
    if (!value->initializer()->tensor.is_absent()) {
      value->graph().replace_initializer(*value, sparse);
    } else if (!value->type.other.empty()) {  // It was declared as sparse.
      value->type = ValueType::tensor(sparse->values.tensor.dtype(), sparse->shape);
    }
  }
  for (const auto& [node, attribute] : attributes_) {
    if (!node->attribute_or("value", Constant()).tensor.is_absent()) {
      node->remove_attribute("value");
      node->set_attribute(attribute);
    }
  }
}

}  // namespace graftwork::weights
