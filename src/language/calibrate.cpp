#include "graftwork/language/calibrate.h"

#include <algorithm>

#include "graftwork/tensor/measure.h"
#include "internal/calibration/matrix.h"
#include "internal/formats/safetensors/names.h"
#include "internal/quant/config.h"
#include "internal/quant/scheme.h"
#include "internal/quant/solved_parts.h"
#include "internal/quantization/grids.h"
#include "internal/tensor/cast.h"
#include "language/decoder_graph.h"

namespace graftwork {
namespace language {
namespace {

using quantization::SolvedWeight;

/// A checkpoint as a float32 model, whose initializers have its tensors' names and types.
struct Runnable {
  Runnable(const DenseView& input, bool has_head, const CalibrationOptions& options) {
    spec = read_spec(input.checkpoint);
    DecoderWeights weights(input, spec, {}, options.execution);
    if (weights.quantized != 0) {
      throw Error(ErrorCode::Unsupported, "is quantized; run `graftwork dequantize` first");
    }
    splits = weights.expert_splits;
    model =
        build_decoder(spec, weights,
                      {.form = Form::Uncached, .keeps_stored_types = true, .has_head = has_head})
            .model;
    for (const Sample& set : options.samples) {
      const Tensor* const tokens = find_tensor(set, "input_ids");
      if (tokens != nullptr &&
          summarize_tensor(*tokens).max >= static_cast<double>(spec.vocabulary)) {
        throw Error(ErrorCode::InvalidInput,
                    "gets a token from the samples that is past its vocabulary");
      }
    }
  }

