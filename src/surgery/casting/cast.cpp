#include "graftwork/surgery/cast.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/surgery/opset.h"
#include "internal/analysis/evaluation.h"
#include "internal/base/name_filter.h"
#include "internal/base/text.h"
#include "internal/surgery/inline.h"
#include "internal/surgery/rules.h"
#include "surgery/casting/retype.h"
#include "surgery/interface.h"
#include "surgery/materialize.h"

namespace graftwork {
namespace casting {
namespace {

/// Whether a node other than a Cast reads or writes the type.
bool computes_in(const TypedModel& types, DType dtype) {
  return std::ranges::any_of(types.nodes(), [&](const Node* node) {
    return !is_one_of(*node, {"Cast", "Shape", "Size"}) &&
           std::ranges::any_of(ports_of(*node), [&](const Port& port) {
             return types.dtype_of(port.value) == dtype;
           });
  });
}

/// The first opset past 7 to raise a model to. An old Softmax flattens its input, and only from 14
/// on can a Reshape restore an empty one.
int64_t first_target(const TypedModel& types) {
  const bool flattens = std::ranges::any_of(types.nodes(), [&](const Node* node) {
    const auto axis = node->attribute_or<int64_t>("axis", 1);
    const auto& shape = types.fact(node->input(0)).type.shape;
    return is_one_of(*node, {"Softmax", "LogSoftmax", "Hardmax"}) && axis != -1 &&
           (!shape || axis + 1 != std::ssize(*shape));
  });
  return flattens && find_opset_version(types.model().opsets, "") < 13 ? 14 : 13;
}

class Caster {
 public:
  Caster(Model& model, const CastOptions& options)
      : model_(&model),
        options_(&options),
        names_(model),
        filter_({}, options.keep_float32),
        constants_(options) {}

  CastReport run() && {
    // A function has no types of its own, so each call needs its own casts.
    import_opsets_of_functions(*model_);
    report_.inlined_calls = inline_calls(*model_, names_, names_a_plugin);
    inline_constant_branches();
    surgery::hoist_constants(*model_);
    // Exporters share a weight through Identity nodes, which would hide what it is used for.
    rewrite::apply_rules(*model_, std::array{rules::remove_identity_of_constant()}, names_);
    TypeGuard guard(*model_);

    const DType to = options_->dtype;
    const bool was_converted = computes_in(types(), to);
    const bool has_doubles = computes_in(types(), DType::Float64);
    // From one half type to the other the way leads through float32, where ranges are judged.
    for (const DType half : {DType::Float16, DType::BFloat16}) {
      if (half != to && (to == DType::Float32 || computes_in(types(), half))) {
        convert(half, DType::Float32);
      }
    }
    if (to != DType::Float32) {
      report_.converted_nodes = report_.converted_constants = 0;
      convert(DType::Float32, to);
    }
    guard.check();
    finish_report();
    if (report_.converted_nodes == 0) {
      judge_idle_cast(was_converted, has_doubles);
    }
    return std::move(report_);
  }

 private:
  const TypedModel& types() {
    if (!types_) {
      types_ = std::make_unique<TypedModel>(*model_);
    }
    return *types_;
  }

  /// ONNX Runtime would do that itself, and then loses float16 values that other subgraphs read.
  void inline_constant_branches() {
    if (options_->dtype == DType::Float16 && graphs_within(*model_->graph).size() > 1) {
      inline_taken_branches(*model_, Evaluation(*model_, {.allows_zero_trip_loops = true}), names_);
    }
  }

  void forget_types() {
    types_.reset();
    sort_nodes(*model_);
  }

  PrecisionPlan plan(DType from, DType to) {
    std::unordered_set<const Node*> asked;
    for (const Node* const node : types().nodes()) {
      const Value* const output = node->output(0);
      if (from == DType::Float32 && (!filter_.selects(node->op.type, node->name()) ||
                                     (output != nullptr && !filter_.selects(output->name())))) {
        asked.insert(node);
      }
    }
    return plan_precision(types(), from, to, *options_, asked, constants_);
  }

