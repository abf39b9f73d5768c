#include "graftwork/surgery/cast.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "graftwork/graph/verify.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/inline.h"
#include "surgery/evaluation.h"
#include "surgery/interface.h"
#include "surgery/materialize.h"
#include "surgery/raise_opset.h"
#include "surgery/retype.h"
#include "surgery/simplify.h"

namespace graftwork {
namespace {

using namespace surgery;

/// The first opset in which Cast takes the type.
void require_opset(const Model& model, DType dtype) {
  const int64_t needed = dtype == DType::Float16 ? 6 : 13;
  if (find_opset_version(model.opsets, "").value_or(0) < needed) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("needs opset {} or later to be cast to {}", needed, name_of(dtype)));
  }
}

void report_plan(const PrecisionPlan& plan, CastReport& report) {
  std::map<std::pair<std::string, std::string>, uint64_t> counts;
  for (const auto& [node, reason] : plan.kept) {
    ++counts[{reason, format_operator(node->op)}];
  }
  for (const auto& [kind, count] : counts) {
    report.kept.push_back({kind.second, kind.first, count});
  }
  report.converted_nodes = plan.nodes.size();
  for (const std::string& pattern : plan.unmatched_patterns) {
    report.warnings.push_back(fmt::format("'{}' matches no operator, node or tensor", pattern));
  }
  if (plan.nodes.empty()) {
    report.warnings.emplace_back("no node was converted");
  }
}

CastReport cast_prepared(Model& model, const CastOptions& options) {
  NameSupply names(model);
  // A function has no types of its own, so each call needs its own casts.
  CastReport report = {.inlined_calls = inline_calls(model, names, names_a_plugin)};
  hoist_constants(model);
  // Exporters share a weight through Identity nodes, which would hide what it is used for.
  remove_identities(model, names, /*only_of_constants=*/true);
  TypeGuard guard(model);
  auto types = std::make_unique<Evaluation>(model);
  PrecisionPlan plan = plan_precision(model, *types, options);
  if (plan.is_held_by_opset && options.dtype == DType::BFloat16 &&
      raise_opset_for_bfloat16(model, *types, names)) {
    report.warnings.push_back(fmt::format(
        "the opset is now {}, the first to define these operators for bfloat16", kBFloat16Opset));
    types = std::make_unique<Evaluation>(model);
    plan = plan_precision(model, *types, options);
  }
  require_opset(model, options.dtype);
  report_plan(plan, report);
  apply_precision(model, *types, plan, options, names, report);
  guard.check();
  if (!report.clamped.empty()) {
    report.warnings.push_back(fmt::format("clamped {} to the range of {}, such as '{}'",
                                          count_of(report.clamped.size(), "constant"),
                                          name_of(options.dtype), report.clamped.front().name));
  }
  return report;
}

}  // namespace

CastReport cast_model(Model& model, const CastOptions& options) {
  if (options.dtype != DType::Float16 && options.dtype != DType::BFloat16) {
    throw Error(ErrorCode::InvalidArgument, "a model can be cast to float16 or bfloat16");
  }
  try {
    prepare_for_surgery(model);
    return cast_prepared(model, options);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
