#include <fmt/format.h>

#include <algorithm>

#include "debug/check.h"
#include "graftwork/graph/copy.h"
#include "graftwork/runtime/runner.h"
#include "internal/tensor/view.h"

namespace graftwork::debug {
namespace {

/// A check of a part's outputs. A part that does not run has another failure than the one sought.
class OutputCheck : public Check {
 public:
  explicit OutputCheck(const RuntimeOptions& runtime) : runtime_(&runtime) {}

  Verdict judge(const Part& part) final {
    try {
      return judge_outputs(part, run(part));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Io) {
        throw;
      }
      return {.reason = error.cause()};
    }
  }

 protected:
  virtual Verdict judge_outputs(const Part& part, const Sample& outputs) const = 0;

  Sample run(const Part& part) const {
    return Runner(part.model, {.runtime = *runtime_, .unoptimized = true}).run(part.inputs).outputs;
  }

  const RuntimeOptions& runtime() const { return *runtime_; }

 private:
  const RuntimeOptions* runtime_;
};

class InvalidValueCheck final : public OutputCheck {
 public:
  InvalidValueCheck(const NanCheck& check, const RuntimeOptions& runtime)
      : OutputCheck(runtime), counts_infinity_(check.counts_infinity) {}

  Verdict judge_whole(const Part& whole) override { return judge_outputs(whole, run(whole)); }

  /// Follows the invalid values back from an output. That passes over those that a later node
  /// masks, as attention does.
  const Node* suspect(const Trace& trace) const override {
    const Node* origin = nullptr;
    for (const Value* value = worst_of(trace.model().graph->outputs(), trace); value != nullptr;
         value = worst_of(unmasked_operands(*origin, trace), trace)) {
      origin = value->producer();
    }
    return origin;
  }

 protected:
  Verdict judge_outputs(const Part& part, const Sample& outputs) const override {
    if (const std::string given = find_invalid("input", part.inputs); !given.empty()) {
      return {.reason = given + " already"};
    }
    const std::string made = find_invalid("output", outputs);
    return {!made.empty(), made.empty() ? fmt::format("no output holds {}", sought()) : made};
  }

 private:
  /// Of several invalid operands, those whose values get through when the others are zeros.
  std::vector<Value*> unmasked_operands(const Node& node, const Trace& trace) const {
    std::vector<Value*> operands = values_read_by(node);
    std::vector<Value*> invalid = operands;
    std::erase_if(invalid, [&](Value* each) { return worst_of({&each, 1}, trace) == nullptr; });
    if (invalid.size() < 2) {
      return operands;
    }
    const Part part = trace.cut(trace.completed({trace.place_of(node)}, {}), {});
    for (Value* const kept : invalid) {
      Part trial = {copy_model(part.model), part.inputs};
      for (auto& [name, tensor] : trial.inputs) {
        if (name != kept->name() && count_invalid(tensor, counts_infinity_) != 0) {
          tensor = broadcast_tensor(Tensor::from_numbers(tensor.dtype(), {}, std::vector{0.0}),
                                    tensor.shape());
        }
      }
      if (!find_invalid("output", run(trial)).empty()) {
        return {kept};
      }
    }
    return operands;
  }

  const Value* worst_of(std::span<Value* const> values, const Trace& trace) const {
    for (const bool counts_infinity : {false, counts_infinity_}) {
      for (const Value* const value : values) {
        const Tensor* const tensor =
            value->producer() != nullptr ? trace.tensor_of(*value) : nullptr;
        if (tensor != nullptr && count_invalid(*tensor, counts_infinity) != 0) {
          return value;
        }
      }
    }
    return nullptr;
  }

  std::string find_invalid(const char* kind, const Sample& sample) const {
    for (const auto& [name, tensor] : sample) {
      if (const uint64_t count = count_invalid(tensor, counts_infinity_); count != 0) {
        return fmt::format("{} holds {} in {} of {} places", describe(kind, name), sought(), count,
                           tensor.element_count());
      }
    }
    return {};
  }

  const char* sought() const { return counts_infinity_ ? "NaN or infinity" : "NaN"; }

