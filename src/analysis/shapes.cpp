#include "internal/analysis/shapes.h"

#include <algorithm>

#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/symbols.h"

namespace graftwork {

std::unique_ptr<Inference> infer_shapes(const Model& model) {
  return std::make_unique<Evaluation>(model, EvaluationOptions{.trusts_names = true});
}

std::unique_ptr<Inference> evaluate_model(const Model& model, const RuntimeOptions& runtime) {
  return std::make_unique<Evaluation>(model,
                                      EvaluationOptions{.trusts_names = true, .runtime = runtime});
}

bool are_equal(const Dimension& left, const Dimension& right) {
  return left.size ? left.size == right.size : !left.symbol.empty() && left.symbol == right.symbol;
}

bool are_equal(const std::optional<std::vector<Dimension>>& left,
               const std::optional<std::vector<Dimension>>& right) {
  const auto equal = [](const Dimension& one, const Dimension& other) {
    return are_equal(one, other);
  };
  return left && right && std::ranges::equal(*left, *right, equal);
}

bool are_declared_equal(const Dimension& left, const Dimension& right) {
  return are_equal(left, right) || (!name_of(left).empty() && name_of(left) == name_of(right));
}

ValueType with_inferred(ValueType declared, const ValueType& inferred_type) {
  const ValueType inferred = declarable(inferred_type);
  if (!inferred.other.empty()) {
    return declared.other == inferred.other ? declared : inferred;
  }
  declared.dtype = inferred.dtype != DType::Undefined ? inferred.dtype : declared.dtype;
  if (!inferred.shape) {
    return declared;
  }
  if (!declared.shape || declared.shape->size() != inferred.shape->size()) {
    declared.shape = inferred.shape;
  }
  for (size_t axis = 0; axis < inferred.shape->size(); ++axis) {
    const Dimension& found = (*inferred.shape)[axis];
    Dimension& own = (*declared.shape)[axis];
    if (found.is_fixed() || (!own.is_fixed() && !found.symbol.empty())) {
      own.size = found.size;
      own.symbol = found.symbol;
    }
  }
  return declared;
}

}  // namespace graftwork
