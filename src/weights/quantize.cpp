#include "graftwork/weights/quantize.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "internal/base/limits.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "internal/quant/config.h"
#include "weights/linear_layers.h"

namespace graftwork {
namespace weights {
namespace {

constexpr int64_t kLargestSuggestedGroup = 256;

/// What would fit all the matrices, whose widths have that divisor.
std::string suggest_way_out(const quant::Scheme& scheme, int64_t divisor) {
  std::vector<std::string> ways;
  for (int64_t size = quant::kSmallestGroup; size <= kLargestSuggestedGroup;
       size += quant::kSmallestGroup) {
    if (scheme.takes_group_size() && divisor % size == 0) {
      ways.push_back(std::to_string(size));
    }
  }
  if (!ways.empty()) {
    return fmt::format("all layers fit the option `group_size` at {}", fmt::join(ways, ", "));
  }
  for (const quant::Scheme& other : quant::all_schemes()) {
    if (divisor % width_unit(other) == 0) {
      ways.emplace_back(other.name);
    }
  }
  return fmt::format("leave it out with the option `ignore`, or use {}", fmt::join(ways, ", "));
}

void require_fitting_widths(const std::vector<std::string>& modules, const TensorMap& tensors,
                            const quant::Scheme& scheme) {
  const auto width_of = [&](const std::string& module) {
    return tensors.at(weight_of(module)).shape()[1];
  };
  int64_t divisor = 0;
  for (const std::string& module : modules) {
    divisor = std::gcd(divisor, width_of(module));
  }
  for (const std::string& module : modules) {
    const std::string tensor = describe("tensor", weight_of(module));
    if (width_of(module) > limits::kRowElements) {
      throw Error(ErrorCode::LimitExceeded,
                  fmt::format("has over {} columns", limits::kRowElements), {}, tensor);
    }
    if (width_of(module) % width_unit(scheme) != 0) {
      throw Error(
          ErrorCode::Unsupported,
          fmt::format("has {} columns, which do not make whole groups of {}; {}", width_of(module),
                      width_unit(scheme), suggest_way_out(scheme, divisor)),
          {}, tensor);
    }
  }
}

/// By `fused_name_of`.
std::map<std::string, float> find_shared_magnitudes(const CheckpointJob& job,
                                                    const std::vector<std::string>& modules,
                                                    const QuantizeOptions& options) {
  std::vector<std::string> names;
  std::ranges::transform(modules, std::back_inserter(names), weight_of);
  const std::vector<float> own =
      quant::find_largest_magnitudes(job, names, options.execution, options.run_tasks);
  std::map<std::string, float> shared;
  for (size_t index = 0; index < modules.size(); ++index) {
    float& largest = shared[fused_name_of(modules[index])];
    largest = std::max(largest, own[index]);
  }
  return shared;
}

void warn_of_parted_layers(const LayerChoice& choice, std::vector<std::string>& warnings) {
  std::set<std::string> quantized;
  std::ranges::transform(choice.modules, std::inserter(quantized, quantized.end()), fused_name_of);
  for (const auto& [name, reason] : choice.left_dense) {
    if (quantized.contains(fused_name_of(module_of_weight(name).value_or(name)))) {
      warnings.push_back(fmt::format(
          "vLLM will refuse this, as it fuses '{}' with a layer that is quantized", name));
      return;
    }
  }
}

/// When it fuses them, transformers 5.27 decodes only these.
bool loads_as_experts(const quant::Scheme& scheme) {
  return scheme.is_packed()
             ? scheme.rule != kernels::ScaleRule::Asymmetric && !scheme.has_global_scale()
             : scheme.codes == kernels::CodeFormat::Float8 && !scheme.has_blocks;
}

/// The module that holds it among other experts; empty if it is no expert.
std::string experts_of(const std::string& name) {
  constexpr std::string_view kList = ".experts.";
  const size_t place = name.find(kList);
  return place != std::string::npos ? name.substr(0, place + kList.size() - 1) : "";
}

/// Returns whether any experts are quantized. Loaders fuse those of one layer, so it is all or
/// none.
bool check_experts(const LayerChoice& choice, const quant::Scheme& scheme,
                   std::vector<std::string>& warnings) {
  std::set<std::string> quantized;
  std::ranges::transform(choice.modules, std::inserter(quantized, quantized.end()), experts_of);
  quantized.erase("");
  bool has_dense_ones = false;
  for (const auto& [name, reason] : choice.left_dense) {
    if (quantized.contains(experts_of(name))) {
      throw Error(
          ErrorCode::Unsupported,
          fmt::format(
              "would stay dense beside experts that are quantized, as {}; take all of '{}' or none",
              reason, experts_of(name)),
          {}, describe("tensor", name));
    }
    has_dense_ones |= !experts_of(name).empty() && module_of_weight(name);
  }
  if ((has_dense_ones && scheme.is_packed()) || (!quantized.empty() && !loads_as_experts(scheme))) {
    warnings.push_back(
        fmt::format("transformers 5 refuses these experts with {}; load them with "
                    "graftwork.from_pretrained and dequantize=True",
                    scheme.name));
  }
  return !quantized.empty();
}

QuantizePlan plan(const DenseView& input, const QuantizeOptions& options) {
  const quant::Scheme scheme = quant::scheme_with_group(options.scheme, options.group_size);
  quant::require_unquantized(input.checkpoint);
  if (is_adapter(input.checkpoint)) {
    throw Error(ErrorCode::Unsupported,
                "holds an adapter; `graftwork merge` adds it to its base model");
  }
  LayerChoice choice = choose_linear_layers(input, options);
  const bool has_experts = check_experts(choice, scheme, choice.warnings);
  const CheckpointJob split = apply_plan(input, {choice.splits});
  const TensorMap& tensors = split.checkpoint.tensors;
  require_fitting_widths(choice.modules, tensors, scheme);
  std::map<std::string, float> magnitudes;
  if (scheme.has_global_scale()) {
    magnitudes = find_shared_magnitudes(split, choice.modules, options);
  }
  QuantizePlan result = {{choice.splits},
                         {.scheme = std::string(scheme.name),
                          .left_dense = choice.left_dense,
                          .warnings = choice.warnings}};
  for (const std::string& module : choice.modules) {
    const TensorEdit& edit = result.plan.edits.emplace_back(
        quantize_edit(module, scheme, magnitudes[fused_name_of(module)]));
    const TensorMap dense = {*tensors.find(weight_of(module))};
    result.report.quantized.push_back(
        {.name = weight_of(module),
         .dense_bytes = total_bytes(dense),
         .stored_bytes = total_bytes(edit.transform->apply(dense, edit.settings)),
         .edit_key = edit.key()});
  }
  warn_of_parted_layers(choice, result.report.warnings);
  if (const std::optional<ModelConfig>& config = input.checkpoint.config) {
    result.plan.config = with_quantization(
        *config, scheme, list_ignored(split.checkpoint, choice.modules), has_experts);
  } else if (!input.checkpoint.shards.empty()) {
    result.report.warnings.emplace_back(
        "no config.json says how it is quantized; give the folder for a loader to take it");
  }
  return result;
}

}  // namespace
}  // namespace weights

void check_quantize_options(const QuantizeOptions& options) {
  quant::scheme_with_group(options.scheme, options.group_size);
}

QuantizePlan plan_quantize(const DenseView& input, const QuantizeOptions& options) {
  check_quantize_options(options);
  try {
    return weights::plan(input, options);
  } catch (const Error& error) {
    throw error.located(input.checkpoint.path);
  }
}

void add_errors(const Readings& readings, QuantizeReport& report) {
  for (QuantizeReport::Quantized& weight : report.quantized) {
    if (const auto sums = readings.find(weight.edit_key); sums != readings.end()) {
      // Later digits depend on the order in which the threads added.
      const double ratio = sums->second.at(1) > 0 ? sums->second.at(0) / sums->second.at(1) : 0;
      weight.relative_error = std::isfinite(ratio)
                                  ? std::optional(std::round(std::sqrt(ratio) * 1e6) / 1e6)
                                  : std::nullopt;
    }
  }
  std::ranges::stable_sort(report.quantized, std::greater(),
                           &QuantizeReport::Quantized::relative_error);
}

}  // namespace graftwork
