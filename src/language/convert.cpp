#include "graftwork/language/convert.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "internal/base/output_file.h"
#include "internal/base/text.h"
#include "internal/quant/config.h"
#include "internal/quant/scheme.h"
#include "internal/quantization/grids.h"
#include "language/decoder_graph.h"
#include "language/generation_settings.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace language {
namespace {

constexpr int64_t kUsualMaxLength = 4096;
constexpr int64_t kUsualPromptLength = 256;
constexpr int64_t kUsualExpertGroup = 32;
constexpr std::array<std::string_view, 6> kPlugins = {
    "RMSNorm", "LayerNorm", "SiLU", "GeluErf", "GeluTanh", "ScaledDotProductAttention"};

Error wrong_usage(const std::string& cause) { return {ErrorCode::InvalidArgument, cause}; }

QuantizeModelOptions quantizing_options(const DecoderOptions& options) {
  return {.scheme = options.scheme,
          .target = options.target,
          .group_size = options.group_size,
          .ignore = options.ignore};
}

void check_options(const DecoderOptions& options) {
  if (options.target != Target::TensorRt &&
      (!options.plugins.empty() || options.max_batch || options.max_length)) {
    throw wrong_usage(
        "the option `enable_plugins`, the option `max_sequences` and the option `max_length` need "
        "the option `target=tensorrt`");
  }
  for (const std::string& name : options.plugins) {
    if (std::ranges::count(kPlugins, name) == 0) {
      throw wrong_usage(
          fmt::format("'{}' is none of the plugins {}", name, fmt::join(kPlugins, ", ")));
    }
  }
  if (options.max_batch.value_or(1) < 1 || options.max_length.value_or(2) < 2) {
    throw wrong_usage("a profile needs at least one sequence of two tokens");
  }
  if (quant::plain_scheme_name(options.scheme) == "w8a8") {
    throw wrong_usage(
        "w8a8 has one scale for a whole input, which a decoder's outliers spoil; w8a16 rounds the "
        "inputs in groups");
  }
  if (!options.scheme.empty()) {
    check_quantize_options(quantizing_options(options));
  } else if (options.group_size || !options.ignore.empty()) {
    throw wrong_usage("the option `group_size` and the option `ignore` need the option `quantize`");
  }
}

DType choose_dtype(const DecoderSpec& spec, const Checkpoint& checkpoint,
                   const DecoderOptions& options) {
  const DType stored = quant::declared_dtype(checkpoint.config).value_or(DType::Float32);
  const DType usual = stored == DType::Float16 && spec.overflows_float16 ? DType::BFloat16 : stored;
  const DType dtype =
      options.dtype.value_or(options.target == Target::TensorRt ? usual : DType::Float32);
  if (dtype == DType::Float16 && spec.overflows_float16) {
    throw wrong_usage(fmt::format("the activations of {} overflow float16; use bfloat16 or float32",
                                  spec.family));
  }
  return dtype;
}

/// One for prompts, and one for decoding.
std::vector<ProfileSpec> profiles_for(const DecoderSpec& spec, const DecoderOptions& options) {
  const int64_t batch = options.max_batch.value_or(1);
  const int64_t most =
      options.max_length.value_or(std::clamp<int64_t>(spec.context, 2, kUsualMaxLength));
  const int64_t usual = std::min(most, kUsualPromptLength);
  const auto profile = [&](MinOptMax<int64_t> fresh, MinOptMax<int64_t> past) {
    return ProfileSpec{{{"batch_size", {1, batch, batch}},
                        {"sequence_length", fresh},
                        {"past_sequence_length", past},
                        {"total_sequence_length",
                         {fresh.min + past.min, fresh.opt + past.opt, fresh.max + past.max}}}};
  };
  return {profile({1, usual, most}, {0, 0, 0}), profile({1, 1, 1}, {1, usual - 1, most - 1})};
}

GraphOptions graph_options(const DecoderSpec& spec, const DecoderOptions& options, DType dtype) {
  const bool is_for_tensorrt = options.target == Target::TensorRt;
  // ONNX Runtime's fused operators lack bfloat16 on a CPU, so nothing here could check them.
  GraphOptions graph = {
      .form = is_for_tensorrt || dtype == DType::BFloat16 ? Form::Standard : Form::Fused,
      .dtype = dtype,
      .keeps_stored_types = !is_for_tensorrt && dtype == DType::Float32 &&
                            (!options.dtype || !options.scheme.empty()),
      .will_be_quantized = !options.scheme.empty(),
      .plugins = options.plugins,
      .profiles = is_for_tensorrt ? profiles_for(spec, options) : std::vector<ProfileSpec>()};
  const std::string scheme = quant::plain_scheme_name(options.scheme);
  if (scheme.starts_with("w4a16") || scheme == "w8a16") {
    graph.expert_grid = quant::block_grid(scheme == "w8a16" ? 8 : 4,
                                          options.group_size.value_or(kUsualExpertGroup), dtype);
  }
  return graph;
}

void quantize(const DecoderSpec& spec, const DecoderWeights& weights, const DecoderOptions& options,
              ConvertedDecoder& result) {
  QuantizeModelOptions quantizing = quantizing_options(options);
  quantizing.ignore.assign(weights.spared.begin(), weights.spared.end());
  if (std::ranges::any_of(spec.layers, &LayerSpec::has_experts)) {
    quantizing.ignore.emplace_back("*.mlp.gate.weight");  // The routers.
  }
  if (spec.is_tied && options.target == Target::TensorRt) {  // It looks up only float tables.
    quantizing.ignore.push_back(key_of({spec.names.root, spec.names.tokens, "weight"}));
  }
  if (!options.scheme.empty() || !weights.grids.empty()) {
    result.quantization = quantization::quantize_on_grids(result.model, quantizing, weights.grids);
    std::ranges::copy(result.quantization->warnings, std::back_inserter(result.warnings));
  }
  const uint64_t kept = result.quantization ? result.quantization->kept_codes : 0;
  if (kept < weights.quantized) {
    result.warnings.push_back(fmt::format(
        "{} of the checkpoint's quantized weights could not keep their codes here, and {}",
        weights.quantized - kept, options.scheme.empty() ? "became floats" : "were rounded again"));
  }
}

ConvertedDecoder convert(const DenseView& input, const DecoderOptions& options) {
  const Checkpoint& checkpoint = input.checkpoint;
  DecoderSpec spec = read_spec(checkpoint);
  const DType dtype = choose_dtype(spec, checkpoint, options);
  DecoderWeights weights(input, spec, dtype, options.execution);
  if (!options.keeps_codes) {
    weights.grids.clear();
    weights.quantized = 0;
  }
  for (const std::string& pattern : weights.spare(options.ignore, spec)) {
    spec.warnings.push_back(fmt::format("'{}' matches no matrix of the checkpoint", pattern));
  }
  DecoderGraph graph = build_decoder(spec, weights, graph_options(spec, options, dtype));
  ConvertedDecoder result = {.model = std::move(graph.model),
                             .family = spec.family,
                             .layers = std::ssize(spec.layers),
                             .context_length = spec.context,
                             .dtype = dtype,
                             .quantized_expert_layers = graph.quantized_expert_layers,
                             .side_files = read_tokenizer_files(checkpoint.path),
                             .warnings = spec.warnings};
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    result.model.origin.other_inputs.push_back(shard.file);
  }
  quantize(spec, weights, options, result);
  const PythonJson settings = read_generation_settings(checkpoint);
  store_limits(spec, settings, result.model);
  if (!result.side_files.contains("tokenizer.json")) {
    result.warnings.emplace_back(
        "the checkpoint has no tokenizer.json, so the result takes only tokens");
  }
  if (options.target == Target::OnnxRuntime) {
    result.side_files["genai_config.json"] =
        genai_config(spec, settings, graph.shares_cache, options.model_file);
  }
  return result;
}