  DecoderSpec spec;
  std::vector<TensorEdit> splits;
  Model model;
};

TensorEdit replacement(const std::string& name, TensorMap results) {
  return {.inputs = {name}, .results = std::move(results)};
}

CalibratedPrunePlan prune(const DenseView& given, const PruneOptions& selection, PruneMethod method,
                          const CalibrationOptions& options) {
  Runnable runnable(given, false, options);
  const DenseView input = dense_view_of(apply_plan(given, {runnable.splits}));
  const PruneReport by_magnitude = plan_prune(input, selection).report;
  PruneOptions chosen;
  for (const PruneReport::Pruned& weight : by_magnitude.pruned) {
    chosen.include.push_back(weight.tensor.name);
  }
  if (chosen.include.empty()) {
    return {{}, {by_magnitude}};
  }
  if (std::ranges::count(chosen.include, kHeadKey) != 0) {
    runnable = Runnable(given, true, options);
  }
  CalibratedPrunePlan result = {{runnable.splits},
                                prune_calibrated(runnable.model, chosen, method, options)};
  PruneReport& report = result.report.weights;
  for (const PruneReport::Pruned& weight : report.pruned) {
    const std::string& name = weight.tensor.name;
    const Tensor& solved = runnable.model.graph->find_value(name)->initializer()->tensor;
    result.plan.edits.push_back(replacement(
        name, {{name, cast_tensor(solved, input.checkpoint.tensors.at(name).dtype())}}));
  }
  std::erase_if(report.skipped, [&](const PruneReport::Skipped& weight) {
    return std::ranges::count(chosen.include, weight.tensor.name) == 0;
  });
  std::ranges::copy(by_magnitude.skipped, std::back_inserter(report.skipped));
  std::ranges::copy(by_magnitude.warnings, std::back_inserter(report.warnings));
  return result;
}

/// Layers whose input can be divided by changing one module before them, as AWQ needs.
struct Feeder {
  std::string module;
  bool is_norm = false;
  std::vector<std::string> readers;  ///< All their weights.
};

std::vector<Feeder> find_feeders(const DecoderSpec& spec) {
  const ModuleNames& names = spec.names;
  using Names = std::vector<std::string>;
  const Names qkv =
      names.joined_qkv.empty() ? Names{"q_proj", "k_proj", "v_proj"} : Names{names.joined_qkv};
  const Names gate_up =
      names.joined_gate_up.empty() ? Names{names.gate, names.up} : Names{names.joined_gate_up};
  std::vector<Feeder> feeders;
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    const std::string layer = key_of({names.root, names.layers, std::to_string(index)});
    const auto add = [&](const std::string& group, const std::string& from, bool is_norm,
                         const std::vector<std::string>& readers) {
      if (!from.empty()) {
        Feeder& feeder = feeders.emplace_back(key_of({layer, is_norm ? "" : group, from}), is_norm);
        for (const std::string& reader : readers) {
          feeder.readers.push_back(key_of({layer, group, reader, "weight"}));
        }
      }
    };
    add(names.attention, names.norm_before_attention, true, qkv);
    if (spec.heads == spec.key_heads) {
      add(names.attention, qkv.back(), false, {names.attention_output});
    }
    if (!spec.layers[index].has_experts) {
      add("mlp", names.norm_before_mlp, true, gate_up);
      add("mlp", gate_up.back(), false, {names.down});
    }
  }
  return feeders;
}

/// Divides the last rows of a vector or a matrix.
Tensor with_rows_divided(const Tensor& tensor, const std::vector<float>& factors) {
  std::vector<double> inverses(tensor.shape()[0] - factors.size(), 1);
  std::ranges::transform(factors, std::back_inserter(inverses),
                         [](float factor) { return 1.0 / factor; });
  return scale_tensor(tensor, std::move(inverses), tensor.element_count() / tensor.shape()[0]);
}

void divide_outputs(const Feeder& feeder, const std::vector<float>& factors,
                    const DecoderSpec& spec, const TensorMap& tensors,
                    std::map<std::string, SolvedWeight>& solved, CheckpointPlan& plan) {
  const std::string weight = weight_of(feeder.module);
  if (const auto own = solved.find(weight); own != solved.end()) {
    own->second.matrix =
        with_rows_divided(cast_tensor(own->second.matrix, DType::Float32), factors);
    own->second.steps = with_rows_divided(own->second.steps, factors);
  } else if (feeder.is_norm && spec.adds_one_to_gains) {
    calibration::Floats gains = calibration::floats_of(tensors.at(weight));
    std::ranges::transform(gains, factors, gains.begin(),
                           [](float gain, float factor) { return (1 + gain) / factor - 1; });
    const Tensor divided = calibration::tensor_of(std::move(gains), tensors.at(weight).shape());
    plan.edits.push_back(
        replacement(weight, {{weight, cast_tensor(divided, tensors.at(weight).dtype())}}));
  } else {
    plan.edits.push_back(
        replacement(weight, {{weight, with_rows_divided(tensors.at(weight), factors)}}));
  }
  if (const std::string bias = feeder.module + ".bias"; tensors.contains(bias)) {
    plan.edits.push_back(replacement(bias, {{bias, with_rows_divided(tensors.at(bias), factors)}}));
  }
}

QuantizePlan quantize(const DenseView& input, const QuantizeOptions& options, Rounding rounding,
                      const CalibrationOptions& calibration) {
  QuantizePlan result = plan_quantize(input, options);
  const quant::Scheme scheme = quant::scheme_with_group(options.scheme, options.group_size);
  std::vector<QuantizeReport::Quantized>& listed = result.report.quantized;
  Runnable runnable(input,
                    std::ranges::count(listed, kHeadKey, &QuantizeReport::Quantized::name) != 0,
                    calibration);
  const TensorMap tensors = apply_plan(input, {runnable.splits}).checkpoint.tensors;
  std::map<std::string, quantization::GridRequest> requests;
  for (const QuantizeReport::Quantized& weight : listed) {
    requests[weight.name] = {quant::grid_for(scheme, tensors.at(weight.name).dtype())};
  }
  std::vector<Feeder> feeders = find_feeders(runnable.spec);
  std::erase_if(feeders, [&](const Feeder& feeder) {
    return !std::ranges::all_of(feeder.readers,
                                [&](const std::string& name) { return requests.contains(name); });
  });
  for (const Feeder& feeder : feeders) {
    std::ranges::for_each(feeder.readers, [&](const std::string& name) {
      requests.at(name).may_have_factors = true;
    });
  }
  std::map<std::string, SolvedWeight> solved = quantization::solve_on_grids(
      runnable.model, requests, rounding, calibration, result.report.warnings);
  for (const Feeder& feeder : feeders) {
    if (const std::vector<float> factors = solved.at(feeder.readers.front()).factors;
        !factors.empty()) {
      divide_outputs(feeder, factors, runnable.spec, tensors, solved, result.plan);
    }
  }
  const auto recent = std::make_shared<quant::RecentParts>();
  for (TensorEdit& edit : result.plan.edits) {
    if (const auto own = solved.find(edit.inputs.front()); own != solved.end()) {
      const auto& [name, weight] = *own;
      edit =
          replacement(name, quant::solved_parts(name, scheme, requests.at(name).grid, weight.matrix,
                                                weight.steps, weight.zeros, recent));
    }
  }
  for (QuantizeReport::Quantized& weight : listed) {
    weight.relative_error =
        solved.contains(weight.name) ? solved.at(weight.name).error : std::nullopt;
  }
  return result;
}

}  // namespace
}  // namespace language

int64_t context_length_of(const Checkpoint& checkpoint) {
  return language::read_spec(checkpoint).context;
}

CalibratedPrunePlan plan_calibrated_prune(const DenseView& input, const PruneOptions& selection,
                                          PruneMethod method, const CalibrationOptions& options) {
  try {
    return language::prune(input, selection, method, options);
  } catch (const Error& error) {
    throw error.located(input.checkpoint.path);
  }
}

void check_calibrated_scheme(const std::string& scheme, Rounding rounding) {
  const quant::Scheme known = quant::find_scheme(scheme);
  if (known.has_blocks || known.codes == kernels::CodeFormat::Float4 ||
      rounding == Rounding::Nearest || (rounding == Rounding::Awq && !known.takes_group_size())) {
    throw Error(ErrorCode::InvalidArgument,
                "with samples, a checkpoint takes gptq or awq for w4a16, w4a16-asym and w8a16, and "
                "gptq for w8a8 and fp8-dynamic");
  }
}

QuantizePlan plan_calibrated_quantize(const DenseView& input, const QuantizeOptions& options,
                                      Rounding rounding, const CalibrationOptions& calibration) {
  check_calibrated_scheme(options.scheme, rounding);
  try {
    return language::quantize(input, options, rounding, calibration);
  } catch (const Error& error) {
    throw error.located(input.checkpoint.path);
  }
}

}  // namespace graftwork
