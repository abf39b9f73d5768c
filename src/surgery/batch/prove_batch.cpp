#include <fmt/format.h>

#include <algorithm>

#include "graftwork/runtime/runner.h"
#include "graftwork/runtime/verify_results.h"
#include "internal/base/text.h"
#include "internal/rewrite/expr.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/view.h"
#include "surgery/batch/batch.h"

namespace graftwork::surgery {
namespace {

// With two, a batch could be taken for a pair of anything.
constexpr int64_t kBatches = 3;

Sample one_batch_of(Sample inputs, const Batch& batch, int64_t index) {
  for (auto& [name, tensor] : inputs) {
    if (const auto axis = batch.axes.find(name); axis != batch.axes.end()) {
      const rewrite::Integers rows =
          rewrite::axes_between(index * batch.size, (index + 1) * batch.size);
      tensor = take_tensor(tensor, Tensor::from_integers(rows), axis->second);
    }
  }
  return inputs;
}

Tensor joined(std::vector<Tensor> parts, BatchPlace place) {
  Shape shape = parts.front().shape();
  if (place.axis >= shape.size() || parts.front().element_count() == 0) {
    return parts.front();
  }
  Shape runs = shape;
  runs[place.axis] /= place.outer;
  runs.insert(runs.begin() + static_cast<int64_t>(place.axis), place.outer);
  for (Tensor& part : parts) {
    part = reshape_tensor(part, runs);
  }
  shape[place.axis] *= std::ssize(parts);
  return reshape_tensor(concatenate_tensors(parts, place.axis + 1), shape);
}

}  // namespace

void prove_batch(const Model& original, const Model& freed, const Batch& batch,
                 const FreedBatch& changes, const TypeSearch& how) {
  // Given inputs are for the result, and may have any batch.
  VerifyOptions options = {.runtime = how.runtime,
                           .inputs = {.ranges = how.inputs.ranges, .seed = how.inputs.seed}};
  const Sample example =
      make_inputs(original, {.free_sizes = {.past = 3, .spatial = 64, .other = 7}}).samples.front();
  for (const auto& [name, tensor] : example) {
    Shape& shape = options.inputs.shapes[name] = tensor.shape();
    if (const auto axis = batch.axes.find(name); axis != batch.axes.end()) {
      shape[axis->second] *= kBatches;
    }
  }
  try {
    const Runner runner(original, {.runtime = how.runtime, .unoptimized = true});
    const auto in_turn = [&](const Sample& inputs) {
      std::vector<Sample> results;
      for (int64_t index = 0; index < kBatches; ++index) {
        results.push_back(runner.run(one_batch_of(inputs, batch, index)).outputs);
      }
      Sample expected = results.front();
      for (size_t index = 0; index < expected.size(); ++index) {
        std::vector<Tensor> parts;
        std::ranges::transform(results, std::back_inserter(parts),
                               [&](const Sample& each) { return each[index].tensor; });
        const auto place = changes.outputs.find(expected[index].name);
        if (!changes.outputs_without_batch.contains(expected[index].name)) {
          expected[index].tensor =
              joined(parts, place != changes.outputs.end() ? place->second : BatchPlace());
        }
      }
      return expected;
    };
    verify_results(in_turn, freed, options);
  } catch (const Error& error) {
    throw Error(ErrorCode::CheckFailed,
                fmt::format("has a batch of {} built in, and rewriting {} did not make three "
                            "batches at once equal three in turn: {}; keep that size, or export "
                            "the model with it free",
                            batch.size, count_of(changes.rewritten_nodes, "node"),
                            error.cause().substr(0, error.cause().find("; "))),
                {}, error.subject());
  }
}

}  // namespace graftwork::surgery