  bool counts_infinity_;
};

class MismatchCheck final : public OutputCheck {
 public:
  MismatchCheck(const ReferenceCheck& check, const RuntimeOptions& runtime)
      : OutputCheck(runtime), check_(&check) {}

  Verdict judge_whole(const Part& whole) override {
    const Model& model = *check_->reference;
    for (const Value* const input : model.graph->inputs()) {
      if (input->initializer() == nullptr && input->type.other.empty() &&
          find_tensor(whole.inputs, input->name()) == nullptr) {
        throw Error(ErrorCode::InvalidInput,
                    "is not an input of the other model; `graftwork rename` makes them agree",
                    model.origin.path(), describe("input", input->name()));
      }
    }
    reference_ = std::make_unique<Trace>(model, whole.inputs, runtime());
    if (!reference_->faults().empty()) {
      const auto& [place, cause] = *reference_->faults().begin();
      throw Error(ErrorCode::InvalidInput, cause, model.origin.path(),
                  describe(*reference_->nodes()[place]));
    }
    return judge_outputs(whole, run(whole));
  }

  void prepare(Trace& trace) override { trace.adopt_tensors(*reference_); }

 protected:
  Verdict judge_outputs(const Part& /*part*/, const Sample& outputs) const override {
    Sample expected;
    for (const NamedTensor& output : outputs) {
      const Value* const value = reference_->model().graph->find_value(output.name);
      if (const Tensor* const tensor = value != nullptr ? reference_->tensor_of(*value) : nullptr) {
        expected.push_back({output.name, *tensor});
      }
    }
    Comparison comparison(check_->tolerances);
    comparison.add(expected, outputs);
    for (const TensorComparison& tensor : comparison.tensors()) {
      if (!tensor.matches()) {
        return {true, describe("output", tensor.name) + ": " + tensor.describe_mismatch()};
      }
    }
    return {.reason = expected.empty() ? "the reference has no tensor with the name of an output"
                                       : "its outputs match the reference's"};
  }

 private:
  const ReferenceCheck* check_;
  std::unique_ptr<Trace> reference_;
};

class RefusalCheck final : public Check {
 public:
  explicit RefusalCheck(const TargetCheckOptions& options) : options_(&options) {}

  Verdict judge_whole(const Part& whole) override {
    const TargetCheckReport report = check_target(whole.model, *options_);
    if (report.method == "table") {
      warnings = report.warnings;
    }
    if (!report.refused.empty()) {
      first_ = report.refused.front();
    }
    return verdict_on(report);
  }

  Verdict judge(const Part& part) override {
    try {
      return verdict_on(check_target(part.model, *options_));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Io) {
        throw;
      }
      return {.reason = error.cause()};
    }
  }

  const Node* suspect(const Trace& trace) const override {
    const auto found = std::ranges::find(trace.nodes(), first_.node,
                                         [](const Node* node) { return describe(*node); });
    return found != trace.nodes().end() ? *found : nullptr;
  }

 private:
  /// A cut can bring refusals of its own, as of a type that may not be an input.
  Verdict verdict_on(const TargetCheckReport& report) const {
    const std::string type = first_.op.substr(first_.op.rfind(':') + 1);
    const auto same = std::ranges::find_if(report.refused, [&](const RefusedNode& each) {
      // A node whose outputs have no known type is refused as the whole model.
      return each.op == first_.op ||
             (each.op.empty() && each.reason.find(type) != std::string::npos);
    });
    if (same == report.refused.end()) {
      return {.reason = report.judge + " takes it"};
    }
    return {true, fmt::format("{} refuses {}: {}", report.judge, same->node, same->reason)};
  }

  const TargetCheckOptions* options_;
  RefusedNode first_;
};

}  // namespace

std::unique_ptr<Check> make_check(const NanCheck& check, const ReduceOptions& options) {
  return std::make_unique<InvalidValueCheck>(check, options.runtime);
}

std::unique_ptr<Check> make_check(const ReferenceCheck& check, const ReduceOptions& options) {
  return std::make_unique<MismatchCheck>(check, options.runtime);
}

std::unique_ptr<Check> make_check(const TargetCheckOptions& check,
                                  const ReduceOptions& /*options*/) {
  return std::make_unique<RefusalCheck>(check);
}

}  // namespace graftwork::debug
