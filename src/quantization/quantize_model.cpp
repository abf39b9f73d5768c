#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/surgery/opset.h"
#include "internal/analysis/shapes.h"
#include "internal/base/parallel.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"
#include "internal/quantization/grids.h"
#include "internal/surgery/inline.h"
#include "internal/surgery/prepare.h"
#include "internal/surgery/quantized.h"
#include "internal/surgery/rules.h"
#include "quantization/calibrating.h"
#include "quantization/rewriting.h"

namespace graftwork {
namespace quantization {
namespace {

/// Older exporters list every weight as an input too. Returns how many were.
size_t unlist_weights(Graph& graph) {
  const auto is_as_weight = [](const Use& use) {
    return use.slot != 0 && is_one_of(*use.node, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
  };
  std::vector<Value*> inputs(graph.inputs().begin(), graph.inputs().end());
  std::erase_if(inputs, [&](const Value* input) {
    return input->initializer() == nullptr || input->uses().empty() ||
           !std::ranges::all_of(input->uses(), is_as_weight);
  });
  std::ranges::for_each(inputs, [&](Value* input) { graph.unmark_input(*input); });
  return inputs.size();
}

class ModelQuantizer {
 public:
  ModelQuantizer(const Model& model, const QuantizeModelOptions& options,
                 const quant::StoredGrids& grids, bool only_keeps_codes)
      : model_(copy_model(model)),
        options_(&options),
        grids_(&grids),
        only_keeps_codes_(only_keeps_codes),
        recipe_(options) {}

  Model run() {
    prepare();
    choose_weights();
    if (raise_opset()) {
      choose_weights();
    }
    Choice choice;
    const Model original = options_->pruning ? copy_model(model_) : Model();
    Calibration state = {&model_,      options_->pruning ? &original : &model_,
                         facts_.get(), &recipe_,
                         options_,     &report_};
    if (recipe_.has_samples) {
      choice = calibrate(state);
    } else {
      std::ranges::transform(weights_, std::back_inserter(choice.quantized),
                             [](const Weight& weight) { return &weight; });
    }
    Rewritten result =
        rewrite_layers(model_, *facts_, recipe_, state.ranges, choice.quantized, choice.spared);
    for (const Weight* const weight : choice.quantized) {
      const auto& [bytes, weight_error] = result.costs.at(weight);
      report_.quantized.push_back(
          {weight->name, weight->uses.front().node->op.type, weight->precision.name,
           weight->seen.byte_size(), bytes,
           weight->error ? [error = weight->error] { return error; } : weight_error});
    }
    if (recipe_.scheme == Scheme::Fp8 && !recipe_.is_for_tensorrt()) {
      report_.warnings.emplace_back(
          "ONNX Runtime has no float8 kernels, so only the weights are quantized: the file is "
          "smaller, and no faster");
    }
    return std::move(result.model);
  }

  QuantizeModelReport report() && { return std::move(report_); }

 private:
  void prepare() {
    if (count_stripped(model_) != 0) {
      throw Error(ErrorCode::Unsupported,
                  "is stripped, so it has no weights to quantize; quantize the original, or "
                  "reconstruct it");
    }
    surgery::prepare_for_surgery(model_);
    NameSupply names(model_);
    import_opsets_of_functions(model_);
    inline_calls(model_, names, names_a_plugin);
    separate_initializers_from_inputs(model_);
    if (const size_t count = unlist_weights(*model_.graph); count != 0) {
      notes_.push_back(
          fmt::format("{} weights were inputs too, and are now only constants", count));
    }
    if (recipe_.is_static()) {
      // A norm between a convolution and its quantized result would keep both in float.
      rewrite::apply_rules(model_,
                           std::array{rules::remove_identity_of_constant(), rules::fuse_affine()},
                           names, *infer_shapes(model_));
    }
  }

  void choose_weights() {
    facts_ = infer_shapes(model_);
    report_ = {.scheme = recipe_.name, .warnings = notes_};
    weights_ = find_weights(model_, *facts_, *options_, report_);
    const std::set<const Value*> sensitive = recipe_.has_four_bits() && !recipe_.has_samples
                                                 ? find_sensitive_heads(weights_, *facts_)
                                                 : std::set<const Value*>();
    std::erase_if(weights_, [&](Weight& weight) {
      const auto stored = grids_->find(weight.name);
      if (stored != grids_->end() && (only_keeps_codes_ || has_bits_of(stored->second)) &&
          recipe_.keep_codes(stored->second, weight)) {
        ++report_.kept_codes;
        return false;
      }
      if (only_keeps_codes_) {
        return true;
      }
      const std::optional<Precision> precision =
          (sensitive.contains(weight.origin) ? recipe_.widened() : recipe_)
              .precision_for(weight, *facts_);
      if (precision) {
        weight.precision = *precision;
      } else {
        report_.left_dense.push_back({weight.name, recipe_.is_for_tensorrt()
                                                       ? "TensorRT looks up only float tables"
                                                       : "its width is no multiple of 16"});
      }
      return !precision;
    });
    require_weights();
  }

  bool has_bits_of(const quant::StoredGrid& stored) const {
    return std::cmp_equal(stored.bits, recipe_.has_four_bits() ? 4 : 8) &&
           stored.is_float8 == (recipe_.scheme == Scheme::Fp8);
  }

  void require_weights() const {
    if (!weights_.empty() || only_keeps_codes_) {
      return;
    }
    if (const Node* const node = find_quantized_node(model_)) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("is quantized already, as {} shows; run `graftwork dequantize` first",
                              describe(*node)));
    }
    const auto& left = report_.left_dense;
    throw Error(ErrorCode::Unsupported,
                left.empty()
                    ? "has no Conv, ConvTranspose, Gemm or MatMul with a weight to quantize"
                    : fmt::format("has no weight to quantize; '{}' stays because {}",
                                  left.front().name, left.front().reason));
  }

