#include "network/network_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/notes.h"
#include "internal/tensor/cast.h"
#include "network/state.h"

namespace graftwork::network {
namespace {

constexpr uint64_t kLargestSharedConstant = 64;

void require_representable(double number, DType dtype) {
  const bool is_float = kind_of(dtype) == DTypeKind::Float;
  if (is_float && !std::isfinite(number)) {
    return;
  }
  const auto rounded = [&] { return decode_element(dtype, encode_element(dtype, number)); };
  if (!can_cast(DType::Float64, dtype) ||
      (is_float ? std::abs(number) > largest_value(dtype) : rounded() != number)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} cannot hold {}", name_of(dtype), number));
  }
  if (is_float ? number != 0 && rounded() == 0 : std::abs(number) >= 0x1p53) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} would not survive as a {} scalar; make a constant of a tensor",
                            number, name_of(dtype)));
  }
}

}  // namespace

NetworkBuilder::NetworkBuilder(State& state)
    : Builder(state.model, [&state](const std::string& name) { return state.free_name(name); }),
      state_(&state) {}

rewrite::Expr NetworkBuilder::constant(const Tensor& tensor, const std::string& name) {
  Value* unshared = nullptr;
  const uint64_t size = tensor.source()->size();
  Value*& value =
      size > kLargestSharedConstant
          ? unshared
          : small_constants_[format_type(ValueType::tensor(tensor.dtype(), tensor.shape())) +
                             tensor.source()->read_string(0, size)];
  if (value == nullptr || value->is_erased()) {
    value = Builder::constant(tensor, name).value();
    constants_.insert(value);
  }
  return expr(value);
}

rewrite::Expr NetworkBuilder::scalar(double number, DType dtype) {
  require_representable(number, dtype);
  return Builder::scalar(number, dtype);
}

rewrite::Exprs NetworkBuilder::add(const Operator& op, const rewrite::Exprs& inputs,
                                   const rewrite::Attributes& attributes, size_t output_count) {
  rewrite::Exprs outputs = Builder::add(op, inputs, attributes, output_count);
  commit(*added_nodes().back());
  return outputs;
}

void NetworkBuilder::commit(Node& node) {
  add_metadata(node, "graftwork.source", source_line);
  state_->record(node, scope());
  for (Value* const output : node.outputs()) {
    state_->record(*output);
  }
}

Error NetworkBuilder::invalid_node(const Node& node, const std::string& fault) const {
  const bool is_known = is_standard_operator(node.op) ||
                        std::ranges::count(state_->model.functions, node.op, &Function::id) != 0;
  return {ErrorCode::InvalidArgument, is_known ? fault : fault + "; a plugin needs add_plugin",
          source_line, describe("layer", node.name())};
}

bool NetworkBuilder::is_node_name_taken(const std::string& name) const {
  return state_->nodes_by_name.contains(name);
}

}  // namespace graftwork::network
