#include "graftwork/runtime/verify_results.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "internal/runtime/tensorrt.h"
#include "runtime/emulate.h"
#include "runtime/faulty_nodes.h"
#include "runtime/random_nodes.h"
#include "runtime/reference.h"

namespace graftwork {
namespace {

double share_for(DType dtype) {
  if (dtype == DType::BFloat16) {
    return 0.1;
  }
  return dtype == DType::Float16 ? 0.02 : 1e-4;
}

Error failure(const std::string& cause, const std::string& subject = {}) {
  return {ErrorCode::CheckFailed, cause + "; nothing was written", {}, subject};
}

const TensorComparison* first_mismatch(const Comparison& comparison) {
  const auto found = std::ranges::find_if_not(comparison.tensors(), &TensorComparison::matches);
  return found != comparison.tensors().end() ? &*found : nullptr;
}

/// How a default session fails, the worst last.
struct Fault {
  enum Kind : uint8_t { None, Mismatch, DoesNotRun };

  Kind kind = None;
  std::string cause;
};

class Judge {
 public:
  /// `reference` may be null.
  Judge(const Model& changed, const Reference* reference, const VerifyOptions& options)
      : changed_(&changed),
        reference_(reference),
        runtime_(options.changed_runtime.value_or(options.runtime)),
        tolerances_(options.tolerances) {
    const Model& original = reference != nullptr ? reference->model() : changed;
    tolerances_.share = std::max({tolerances_.share, share_for(narrowest_float(changed)),
                                  share_for(narrowest_float(original))});
  }

  VerifyReport judge(Trials trials) const {
    VerifyReport report = {Comparison(tolerances_), trials.runs.size(), std::move(trials.warnings),
                           std::move(trials.sizes)};
    compare_node_by_node(trials.runs, report);
    if (changed_->dialect == Dialect::Onnx && !plan_of(*changed_)) {
      run_in_default_session(trials.runs, report);
    }
    return report;
  }

 private:
  void compare_node_by_node(const std::vector<TrialRun>& runs, VerifyReport& report) const {
    try {
      const Runner runner(*changed_, {.runtime = runtime_, .unoptimized = true});
      report.runtime = runner.runtime();
      for (const auto& [inputs, outputs] : runs) {
        report.comparison.add(outputs, runner.run(inputs).outputs);
      }
    } catch (const Error& error) {
      throw failure("the result does not run. " + error.cause());
    }
    if (const TensorComparison* const tensor = first_mismatch(report.comparison)) {
      const std::string overflow = find_overflow(
          *changed_, reference_ != nullptr ? &reference_->model() : nullptr, runs, runtime_);
      throw failure(
          tensor->describe_mismatch() + " in the result" +
              (overflow.empty()
                   ? "; the option `atol` and the option `rtol` allow more"
                   : fmt::format(
                         ", where {} is the first to overflow; the option `keep_fp32` keeps "
                         "it in float32",
                         overflow)),
          describe("output", tensor->name));
    }
    if (report.comparison.is_vacuous()) {
      throw failure(
          "gives only NaN, infinity or empty tensors, which proves nothing; give the option "
          "`load_inputs`");
    }
    std::ranges::copy(report.comparison.warnings(), std::back_inserter(report.warnings));
  }

  /// What is wrong with an optimized session's outputs; empty if nothing is.
  std::string find_mismatch(const Evaluator& evaluate, const std::vector<TrialRun>& runs) const {
    // The optimizer rounds in its own order, so it is never held to less than the usual share.
    Comparison asked(tolerances_);
    Comparison usual({.share = tolerances_.share});
    for (const auto& [inputs, expected] : runs) {
      const Sample actual = evaluate(inputs);
      asked.add(expected, actual);
      usual.add(expected, actual);
    }
    if (draws_random_numbers(*changed_)) {
      return {};  // Nothing has seeded them.
    }
    for (size_t index = 0; index < asked.tensors().size(); ++index) {
      const TensorComparison& tensor = asked.tensors()[index];
      if (!tensor.matches() && !usual.tensors()[index].matches()) {
        return fmt::format("In output '{}', {}", tensor.name, tensor.describe_mismatch());
      }
    }
    return {};
  }

  Fault find_fault(const std::function<Evaluator()>& open,
                   const std::vector<TrialRun>& runs) const {
    try {
      const std::string mismatch = find_mismatch(open(), runs);
      return {mismatch.empty() ? Fault::None : Fault::Mismatch, mismatch};
    } catch (const Error& error) {
      return {Fault::DoesNotRun, error.cause()};
    }
  }

  void run_in_default_session(const std::vector<TrialRun>& runs, VerifyReport& report) const {
    const auto open = [&] {
      Runner runner(*changed_, {.runtime = runtime_, .default_session = true});
      report.emulated = runner.emulated();
      std::ranges::copy(runner.warnings(), std::back_inserter(report.warnings));
      return evaluator_of(std::move(runner));
    };
    const Fault fault = find_fault(open, runs);
    if (fault.kind == Fault::None) {
      report.ran_as_written = report.emulated.empty();
      return;
    }
    const auto open_original = [&] { return reference_->open_optimized(); };
    if (reference_ == nullptr || find_fault(open_original, runs).kind < fault.kind) {
      throw failure("the result fails in a default session of ONNX Runtime. " + fault.cause);
    }
    report.warnings.push_back(
        "the result is verified only with ONNX Runtime's optimizer off, because a default session "
        "fails on the input too. " +
        fault.cause);
  }

  const Model* changed_;
  const Reference* reference_;
  RuntimeOptions runtime_;
  Tolerances tolerances_;
};

}  // namespace

VerifyReport verify_results(const Model& original, const Model& changed,
                            const VerifyOptions& options) {
  const Reference reference(original, changed, options);
  Trials trials = reference.run_trials();
  try {
    return Judge(changed, &reference, options).judge(std::move(trials));
  } catch (const Error& error) {
    throw error.located(original.origin.path());
  }
}

VerifyReport verify_results(const std::function<Sample(const Sample&)>& expect,
                            const Model& changed, const VerifyOptions& options) {
  return Judge(changed, nullptr, options).judge(run_trials(changed, options.inputs, [&] {
    return expect;
  }));
}

}  // namespace graftwork