  /// Returns whether the opset was raised.
  bool raise_opset_for(const PrecisionPlan& plan) {
    if (plan.to == DType::Float32 || (plan.nodes.empty() && plan.wanted_opset == 0)) {
      return false;
    }
    const std::optional<int64_t> current = find_opset_version(model_->opsets, "");
    // Cast takes float16 from opset 6 on, but ONNX Runtime supports none before 7.
    const int64_t first = first_target(types());
    const int64_t for_float16 = current < 6 ? 7 : 6;
    const int64_t for_casts = plan.to == DType::Float16 && current ? for_float16 : first;
    const int64_t for_nodes = plan.wanted_opset != 0 ? std::max(plan.wanted_opset, first) : 0;
    std::string obstacle;
    for (const int64_t opset : {std::max(for_nodes, for_casts), for_casts}) {
      if (opset <= current) {
        return false;
      }
      try {
        Model trial = copy_model(*model_);
        convert_opset(trial, opset);
      } catch (const Error& error) {
        obstacle = error.subject();
        continue;
      }
      convert_opset(*model_, opset);
      names_ = NameSupply(*model_);
      report_.warnings.push_back(
          fmt::format("the opset is now {}, which {} needs here", opset, name_of(plan.to)));
      forget_types();
      return true;
    }
    throw Error(ErrorCode::Unsupported,
                fmt::format("needs opset {} or later to be cast to {}, and {} cannot be raised to "
                            "it; export the model for a later opset",
                            for_casts, name_of(plan.to), obstacle));
  }

  void convert(DType from, DType to) {
    PrecisionPlan planned = plan(from, to);
    if (raise_opset_for(planned)) {
      planned = plan(from, to);
    }
    for (const auto& [node, reason] : planned.kept) {
      ++kept_[{reason, format_operator(node->op)}];
    }
    obstacle_ = obstacle_.empty() ? planned.obstacle : obstacle_;
    report_.converted_nodes += planned.converted_nodes;
    std::ranges::copy(planned.warnings, std::back_inserter(report_.warnings));
    if (!planned.nodes.empty()) {
      apply_precision(*model_, types(), planned, constants_, options_->execution, names_, report_);
      forget_types();
    }
  }

  void finish_report() {
    for (const auto& [kind, count] : kept_) {
      report_.kept.push_back({kind.second, kind.first, count});
    }
    for (const std::string& pattern : filter_.unmatched_patterns()) {
      report_.warnings.push_back(fmt::format("'{}' matches no operator, node or tensor", pattern));
    }
    if (!report_.clamped.empty()) {
      report_.warnings.push_back(fmt::format("clamped {} to the range of {}, such as '{}'",
                                             count_of(report_.clamped.size(), "constant"),
                                             name_of(options_->dtype), report_.clamped[0].name));
    }
  }

  /// Nodes that belong in float32 are as they should be. Those that Graftwork cannot handle are
  /// not.
  void judge_idle_cast(bool was_converted, bool has_doubles) {
    const bool changed_interface = report_.added_casts + report_.removed_casts != 0;
    const std::string dtype = name_of(options_->dtype);
    if (obstacle_.empty() && has_doubles) {
      obstacle_ = "it computes in float64; export it in float32";
    }
    if (!was_converted && !changed_interface && !obstacle_.empty() && options_->must_convert) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("has no node that can be cast to {}: {}", dtype, obstacle_));
    }
    report_.warnings.push_back(was_converted
                                   ? "no node was converted: the model is in " + dtype + " already"
                                   : "no node was converted");
  }

  Model* model_;
  const CastOptions* options_;
  NameSupply names_;
  NameFilter filter_;
  ConstantRanges constants_;
  std::unique_ptr<TypedModel> types_;
  std::map<std::pair<std::string, std::string>, uint64_t> kept_;  ///< By reason and operator.
  std::string obstacle_;
  CastReport report_;
};

}  // namespace
}  // namespace casting

void check_cast_options(const CastOptions& options) {
  if (options.dtype != DType::Float16 && options.dtype != DType::BFloat16 &&
      options.dtype != DType::Float32) {
    throw Error(ErrorCode::InvalidArgument, "a model can be cast to float16, bfloat16 or float32");
  }
  if (options.dtype == DType::Float32 &&
      (!options.keep_float32.empty() || !options.keep_sensitive)) {
    throw Error(
        ErrorCode::InvalidArgument,
        "the option `keep_fp32` and the option `no_default_fp32` are for a cast to half precision");
  }
}

CastReport cast_model(Model& model, const CastOptions& options) {
  check_cast_options(options);
  try {
    if (options.dtype == DType::Float16 &&
        std::ranges::count(model.metadata, kOverflowsFloat16Key, &Property::key) != 0) {
      throw Error(ErrorCode::Unsupported,
                  "is of a family whose activations overflow float16; use bfloat16");
    }
    surgery::prepare_for_surgery(model);
    return casting::Caster(model, options).run();
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
