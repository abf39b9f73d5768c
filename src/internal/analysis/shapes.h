#pragma once

#include <memory>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

/// Inference that also follows arithmetic on shapes, as `fold` does, but needs no runtime. It takes
/// the model at its word that dimensions with one name are equal. It has already run.
std::unique_ptr<Inference> infer_shapes(const Model& model);

/// As `infer_shapes`, and the runtime is loaded if there are other constants to work out.
std::unique_ptr<Inference> evaluate_model(const Model& model, const RuntimeOptions& runtime);

/// Whether two inferred dimensions, or lists of them, are equal in every run.
bool are_equal(const Dimension& left, const Dimension& right);
bool are_equal(const std::optional<std::vector<Dimension>>& left,
               const std::optional<std::vector<Dimension>>& right);

/// Whether they are equal, or the model says so by giving them one name. No runtime holds its
/// caller to that, so a rewrite may rely on it only if it then fails where they differ.
bool are_declared_equal(const Dimension& left, const Dimension& right);

/// `declared`, with what inference knows put over it. Its doc string and metadata stay.
ValueType with_inferred(ValueType declared, const ValueType& inferred_type);

}  // namespace graftwork
