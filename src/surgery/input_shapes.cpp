#include "surgery/input_shapes.h"

#include <fmt/format.h>

#include "graftwork/graph/copy.h"
#include "internal/analysis/type_guard.h"
#include "internal/surgery/free_sizes.h"
#include "surgery/batch/batch.h"

namespace graftwork::surgery {
namespace {

/// Returns the types that the inputs had.
std::vector<TypedValue> declare_input_shapes(Model& model, const InputShapes& shapes) {
  TypeGuard guard(model);
  std::vector<TypedValue> before;
  for (const auto& [name, shape] : shapes) {
    Value& input = require_value(model, name);
    if (!input.is_input() || input.initializer() != nullptr || !input.type.other.empty()) {
      throw Error(ErrorCode::InvalidInput, "is not an input whose shape can be set", {},
                  describe("tensor", name));
    }
    before.push_back({&input, input.type});
    input.type.shape = shape;
  }
  guard.refresh();
  return before;
}

void set_input_shapes(Model& model, const InputShapes& shapes, const RuntimeOptions& runtime) {
  require_free_sizes(model, declare_input_shapes(model, shapes), runtime);
}

/// Leaves the model as it was if it fails.
std::optional<Error> try_input_shapes(Model& model, const InputShapes& shapes,
                                      const RuntimeOptions& runtime) {
  Model changed = copy_model(model);
  try {
    set_input_shapes(changed, shapes, runtime);
  } catch (const Error& error) {
    return error;
  }
  model = std::move(changed);
  return std::nullopt;
}

/// Inference alone can only suspect a node, so a run has the last word.
Model with_proven_batch(const Model& original, Model rewritten, const Batch& batch,
                        const FreedBatch& changes, const TypeSearch& how) {
  Model freed = copy_model(rewritten);
  try {
    declare_input_shapes(freed, batch.free_shapes);
    prove_batch(original, freed, batch, changes, how);
  } catch (const Error& failure) {
    if (failure.code() == ErrorCode::Unsupported) {
      throw;
    }
    const std::optional<Error> holder =
        changes.loss ? changes.loss : try_input_shapes(rewritten, batch.free_shapes, how.runtime);
    throw Error(holder.value_or(failure));
  }
  return freed;
}

}  // namespace

void override_input_shapes(Model& model, const FoldOptions& options, FoldReport& report) {
  const RuntimeOptions& runtime = options.types.runtime;
  const std::optional<Batch> batch = find_batch(model, options.input_shapes);
  if (!batch) {
    set_input_shapes(model, options.input_shapes, runtime);
    return;
  }
  Model freed = copy_model(model);
  const FreedBatch changes = free_batch(freed, *batch, runtime);
  const bool is_rewritten = changes.rewritten_nodes != 0;
  try {
    freed = with_proven_batch(model, std::move(freed), *batch, changes, options.types);
  } catch (const Error& failure) {
    if (const std::optional<Error> held = try_input_shapes(model, options.input_shapes, runtime)) {
      throw Error(is_rewritten ? failure : *held);
    }
    const bool is_unprovable = failure.code() == ErrorCode::Unsupported;
    if (batch->is_certain && (is_rewritten || !is_unprovable)) {
      throw Error(failure.code(),
                  failure.cause() + "; `graftwork extract` changes an input's shape unchecked", {},
                  failure.subject());
    }
    report.warnings.push_back(
        is_unprovable ? failure.cause()
                      : fmt::format("axis {} of '{}' is no batch: its parts affect each other",
                                    batch->axes.begin()->second, batch->axes.begin()->first));
    return;
  }
  // The copy has had its functions inlined.
  if (is_rewritten || try_input_shapes(model, options.input_shapes, runtime)) {
    set_input_shapes(freed, options.input_shapes, runtime);
    model = std::move(freed);
  }
  report.freed_batch = changes.rewritten_nodes;
}

}  // namespace graftwork::surgery
