#include "surgery/input_shapes.h"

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
  if (changes.loss) {
    throw Error(*changes.loss);
  }
  Model freed = copy_model(rewritten);
  try {
    declare_input_shapes(freed, batch.free_shapes);
    prove_batch(original, freed, batch, changes, how);
  } catch (const Error& failure) {
    throw try_input_shapes(rewritten, batch.free_shapes, how.runtime).value_or(failure);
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
  if (changes.rewritten_nodes == 0 && !try_input_shapes(model, options.input_shapes, runtime)) {
    return;
  }
  try {
    freed = with_proven_batch(model, std::move(freed), *batch, changes, options.types);
    set_input_shapes(freed, options.input_shapes, runtime);
  } catch (const Error& failure) {
    // The axis may be no batch, and free as it is.
    if (const std::optional<Error> held = try_input_shapes(model, options.input_shapes, runtime)) {
      throw changes.rewritten_nodes == 0 ? *held : failure;
    }
    return;
  }
  model = std::move(freed);
  report.freed_batch = changes.rewritten_nodes;
}

}  // namespace graftwork::surgery
