#include "internal/quant/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "internal/base/text.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

using Json = PythonJson;

// compressed-tensors used the second name up to 0.6, and transformers the second up to 4.55.
constexpr std::array<const char*, 2> kQuantizationKeys = {"quantization_config",
                                                          "compression_config"};
constexpr std::array<const char*, 2> kTypeKeys = {"dtype", "torch_dtype"};

constexpr const char* kWrittenVersion = "0.20.1";

/// The model's config first, and then those inside it.
template <typename Config, typename Visit>
void visit_models(Config& config, const Visit& visit) {
  visit(config);
  for (const std::string& key : inner_model_keys(config)) {
    visit_models(config.at(key), visit);
  }
}

/// Null if no model has any of the keys.
Json first_setting(const std::optional<ModelConfig>& config, std::span<const char* const> keys) {
  Json found;
  if (config) {
    visit_models(json_of(*config), [&](const Json& model) {
      for (const char* const key : keys) {
        found = found.is_null() ? model.value(key, Json()) : found;
      }
    });
  }
  return found;
}

Json describe_weights(const Scheme& scheme) {
  const bool is_float =
      scheme.codes == kernels::CodeFormat::Float8 || scheme.codes == kernels::CodeFormat::Float4;
  Json weights = {{"num_bits", bits_of(scheme.codes)},
                  {"type", is_float ? "float" : "int"},
                  {"symmetric", scheme.rule != kernels::ScaleRule::Asymmetric},
                  {"dynamic", false},
                  {"strategy", "channel"}};
  if (scheme.has_blocks) {
    weights.update({{"strategy", "block"}, {"block_structure", {kBlockSize, kBlockSize}}});
  } else if (scheme.group_size != 0) {
    weights.update({{"strategy", scheme.has_global_scale() ? "tensor_group" : "group"},
                    {"group_size", scheme.group_size}});
  }
  if (scheme.codes == kernels::CodeFormat::Float4) {
    weights["scale_dtype"] = scheme.has_global_scale() ? "torch.float8_e4m3fn" : "torch.uint8";
  }
  return weights;
}

Json describe_inputs(const Scheme& scheme) {
  Scheme by_token = scheme;
  by_token.has_blocks = false;
  Json inputs = describe_weights(by_token);
  inputs.update({{"dynamic", true}, {"strategy", scheme.group_size != 0 ? "group" : "token"}});
  return scheme.quantizes_inputs ? inputs : Json();
}

/// transformers 5.27 leaves out the global scales of experts, without a word. It decodes them by
/// the group that speaks of experts, and fails on this one, which matches no module.
Json guard_for_experts() {
  const Scheme with_zeros = find_scheme("w4a16-asym");
  return {{"format", with_zeros.format},
          {"targets", {"re:these experts need graftwork.from_pretrained with dequantize=True"}},
          {"weights", describe_weights(with_zeros)},
          {"input_activations", nullptr}};
}

Shape sizes_in(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_integer) ? list.get<Shape>()
                                                                                : Shape();
}

/// Empty if `dequantize` knows it.
std::string find_obstacle(const Json& settings, const std::string& method) {
  const auto text = [&](const char* key) {
    const Json value = settings.value(key, Json());
    return value.is_string() ? lower_case(value.get<std::string>()) : "";
  };
  const auto is_one_of = [](const std::string& value, std::initializer_list<const char*> known) {
    return std::ranges::count(known, value) != 0;
  };
  if (!is_one_of(method, {"", "compressed-tensors", "fp8", "gptq", "awq", "mxfp4"})) {
    return fmt::format("the method '{}'", method);
  }
  if (!settings.value("transform_config", Json()).empty() ||
      !settings.value("rotation", Json()).empty()) {
    return "rotations, which need their own loader";
  }
  for (const char* const key : {"format", "checkpoint_format", "version"}) {
    const bool is_foreign = method == "awq" || method == "gptq"
                                ? !is_one_of(text(key), {"", "gemm", "gptq", "gptq_v2"})
                                : text(key).starts_with("marlin");
    if (is_foreign) {
      return fmt::format("the {} '{}'", key, text(key));
    }
  }
  return "";
}

}  // namespace

