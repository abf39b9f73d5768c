#include "surgery/operand_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/literals.h"

namespace graftwork::surgery {
namespace {

constexpr std::array kUsualOperandTypes = {DType::Int64, DType::Int32, DType::Float32,
                                           DType::UInt8, DType::Int8,  DType::Bool};

class OperandTyper {
 public:
  OperandTyper(const Model& model, const InsertOptions& options)
      : model_(&model),
        options_(&options),
        facts_(model),
        schema_(Schema::find(options.op, model.opsets)) {}

  DType choose(size_t slot) const {
    const auto& literal = std::get<Tensor>(options_->inputs[slot]);
    const bool is_array = literal.dtype() != DType::String;
    if (const Value* const tied = find_tied_tensor(slot)) {
      if (type_of(tied) == DType::Undefined && !is_array) {
        throw Error(ErrorCode::InvalidInput,
                    fmt::format("must have the type of '{}', which is not known; give it as a .npy "
                                "file or an array",
                                tied->name()));
      }
      return type_of(tied) != DType::Undefined ? type_of(tied) : literal.dtype();
    }
    std::vector<DType> candidates = types_of_tensors();
    // The constants of one type variable must agree, so each tries the same types in one order.
    for (size_t other = options_->inputs.size(); other-- > 0;) {
      const auto* const peer = std::get_if<Tensor>(&options_->inputs[other]);
      if (peer != nullptr && are_tied(slot, Schema::Side::Input, other)) {
        candidates.insert(peer->dtype() != DType::String ? candidates.begin() : candidates.end(),
                          natural_type(*peer));
      }
    }
    candidates.insert(candidates.end(), kUsualOperandTypes.begin(), kUsualOperandTypes.end());
    std::erase_if(candidates, [&](DType dtype) {
      return schema_ && !schema_->allows(Schema::Side::Input, slot, dtype);
    });
    const auto found =
        std::ranges::find_if(candidates, [&](DType dtype) { return holds_all(slot, dtype); });
    if (found != candidates.end()) {
      return *found;
    }
    return candidates.empty() ? natural_type(literal) : candidates.front();
  }

 private:
  DType type_of(const Value* value) const { return facts_.fact(value).type.dtype; }

  const Value* tensor_at(size_t slot) const {
    const auto* const name = std::get_if<std::string>(&options_->inputs[slot]);
    return name != nullptr && !name->empty() ? &require_value(*model_, *name) : nullptr;
  }

  bool are_tied(size_t slot, Schema::Side side, size_t other) const {
    if (!schema_) {
      return side == Schema::Side::Input && slot == other;
    }
    const std::string_view variable = schema_->type_variable(Schema::Side::Input, slot);
    return !variable.empty() && variable == schema_->type_variable(side, other);
  }

  /// An operand that must have the constant's type, or else a tensor that such a result replaces.
  const Value* find_tied_tensor(size_t slot) const {
    std::vector<const Value*> operands;
    std::vector<const Value*> tied;
    for (size_t other = 0; other < options_->inputs.size(); ++other) {
      operands.push_back(tensor_at(other));
      if (operands.back() != nullptr && are_tied(slot, Schema::Side::Input, other)) {
        tied.push_back(operands.back());
      }
    }
    for (size_t index = 0; index < options_->outputs.size(); ++index) {
      const Value* const old = model_->graph->find_value(options_->outputs[index]);
      if (type_of(old) != DType::Undefined && std::ranges::count(operands, old) == 0 &&
          are_tied(slot, Schema::Side::Output, index)) {
        tied.push_back(old);
      }
    }
    std::ranges::stable_partition(
        tied, [&](const Value* each) { return type_of(each) != DType::Undefined; });
    return tied.empty() ? nullptr : tied.front();
  }

  std::vector<DType> types_of_tensors() const {
    std::vector<DType> types;
    for (size_t slot = 0; slot < options_->inputs.size(); ++slot) {
      const DType dtype = type_of(tensor_at(slot));
      if (is_real(dtype) && dtype != DType::Bool) {
        types.push_back(dtype);
      }
    }
    return types;
  }

  bool holds_all(size_t slot, DType dtype) const {
    for (size_t other = 0; other < options_->inputs.size(); ++other) {
      const auto* const literal = std::get_if<Tensor>(&options_->inputs[other]);
      if (literal != nullptr && are_tied(slot, Schema::Side::Input, other) &&
          !literal_as(*literal, dtype)) {
        return false;
      }
    }
    return true;
  }

  const Model* model_;
  const InsertOptions* options_;
  Evaluation facts_;
  std::optional<Schema> schema_;
};

}  // namespace

std::vector<NodeInput> with_typed_constants(const Model& model, const InsertOptions& options) {
  std::vector<NodeInput> operands = options.inputs;
  std::optional<OperandTyper> typer;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (auto* const literal = std::get_if<Tensor>(&operands[slot])) {
      try {
        const DType dtype = (typer ? *typer : typer.emplace(model, options)).choose(slot);
        *literal = require_literal_as(*literal, dtype);
      } catch (const Error& error) {
        throw error.located({}, fmt::format("operand {} of {}", slot + 1, options.op.type));
      }
    }
  }
  return operands;
}

}  // namespace graftwork::surgery
