#include "sparse/sparsity_config.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "internal/formats/safetensors/config_json.h"
#include "internal/sparse/format.h"

namespace graftwork::sparse {
namespace {

using Json = PythonJson;

// compressed-tensors used the second name up to 0.6.
constexpr std::array<const char*, 2> kHolderKeys = {"quantization_config", "compression_config"};
constexpr const char* kSparsityKey = "sparsity_config";
constexpr std::string_view kMethod = "compressed-tensors";
constexpr std::string_view kFormatVersion = "0.14.0.1";
constexpr const char* kGroupsKey = "config_groups";

// The names of quantization groups that quantize nothing. Later versions show this in their error.
constexpr const char* kGuardName =
    "this sparse checkpoint needs graftwork.from_pretrained, or graftwork decompress";
constexpr const char* kExpertGuardName = "its experts cannot be fused";

/// An empty object unless the config has an object of that name.
Json holder_in(const Json& config, const char* key) {
  const Json holder = config.value(key, Json());
  return holder.is_object() ? holder : Json::object();
}

std::string text_in(const Json& object, const char* key) {
  const auto value = object.find(key);
  return value != object.end() && value->is_string() ? value->get<std::string>() : "";
}

/// To compressed-tensors, any key beyond these few makes the object a quantization config.
bool declares_more_than_sparsity(Json holder) {
  for (const char* const key : {kSparsityKey, "quant_method", "version"}) {
    holder.erase(key);
  }
  if (holder.value("transform_config", Json()).empty()) {
    holder.erase("transform_config");
  }
  return !holder.empty();
}

/// The classes that hold experts which are not fused.
Json expert_lists() { return {"ModuleList", "ModuleDict"}; }

/// compressed-tensors 0.15 and later ignore a sparsity config, and the model gets fresh weights.
/// But they take a group's format only in its exact spelling, whereas 0.14 ignores case.
void add_guard(Json& holder, const SparsityConfig& sparsity) {
  // 0.14 gives a group that has no format the first that any other has.
  std::string format = text_in(holder, "format");
  if (format.empty() || format == "mixed-precision") {
    format = kDenseFormat;
  }
  const bool is_quantized = declares_more_than_sparsity(holder);
  absl::AsciiStrToUpper(&format);
  if (!holder[kGroupsKey].is_object()) {
    holder[kGroupsKey] = Json::object();
  }
  holder[kGroupsKey][kGuardName] = {{"targets", Json::array()},
                                    {"format", sparsity.is_loadable ? format : kGuardName}};
  if (sparsity.holds_experts && !is_quantized) {
    // transformers 5 fuses experts, and then misses their parts even with 0.14. Only there does
    // this match a module, on which a sparse format fails as a quantization format.
    holder[kGroupsKey][kExpertGuardName] = {{"targets", {R"(re:.*\.experts$)"}},
                                            {"weights", {{"num_bits", 8}}},
                                            {"format", sparsity.format}};
    holder["ignore"] = expert_lists();
  }
}

void remove_guard(Json& holder) {
  const auto groups = holder.find(kGroupsKey);
  if (groups == holder.end() || !groups->is_object() || groups->erase(kGuardName) == 0) {
    return;
  }
  groups->erase(kExpertGuardName);
  if (groups->empty() && holder.value("kv_cache_scheme", Json()).is_null()) {
    holder.erase(kGroupsKey);
  }
  if (holder.value("ignore", Json()) == expert_lists()) {
    holder.erase("ignore");
  }
}

void clear_sparsity_config(Json& config) {
  for (const std::string& key : inner_model_keys(config)) {
    clear_sparsity_config(config[key]);
  }
  if (const Json old = holder_in(config, kHolderKeys[1]);
      old.contains(kSparsityKey) && old == holder_in(config, kHolderKeys[0])) {
    config.erase(kHolderKeys[0]);
  }
  for (const char* const key : kHolderKeys) {
    Json holder = holder_in(config, key);
    if (holder.erase(kSparsityKey) == 0) {
      continue;
    }
    remove_guard(holder);
    if (declares_more_than_sparsity(holder)) {
      config[key] = holder;
    } else {
      config.erase(key);
    }
  }
}

void set_sparsity_config(Json& config, const SparsityConfig& sparsity) {
  const bool uses_old_key =
      holder_in(config, kHolderKeys[0]).empty() && !holder_in(config, kHolderKeys[1]).empty();
  const char* const key = kHolderKeys[uses_old_key ? 1 : 0];
  Json holder = holder_in(config, key);
  std::string method = text_in(holder, "quant_method");
  if (method.empty() && (holder.contains("load_in_8bit") || holder.contains("load_in_4bit"))) {
    method = "bitsandbytes";
  }
  if (!method.empty() && method != kMethod) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("the model is quantized with '{}', whose loaders know no sparse format",
                            method));
  }
  if (holder.empty()) {
    holder = {{"quant_method", kMethod},
              {kSparsityKey, nullptr},
              {"transform_config", Json::object()},
              {"version", kFormatVersion}};
  }
  holder[kSparsityKey] = {{"format", sparsity.format},
                          {"global_sparsity", sparsity.global_sparsity},
                          {"ignore", Json::array()},
                          {"registry_requires_subclass", false},
                          {"sparsity_structure", sparsity.structure},
                          {"targets", sparsity.targets}};
  if (sparsity.format != kDenseFormat) {
    add_guard(holder, sparsity);
  }
  config[key] = holder;
  if (uses_old_key) {
    config[kHolderKeys[0]] = holder;  // transformers reads no other.
  }
  // A class for a part of the model, such as its text encoder, reads only that part's config.
  for (const std::string& inner : inner_model_keys(config)) {
    set_sparsity_config(config[inner], sparsity);
  }
}

}  // namespace

Declared read_declared(const ModelConfig& config) {
  Declared declared;
  for (const char* const key : kHolderKeys) {
    const Json holder = holder_in(json_of(config), key);
    if (declared.sparse_format.empty()) {
      const Json sparsity = holder.value(kSparsityKey, Json());
      declared.sparse_format = text_in(sparsity, "format");
      for (const Json& target :
           sparsity.contains("targets") ? sparsity["targets"] : Json::array()) {
        declared.targets.push_back(target.is_string() ? target.get<std::string>() : "");
      }
    }
    if (declared.quantization_format.empty()) {
      declared.quantization_format = text_in(holder, "format");
    }
  }
  const std::string& format = declared.sparse_format;
  if (!format.empty() && format != kDenseFormat && find_sparse_format(format) == nullptr) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("names the unknown sparse format '{}'", format));
  }
  return declared;
}

ModelConfig without_sparsity_config(const ModelConfig& config) {
  Json json = json_of(config);
  clear_sparsity_config(json);
  return with_json(config, std::move(json));
}

ModelConfig with_sparsity_config(const ModelConfig& config, const SparsityConfig& sparsity) {
  Json json = json_of(config);
  set_sparsity_config(json, sparsity);
  return with_json(config, std::move(json));
}

}  // namespace graftwork::sparse
