#include "sparse/sparsity_config.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "internal/sparse/format.h"

namespace graftwork::sparse {
namespace {

using Json = nlohmann::ordered_json;

// compressed-tensors used the second name up to 0.6.
constexpr std::array<std::string_view, 2> kHolderKeys = {"quantization_config",
                                                         "compression_config"};
constexpr const char* kSparsityKey = "sparsity_config";
constexpr std::string_view kMethod = "compressed-tensors";
constexpr std::string_view kFormatVersion = "0.14.0.1";

/// An empty object unless the config has an object of that name.
Json holder_in(const ModelConfig& config, std::string_view key) {
  const Json holder = Json::parse(config.find(key).value_or("{}"));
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

}  // namespace

Declared read_declared(const ModelConfig& config) {
  Declared declared;
  for (const std::string_view key : kHolderKeys) {
    const Json holder = holder_in(config, key);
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

void clear_sparsity_config(ModelConfig& config) {
  // A model of text and images may have the language model's own config inside.
  config.edit_object("text_config", clear_sparsity_config);
  for (const std::string_view key : kHolderKeys) {
    Json holder = holder_in(config, key);
    if (holder.erase(kSparsityKey) == 0) {
      continue;
    }
    if (declares_more_than_sparsity(holder)) {
      config.set(key, holder.dump(2));
    } else {
      config.erase(key);
    }
  }
}

void set_sparsity_config(ModelConfig& config, const SparsityConfig& sparsity) {
  const bool uses_old_key =
      holder_in(config, kHolderKeys[0]).empty() && !holder_in(config, kHolderKeys[1]).empty();
  const std::string_view key = kHolderKeys[uses_old_key ? 1 : 0];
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
  config.set(key, holder.dump(2));
}

}  // namespace graftwork::sparse
