#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/runtime/runner.h"
#include "graftwork/runtime/verify_results.h"
#include "graftwork/tensor/measure.h"
#include "internal/graph/operators.h"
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

Error unprovable(const std::string& cause) {
  return {ErrorCode::Unsupported,
          "its new batch cannot be proved right: " + cause.substr(0, cause.find("; "))};
}

/// Runs the original on one old batch after another, and joins the results.
class BatchesInTurn {
 public:
  BatchesInTurn(const Model& original, const Batch& batch, const FreedBatch& changes,
                const RuntimeOptions& runtime)
      : runner_(original, {.runtime = runtime, .unoptimized = true}),
        batch_(&batch),
        changes_(&changes) {}

  Sample run_one(const Sample& inputs) const {
    Sample outputs = runner_.run(inputs).outputs;
    std::erase_if(outputs, [&](const NamedTensor& each) {
      return changes_->outputs_of_sizes.contains(each.name);
    });
    return outputs;
  }

  Sample run(const Sample& inputs) {
    std::vector<Sample> results;
    for (int64_t index = 0; index < kBatches; ++index) {
      results.push_back(run_one(one_batch_of(inputs, *batch_, index)));
    }
    Sample expected = results.front();
    for (size_t index = 0; index < expected.size(); ++index) {
      std::vector<Tensor> parts;
      std::ranges::transform(results, std::back_inserter(parts),
                             [&](const Sample& each) { return each.at(index).tensor; });
      expected[index].tensor = join(expected[index].name, parts);
    }
    return expected;
  }

  /// One that depends on the samples, and yet has no room for each.
  const std::string& crowded_output() const { return crowded_output_; }

 private:
  Tensor join(const std::string& name, const std::vector<Tensor>& parts) {
    if (!changes_->outputs_without_batch.contains(name) && !parts.front().shape().empty()) {
      const auto place = changes_->outputs.find(name);
      return joined(parts, place != changes_->outputs.end() ? place->second : BatchPlace());
    }
    for (const Tensor& part : parts) {
      if (part.shape() != parts.front().shape() ||
          compare_tensors(part, parts.front()).differing != 0) {
        crowded_output_ = name;
      }
    }
    return parts.front();
  }

  Runner runner_;
  const Batch* batch_;
  const FreedBatch* changes_;
  std::string crowded_output_;
};

/// Their results for a sample depend on its place in the batch, or on the others' range.
void require_no_batchwide_node(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (is_random_generator(node) || node.op.type.starts_with("DynamicQuantize")) {
        throw unprovable(describe(node) + " gives a sample other values in a batch");
      }
    }
  }
}

}  // namespace

void prove_batch(const Model& original, const Model& freed, const Batch& batch,
                 const FreedBatch& changes, const TypeSearch& how) {
  Model judged = copy_model(freed);
  for (size_t index = judged.graph->outputs().size(); index-- > 0;) {
    if (changes.outputs_of_sizes.contains(judged.graph->outputs()[index]->name())) {
      judged.graph->remove_output(index);
    }
  }
  if (judged.graph->outputs().empty()) {
    throw unprovable("no output depends on the samples");
  }
  require_no_batchwide_node(original);
  // Given inputs are for the result, and may have any batch.
  VerifyOptions options = {.runtime = how.runtime,
                           .inputs = {.ranges = how.inputs.ranges, .seed = how.inputs.seed}};
  std::optional<BatchesInTurn> in_turn;
  Sample example;
  try {
    InputOptions one = options.inputs;
    one.free_sizes = {.past = 3, .spatial = 64, .other = 7};
    example = make_inputs(original, one).samples.front();
    in_turn.emplace(original, batch, changes, how.runtime).run_one(example);
  } catch (const Error& error) {
    throw unprovable(error.cause());
  }
  for (const auto& [name, tensor] : example) {
    Shape& shape = options.inputs.shapes[name] = tensor.shape();
    if (const auto axis = batch.axes.find(name); axis != batch.axes.end()) {
      shape[axis->second] *= kBatches;
    }
  }
  try {
    verify_results([&](const Sample& inputs) { return in_turn->run(inputs); }, judged, options);
    if (!in_turn->crowded_output().empty()) {
      throw Error(ErrorCode::CheckFailed, "it has no axis for the samples", {},
                  describe("output", in_turn->crowded_output()));
    }
  } catch (const Error& error) {
    throw Error(ErrorCode::CheckFailed,
                fmt::format("three batches at once do not equal three of {} in turn: {}; keep that "
                            "size, or export the model with it free",
                            batch.size, error.cause().substr(0, error.cause().find("; "))),
                {}, error.subject());
  }
}

}  // namespace graftwork::surgery