  bool raise_opset() {
    int64_t needed = 0;
    for (const Weight& weight : weights_) {
      needed = std::max(needed, recipe_.opset_for(weight));
    }
    if (needed <= find_opset_version(model_.opsets, "")) {
      return false;
    }
    std::ranges::move(convert_opset(model_, needed).warnings, std::back_inserter(notes_));
    notes_.push_back(fmt::format("the opset is now {}, which {} needs here", needed, recipe_.name));
    sort_nodes(model_);
    return true;
  }

  Choice calibrate(Calibration& state) {
    const CalibrationOptions& options = options_->calibration;
    state.batches = calibration::make_batches(model_, options, true, report_.warnings);
    load_runtime(options.runtime);
    observe_inputs(state, weights_);
    require_weights();
    const calibration::BlasThreads threads(thread_count(options.execution));
    if (recipe_.rounding != Rounding::Nearest) {
      report_.methods.emplace_back(recipe_.rounding == Rounding::Gptq ? "gptq" : "awq");
      solve_weights(state, weights_);
    }
    {
      const calibration::BlasThreads one_each(1);
      parallel_for(weights_.size(), options.execution,
                   [&](uint64_t index) { settle_weight(state, weights_[index]); });
    }
    Choice choice = judge(state, weights_, wider_);
    if (choice.quantized.empty()) {
      throw Error(ErrorCode::CheckFailed,
                  "no layer can be quantized within the option `max_error`; raise it, or use a "
                  "scheme with more bits");
    }
    for (const Weight* const weight : choice.spared) {
      report_.left_dense.push_back(
          {weight->name, "quantizing it would pass the option `max_error`"});
    }
    return choice;
  }

  Model model_;
  const QuantizeModelOptions* options_;
  const quant::StoredGrids* grids_;
  bool only_keeps_codes_;
  Recipe recipe_;
  std::unique_ptr<Inference> facts_;
  std::vector<Weight> weights_;
  std::vector<Weight> wider_;
  std::vector<std::string> notes_;
  QuantizeModelReport report_;
};

}  // namespace

QuantizeModelReport quantize_on_grids(Model& model, const QuantizeModelOptions& options,
                                      const quant::StoredGrids& grids) {
  const bool only_keeps_codes = options.scheme.empty() && !grids.empty();
  QuantizeModelOptions complete = options;
  complete.scheme = only_keeps_codes ? "w8a16" : options.scheme;
  ModelQuantizer quantizer(model, complete, grids, only_keeps_codes);
  try {
    model = quantizer.run();
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
  return std::move(quantizer).report();
}

}  // namespace quantization

void check_quantize_options(const QuantizeModelOptions& options) {
  const quantization::Recipe checked(options);
}

bool rounds_by_gptq(const QuantizeModelOptions& options) {
  return quantization::Recipe(options).rounding == Rounding::Gptq;
}

QuantizeModelReport quantize_model(Model& model, const QuantizeModelOptions& options) {
  return quantization::quantize_on_grids(model, options, {});
}

}  // namespace graftwork
