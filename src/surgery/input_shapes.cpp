#include "surgery/input_shapes.h"

#include "graftwork/graph/copy.h"
#include "internal/analysis/type_guard.h"
#include "internal/surgery/free_sizes.h"
#include "surgery/batch/batch.h"

namespace graftwork::surgery {
namespace {

void set_input_shapes(Model& model, const InputShapes& shapes, const RuntimeOptions& runtime) {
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
  require_free_sizes(model, before, runtime);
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
  if (changes.rewritten_nodes == 0) {
    set_input_shapes(model, options.input_shapes, runtime);
    return;
  }
  try {
    if (changes.loss) {
      throw Error(*changes.loss);
    }
    Model with_free_batch = copy_model(freed);
    set_input_shapes(freed, options.input_shapes, runtime);
    set_input_shapes(with_free_batch, batch->free_shapes, runtime);
    prove_batch(model, with_free_batch, *batch, changes, options.types);
  } catch (const Error& failure) {
    // The axis may be no batch, and free as it is.
    try {
      set_input_shapes(model, options.input_shapes, runtime);
      return;
    } catch (const Error&) {
      throw failure;
    }
  }
  model = std::move(freed);
  report.freed_batch = changes.rewritten_nodes;
}

}  // namespace graftwork::surgery
