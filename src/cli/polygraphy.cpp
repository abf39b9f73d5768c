#include "cli/polygraphy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graftwork/base/error.h"
#include "internal/commands/flags.h"

namespace graftwork::cli {
namespace {

using Words = std::vector<std::string>;

struct Refusal {
  const char* names;
  const char* instead;
};

constexpr auto kRefusedTools = std::to_array<Refusal>({
    {"'template trt-network' 'template trt-config'",
     "build the graph with `graftwork.Network`, and give its flags to `graftwork engine build`"},
    {"'template onnx-gs'", "edit `graftwork.load(path).graph` in Python"},
    {"'template shard-hints' 'multi-device shard'",
     "nothing here shards a graph, so use Polygraphy, or cut it with `graftwork extract`"},
    {"'debug build' 'debug repeat' 'inspect tactics' 'inspect diff-tactics'",
     "repeat a build with `graftwork engine build --timing-cache`, or use `graftwork reduce`"},
    {"'debug precision'",
     "find the nodes at fault with `graftwork compare --layerwise`, and give them to `graftwork "
     "cast --keep-fp32`"},
    {"'check accuracy'", "use `graftwork run --load-outputs` with the other tolerances"},
    {"'data concat'", "give all the files to --load-inputs or --load-outputs"},
    {"'plugin autotune'",
     "use `graftwork plugin replace`, and time the result with `graftwork run --trt`"},
});

constexpr auto kRefusedPolygraphyFlags = std::to_array<Refusal>({
    {"--verbosity --log-format --log-file", "use --verbose, --quiet or --json, and redirect that"},
    {"--model-type", "give a model or an engine; `graftwork.Network` builds a model in Python"},
    {"--convert-to", "end the output's name in .onnx or .engine"},
    {"--display-as", "use `graftwork check --target tensorrt` for TensorRT's view"},
    {"--visual --visual-port --save-visual", "use `graftwork draw MODEL -o model.html`"},
    {"--combine-tensor-info", "use `graftwork inspect --show layers`"},
    {"--with-partitioning", "use `graftwork partition --save-segments`"},
    {"--fp-to-fp16", "use `graftwork cast --to fp16` first"},
    {"--no-save-all-tensors-to-one-file", "use --save-external-data, which writes one data file"},
    {"--save-onnx --opset --save-external-data --external-data-path "
     "--external-data-size-threshold",
     "write the model with `graftwork convert` first"},
    {"--shape-inference --do-shape-inference --no-shape-inference --no-onnxruntime-shape-inference "
     "--no-per-pass-shape-inference --force-fallback-shape-inference",
     "leave it out, as shapes are inferred wherever they are needed"},
    {"--num-passes --num-const-fold-passes --partitioning",
     "leave it out, as one pass folds all that can be folded"},
    {"--list-unbounded-dds --set-unbounded-dds-upper-bound",
     "use `graftwork check --target tensorrt`, and bound a size with `graftwork insert --op Min`"},
    {"--onnx-outputs --onnx-exclude-outputs --trt-outputs --trt-exclude-outputs --tf-outputs "
     "--outputs-by-type --onnx-outputs-by-type --trt-outputs-by-type --mark-debug "
     "--mark-unfused-tensors-as-debug-tensors",
     "name the tensors with --outputs, in `graftwork run` or `graftwork sanitize`"},
    {"--input-shapes --model-input-shapes --model-inputs --inputs --seed --val-range --iterations "
     "--iters --load-inputs --load-input-data --data-loader-script --providers "
     "--execution-providers",
     "leave it out, as this command does not run the model; `graftwork run` does"},
    {"--int-min --int-max --float-min --float-max", "use --val-range"},
    {"--data-loader-backend-module", "leave it out; a --data-loader-script may yield any arrays"},
    {"--save-input-blob", "use --save-inputs with an .npz"},
    {"--use-subprocess --sequential-runners", "leave it out, as that is always so"},
    {"--graph-optimization-level",
     "use `graftwork run` for all optimizations, and `graftwork compare` for none"},
    {"--fail-fast", "use `graftwork compare --layerwise`, which names the first nodes at fault"},
    {"--compare --compare-func --check-average --no-shape-check --index-tolerance --l2-threshold "
     "--l2-tolerance --cosine-similarity-threshold --psnr-threshold --psnr-tolerance "
     "--snr-threshold --snr-tolerance --lpips-threshold --lpips-tolerance",
     "use --check-error-stat with --atol and --rtol"},
    {"--compare-func-script --postprocess --postprocess-func --postprocess-func-script --gen "
     "--gen-script --save-heatmaps --show-heatmaps --save-error-metrics-plot "
     "--show-error-metrics-plot",
     "work on `graftwork.run(model).arrays` in Python"},
    {"--save-accuracy-results --output -o", "use --json, and redirect that"},
    {"--load-debug-replay --save-debug-replay",
     "use --no-remove-intermediate, and go on from the part that it leaves"},
    {"--trt --tf --pluginref --save-timeline", "use `graftwork run` with --trt, --tf or --onnxrt"},
    {"--tftrt --use-tftrt --dynamic-op --minimum-segment-size",
     "use `graftwork partition` and `graftwork engine build`"},
    {"--ckpt --freeze-graph --save-pb --save-tensorboard", "use `graftwork freeze` first"},
    {"--bf16 --precision-constraints --layer-precisions --tensor-dtypes --tensor-datatypes "
     "--all-tensor-dtypes --all-tensor-datatypes",
     "set the graph's own precision with `graftwork cast` and its --keep-fp32"},
    {"--calibration-cache --calib-base-cls --calibration-base-class --quantile --regression-cutoff "
     "--quantization-flags",
     "give --int8 a model with QuantizeLinear and DequantizeLinear nodes"},
    {"--save-tactics --save-tactic-replay --load-tactics --load-tactic-replay --tactic-sources "
     "--error-on-timing-cache-miss --disable-compilation-cache",
     "use --timing-cache"},
    {"--plugins --strongly-typed --save-timing-cache",
     "use `graftwork check --target tensorrt` or `graftwork engine build`"},
    {"--trt-config-script --trt-config-postprocess-script --trt-cpps --trt-npps "
     "--trt-network-postprocess-script --version-compatible --exclude-lean-runtime --load-runtime "
     "--hardware-compatibility-level --builder-optimization-level --use-dla --use-gpu "
     "--allow-gpu-fallback --onnx-flags --plugin-instancenorm --trt-safety-restricted "
     "--preview-features --max-aux-streams --profiling-verbosity --weight-streaming "
     "--weight-streaming-budget --runtime-platform --direct-io --tiling-optimization-level "
     "--enable-uint8-asymmetric-quantization-dla --decomposable-attentions --tensor-formats "
     "--all-tensor-formats --dla-workspace-allocation-strategy --optimization-profile "
     "--allocation-strategy --engine-capability",
     "build that engine with Polygraphy or trtexec, and give it to `graftwork run` or `compare`"},
});

// Their values go without saying, as a file's format is told from its content.
constexpr auto kImpliedValues = std::to_array<std::pair<std::string_view, const char*>>({
    {"--model-type", "onnx engine frozen ckpt keras"},
    {"--display-as", "onnx"},
    {"--convert-to", "onnx"},
});

bool is_listed(const char* list, const std::string& word) {
  return std::ranges::count(commands::split_words(list), word) != 0;
}

std::string flag_in(const std::string& word) { return word.substr(0, word.find('=')); }

void drop_implied_values(Words& words) {
  for (const auto& [flag, values] : kImpliedValues) {
    const auto word = std::ranges::find(words, flag, flag_in);
    if (word == words.end()) {
      continue;
    }
    if (*word != flag && is_listed(values, word->substr(flag.size() + 1))) {
      words.erase(word);
    } else if (*word == flag && word + 1 != words.end() && is_listed(values, word[1])) {
      words.erase(word, word + 2);
    }
  }
}

/// Polygraphy marks outputs for each runner, and we for all at once.
void join_outputs(Words& words, const std::string& of_tensorrt, const std::string& of_onnx) {
  const auto values_of = [&](Words::iterator flag) {
    return Words(flag + 1, std::ranges::find_if(flag + 1, words.end(), [](const std::string& word) {
                   return word.starts_with('-');
                 }));
  };
  const auto first = std::ranges::find(words, of_tensorrt);
  const auto second = std::ranges::find(words, of_onnx);
  if (first == words.end()) {
    return;
  }
  if (second == words.end()) {
    *first = of_onnx;
  } else if (const Words names = values_of(first); names == values_of(second)) {
    words.erase(first, first + 1 + std::ssize(names));
  }
}

void translate_outputs(Words& words) {
  join_outputs(words, "--trt-outputs", "--onnx-outputs");
  join_outputs(words, "--trt-exclude-outputs", "--onnx-exclude-outputs");
  const auto flag = std::ranges::find(words, "--onnx-outputs");
  if (flag != words.end() && flag + 1 != words.end() && flag[1] == "*") {
    flag[1] = "all";
    words.emplace(flag + 1, "mark");
  }
}

}  // namespace

void refuse_polygraphy_tool(const Words& words) {
  const std::string tool = words.size() > 1 ? words[0] + " " + words[1] : "";
  for (const auto& [names, instead] : kRefusedTools) {
    if (std::error_code ignored;
        is_listed(names, tool) && !std::filesystem::exists(words[1], ignored)) {
      throw Error(
          ErrorCode::InvalidArgument,
          fmt::format("'{}' is a Polygraphy tool that Graftwork does not have; {}", tool, instead));
    }
  }
}

void translate_polygraphy_flags(Words& words,
                                const std::function<bool(const std::string&)>& has_flag) {
  drop_implied_values(words);
  if (has_flag("--onnx-outputs")) {
    translate_outputs(words);
  }
  if (has_flag("--twice") && std::ranges::count(words, "--onnxrt") == 2) {
    *std::ranges::find(words, "--onnxrt") = "--twice";
  }
  for (const std::string& word : words) {
    const std::string flag = flag_in(word);
    if (!flag.starts_with('-') || has_flag(flag)) {
      continue;
    }
    for (const auto& [names, instead] : kRefusedPolygraphyFlags) {
      if (is_listed(names, flag)) {
        throw Error(ErrorCode::InvalidArgument,
                    fmt::format("{} is a Polygraphy flag that this command does not have; {}", flag,
                                instead));
      }
    }
  }
}

}  // namespace graftwork::cli
