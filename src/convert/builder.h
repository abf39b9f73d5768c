#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>

#include "convert/expr.h"
#include "graftwork/formats/onnx/inference.h"
#include "internal/formats/onnx/schema.h"
#include "internal/runtime/session.h"

namespace graftwork::convert {

/// The code of the errors for a shape or a value that is not known while converting.
inline constexpr ErrorCode kNotKnownYet = ErrorCode::NotFound;

/// Holds the ONNX model that expressions add to, and what is known of each of its values.
class Builder {
 public:
  using BodyMaker = std::function<Exprs(const Exprs& inputs)>;

  /// The runtime evaluates what is computed from constants, if there is any.
  Builder(int64_t opset, const RuntimeOptions& runtime);

  int64_t opset() const { return opset_; }
  const Fact& fact(const Value* value) const { return types_->fact(value); }

  /// Whether the operator runs with a first input of that type, as it is or widened.
  bool can_run(const std::string& type, DType dtype) const;

  Expr constant(const Tensor& tensor);
  Exprs add(const std::string& type, Exprs inputs, const Attributes& attributes,
            size_t output_count);

  /// Adds the fixed sizes of `shape` to what is known of `x`.
  void sharpen(const Expr& x, const Shape& shape);

  /// A graph for an attribute of If or Loop. It may use the values around it.
  Graph* body(const std::vector<ValueType>& input_types, const BodyMaker& make);

  /// The type of a sequence of such tensors, of any shapes.
  ValueType sequence_type(DType dtype);

  void warn(const std::string& warning);

  // For the walk over a TensorFlow graph:

  /// What is added from now on is named after this node.
  void work_on(const std::string& node) { origin_ = node; }

  /// Keeps a name for an input or an output.
  std::string reserve(const std::string& name) { return names_.fresh(name); }

  /// Does nothing to a value that has been given one.
  void give_name(const Expr& x, const std::string& name);

  Expr input(const std::string& reserved_name, const ValueType& type);
  void output(const Expr& x, const std::string& reserved_name);

  const std::vector<std::string>& warnings() const { return warnings_; }
  Model finish() &&;

 private:
  bool takes(const Schema& schema, const std::string& type, size_t slot, DType dtype) const;
  DType type_to_run_in(const Schema& schema, const std::string& type, size_t slot,
                       DType dtype) const;
  Exprs add_as_it_is(const std::string& type, const Exprs& inputs, const Attributes& attributes,
                     size_t output_count);

  int64_t opset_;
  Model model_;
  NameSupply names_;
  std::unique_ptr<Inference> types_;
  Graph* graph_;
  std::string origin_;
  std::unordered_set<const Value*> named_;
  std::vector<std::string> warnings_;
};

}  // namespace graftwork::convert