bool has_content(const fs::path& path, const std::string& content) {
  std::error_code missing;
  return fs::file_size(path, missing) == content.size() &&
         read_text_file(path) == decode_text(content);
}

}  // namespace
}  // namespace language

ConvertedDecoder convert_decoder(const fs::path& folder, const DecoderOptions& options) {
  language::check_options(options);
  try {
    return language::convert(open_dense(folder), options);
  } catch (const Error& error) {
    throw error.located(folder);
  }
}

SideFiles side_files_for(const fs::path& model, SideFiles files, const fs::path& source,
                         std::vector<std::string>& warnings) {
  const fs::path folder = fs::absolute(model).parent_path();
  std::error_code missing;
  const bool is_the_source = fs::equivalent(folder, source, missing);
  const bool has_another_model = std::ranges::any_of(
      fs::directory_iterator(folder, missing), [&](const fs::directory_entry& each) {
        return each.path().filename() == "config.json" ||
               (lower_case_extension(each.path()) == ".onnx" &&
                each.path().filename() != model.filename());
      });
  for (const char* const name : language::kTokenizerFiles) {
    if (!fs::exists(folder / name)) {
      continue;
    }
    if (is_the_source) {
      files.erase(name);
    } else if (!files.contains(name)) {
      warnings.push_back(fmt::format("the folder has a {} that is not this checkpoint's", name));
    } else if (has_another_model && !language::has_content(folder / name, files.at(name))) {
      throw Error(ErrorCode::InvalidArgument,
                  "is another model's, and would be replaced; choose another folder",
                  folder / name);
    }
  }
  if (!files.contains("genai_config.json") && !has_another_model &&
      fs::exists(folder / "genai_config.json")) {
    warnings.emplace_back("the folder has a genai_config.json that does not fit this model");
  }
  return files;
}

void save_side_files(const SideFiles& files, const fs::path& folder) {
  for (const auto& [name, content] : files) {
    if (!language::has_content(folder / name, content)) {
      write_file(folder / name, content);
    }
  }
}

}  // namespace graftwork
