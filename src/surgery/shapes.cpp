#include "internal/surgery/shapes.h"

#include "surgery/evaluation.h"

namespace graftwork {

std::unique_ptr<Inference> infer_shapes(const Model& model) {
  return std::make_unique<surgery::Evaluation>(model,
                                               surgery::EvaluationOptions{.trusts_names = true});
}

std::unique_ptr<Inference> evaluate_model(const Model& model, const RuntimeOptions& runtime) {
  return std::make_unique<surgery::Evaluation>(
      model, surgery::EvaluationOptions{.trusts_names = true, .runtime = runtime});
}

}  // namespace graftwork