ModelConfig with_quantization(const ModelConfig& config, const Scheme& scheme,
                              const std::vector<std::string>& ignored, bool has_experts) {
  const Json group = {{"format", scheme.format},
                      {"targets", {"Linear"}},
                      {"weights", describe_weights(scheme)},
                      {"input_activations", describe_inputs(scheme)}};
  Json groups = {{"group_0", group}};
  if (has_experts && scheme.has_global_scale()) {
    groups["guard"] = guard_for_experts();
  }
  Json json = json_of(config);
  // A class for a part of the model, such as its text encoder, reads only that part's config.
  visit_models(json, [&](Json& model) {
    model[kQuantizationKeys[0]] = {{"quant_method", "compressed-tensors"},
                                   {"quantization_status", "compressed"},
                                   {"format", scheme.format},
                                   {"config_groups", groups},
                                   {"ignore", ignored},
                                   {"version", kWrittenVersion}};
  });
  return with_json(config, std::move(json));
}

ModelConfig without_quantization(const ModelConfig& config) {
  Json json = json_of(config);
  visit_models(json, [](Json& model) {
    std::ranges::for_each(kQuantizationKeys, [&](const char* key) { model.erase(key); });
  });
  return with_json(config, std::move(json));
}

std::optional<DType> declared_dtype(const std::optional<ModelConfig>& config) {
  const Json name = first_setting(config, kTypeKeys);
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    if (name == name_of(dtype)) {
      return dtype;
    }
  }
  return std::nullopt;
}

ModelConfig with_dtype(const ModelConfig& config, DType dtype) {
  Json json = json_of(config);
  visit_models(json, [&](Json& model) {
    for (const char* const key : kTypeKeys) {
      if (model.value(key, Json()).is_string()) {
        model[key] = name_of(dtype);
      }
    }
  });
  return with_json(config, std::move(json));
}

DeclaredQuantization read_quantization(const Checkpoint& checkpoint) {
  const Json settings = first_setting(checkpoint.config, kQuantizationKeys);
  if (!settings.is_object()) {
    return {};
  }
  const Json group_size = settings.value("group_size", Json());
  DeclaredQuantization declared = {
      .method = lower_case(quantization_method_of(checkpoint.config)),
      .block = sizes_in(settings.value("weight_block_size", Json())),
      .group_size = group_size.is_number_integer() ? group_size.get<int64_t>() : 0,
      .is_gptq_v2 =
          settings.value("checkpoint_format", settings.value("format", Json())) == "gptq_v2"};
  if (const std::string obstacle = find_obstacle(settings, declared.method); !obstacle.empty()) {
    throw Error(ErrorCode::Unsupported, "cannot be dequantized: it has " + obstacle,
                checkpoint.path / kConfigName);
  }
  const Json::json_pointer block("/weights/block_structure");
  for (const Json& group : settings.value("config_groups", Json())) {
    if (group.contains(block) && !group[block].is_null()) {
      declared.block = sizes_in(group[block]);
    }
  }
  return declared;
}

std::string find_quantized_tensor(const TensorMap& tensors) {
  const auto found = std::ranges::find_if(tensors, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    const std::string_view parameter = last_component(name);
    const bool is_narrow =
        bits_of(tensor.dtype()) <= 8 && kind_of(tensor.dtype()) == DTypeKind::Float;
    return is_narrow || parameter == "qweight" || parameter == "weight_packed" ||
           ((parameter == "weight" || parameter.ends_with("_blocks")) &&
            is_integer(tensor.dtype()));
  });
  return found != tensors.end() ? found->first : "";
}

void require_unquantized(const Checkpoint& checkpoint) {
  const std::string tensor = find_quantized_tensor(checkpoint.tensors);
  if (!tensor.empty() || !quantization_method_of(checkpoint.config).empty()) {
    throw Error(
        ErrorCode::Unsupported,
        "is quantized already; `graftwork dequantize` undoes that, also as a step of a pipeline",
        checkpoint.path, tensor.empty() ? "" : describe("tensor", tensor));
  }
}

}  // namespace graftwork::quant
