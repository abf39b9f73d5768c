#include "graftwork/runtime/verify_results.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/formats/tensorflow/nodes.h"
#include "runtime/trial_sizes.h"

namespace graftwork {
namespace {

constexpr size_t kSizesWanted = 2;

double share_for(DType dtype) {
  if (dtype == DType::BFloat16) {
    return 0.1;
  }
  return dtype == DType::Float16 ? 0.02 : 1e-4;
}

double usual_share(const Model& changed) {
  Model sorted = copy_model(changed);
  Inference types(sorted);
  const bool is_onnx = changed.dialect == Dialect::Onnx;
  if (is_onnx) {
    sort_nodes(sorted);
    types.run();
  }
  double share = share_for(DType::Float32);
  for (const Graph* const graph : graphs_within(*sorted.graph)) {
    for (const Value* const value : graph->values()) {
      share = std::max(share, share_for(is_onnx ? types.fact(value).type.dtype
                                                : tf::to_dtype(tf::type_of(*value))));
    }
  }
  return share;
}

/// The original, taking the changed model's inputs where it can.
Model adapt_inputs(const Model& original, const Model& changed) {
  Model reference = copy_model(original);
  bool is_reshaped = false;
  for (const Value* const input : changed.graph->inputs()) {
    Value& own = require_value(reference, input->name());
    if (own.is_input() &&
        format_type({.shape = own.type.shape}) != format_type({.shape = input->type.shape})) {
      own.type.shape = input->type.shape;
      is_reshaped = true;
    }
  }
  if (is_reshaped) {
    forget_inner_shapes(*reference.graph);
  }
  return reference;
}

/// What the original says: the inputs for the changed model, and the outputs that it must give.
struct Expectation {
  Sample inputs;
  Sample outputs;
};

class Reference {
 public:
  Reference(const Model& original, const Model& changed, const VerifyOptions& options)
      : model_(adapt_inputs(original, changed)), changed_(&changed), options_(&options) {
    std::vector<std::string> wanted;
    for (const Value* const output : changed.graph->outputs()) {
      wanted.push_back(output->name());
    }
    for (const Value* const input : changed.graph->inputs()) {
      if (!require_value(model_, input->name()).is_input()) {
        wanted.push_back(input->name());
      }
    }
    runner_ = std::make_unique<Runner>(
        model_, RunnerOptions{.runtime = options.runtime, .outputs = wanted, .literally = true});
  }

  std::vector<Expectation> run(std::vector<std::string>& warnings) const {
    std::vector<Expectation> expectations;
    warnings = run_at_trial_sizes(model_, options_->inputs, kSizesWanted,
                                  [&](const auto& samples) { add_runs(samples, expectations); });
    return expectations;
  }

 private:
  /// Adds all or, by throwing, none.
  void add_runs(const std::vector<Sample>& samples, std::vector<Expectation>& kept) const {
    std::vector<Expectation> results;
    for (const Sample& sample : samples) {
      Expectation& result = results.emplace_back(Expectation{.inputs = sample});
      for (const NamedTensor& output : runner_->run(sample).outputs) {
        const Value* const value = changed_->graph->find_value(output.name);
        const bool is_input = value != nullptr && value->is_input();
        if (is_input && !value->type.admits(output.tensor.shape())) {
          throw Error(ErrorCode::InvalidInput, fmt::format("'{}' then has shape {}", output.name,
                                                           format_shape(output.tensor.shape())));
        }
        if (is_input) {
          result.inputs.push_back(output);
        }
        if (!is_input || is_graph_output(*value)) {
          result.outputs.push_back(output);
        }
      }
    }
    std::ranges::move(results, std::back_inserter(kept));
  }

  Model model_;
  const Model* changed_;
  const VerifyOptions* options_;
  std::unique_ptr<Runner> runner_;
};

VerifyReport judge(const std::vector<Expectation>& runs, std::vector<std::string> warnings,
                   const Model& changed, const VerifyOptions& options) {
  const auto failure = [&](const std::string& cause, const std::string& subject = {}) {
    return Error(ErrorCode::CheckFailed, cause + "; nothing was written", {}, subject);
  };
  Tolerances tolerances = options.tolerances;
  tolerances.share = tolerances.share != 0 ? tolerances.share : usual_share(changed);
  VerifyReport report = {Comparison(tolerances), runs.size(), std::move(warnings)};
  try {
    const Runner runner(
        changed, {.runtime = options.changed_runtime.value_or(options.runtime), .literally = true});
    for (const auto& [inputs, outputs] : runs) {
      report.comparison.add(outputs, runner.run(inputs).outputs);
    }
  } catch (const Error& error) {
    throw failure("the result does not run. " + error.cause());
  }
  for (const TensorComparison& tensor : report.comparison.tensors()) {
    if (!tensor.matches()) {
      throw failure(tensor.describe_mismatch() + " in the result (--atol and --rtol allow more)",
                    describe("output", tensor.name));
    }
  }
  if (report.comparison.is_vacuous()) {
    throw failure(
        "gives only NaN, infinity or empty tensors, which proves nothing; give --load-inputs");
  }
  std::ranges::copy(report.comparison.warnings(), std::back_inserter(report.warnings));
  return report;
}

}  // namespace

VerifyReport verify_results(const Model& original, const Model& changed,
                            const VerifyOptions& options) {
  std::vector<std::string> warnings;
  const std::vector<Expectation> runs = Reference(original, changed, options).run(warnings);
  try {
    return judge(runs, std::move(warnings), changed, options);
  } catch (const Error& error) {
    throw error.located(original.origin.path());
  }
}

VerifyReport verify_results(const std::function<Sample(const Sample&)>& expect,
                            const Model& changed, const VerifyOptions& options) {
  std::vector<Expectation> runs;
  std::vector<std::string> warnings = run_at_trial_sizes(
      changed, options.inputs, kSizesWanted, [&](const std::vector<Sample>& samples) {
        std::vector<Expectation> results;
        for (const Sample& sample : samples) {
          results.push_back({sample, expect(sample)});
        }
        std::ranges::move(results, std::back_inserter(runs));
      });
  return judge(runs, std::move(warnings), changed, options);
}

}  // namespace graftwork
