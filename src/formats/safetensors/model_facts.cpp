#include "internal/formats/safetensors/model_facts.h"

#include <algorithm>
#include <initializer_list>
#include <system_error>

#include "internal/base/text.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/names.h"

namespace graftwork {
namespace {

bool configures_a_model(const std::string& key, const PythonJson& value) {
  if (!value.is_object()) {
    return false;
  }
  // An empty type marks a group of settings, which may refuse members that it does not know.
  return value.contains("model_type")
             ? value["model_type"] != ""  // NOLINT(*-size-empty): no JSON string is empty()
             : key == "text_config" || key == "vision_config" || key == "audio_config";
}

/// Adds the texts at `pointers` in the config, and then those in the configs inside it.
void collect_texts(const PythonJson& config, std::initializer_list<const char*> pointers,
                   std::vector<std::string>& texts) {
  for (const char* const text : pointers) {
    const PythonJson::json_pointer pointer(text);
    if (config.contains(pointer) && config[pointer].is_string()) {
      texts.push_back(config[pointer]);
    }
  }
  for (const std::string& key : inner_model_keys(config)) {
    collect_texts(config.at(key), pointers, texts);
  }
}

std::vector<std::string> texts_at(const std::optional<ModelConfig>& config,
                                  std::initializer_list<const char*> pointers) {
  std::vector<std::string> texts;
  if (config) {
    collect_texts(json_of(*config), pointers, texts);
  }
  return texts;
}

}  // namespace

std::vector<std::string> model_types_of(const std::optional<ModelConfig>& config) {
  return texts_at(config, {"/model_type", "/_class_name"});
}

std::vector<std::string> inner_model_keys(const PythonJson& config) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : config.items()) {
    if (configures_a_model(key, value)) {
      keys.push_back(key);
    }
  }
  std::ranges::sort(keys);
  return keys;
}

std::string quantization_method_of(const std::optional<ModelConfig>& config) {
  const std::vector<std::string> methods =
      texts_at(config, {"/quantization_config/quant_method", "/compression_config/quant_method"});
  return methods.empty() ? "" : methods.front();
}

bool spans_vocabulary(const Checkpoint& checkpoint, const std::string& module, const Shape& shape) {
  return checkpoint.config && shape.size() == 2 &&
         json_of(*checkpoint.config).value("vocab_size", PythonJson()) == shape[0] &&
         std::ranges::none_of(components_of(module), is_number);
}

bool is_adapter_factor(const std::string& name) {
  return std::ranges::any_of(components_of(name), [](std::string_view component) {
    return component == "lora" || lower_case(component).starts_with("lora_");
  });
}

bool is_adapter(const Checkpoint& checkpoint) {
  if (checkpoint.shards.empty()) {
    return false;  // Tensors in memory go back to their caller, not to a loader.
  }
  std::error_code ignored;
  // With a config, factors are a part of the architecture.
  return std::filesystem::exists(checkpoint.path / "adapter_config.json", ignored) ||
         checkpoint.shards.front().name.starts_with("adapter_model") ||
         (!checkpoint.config && std::ranges::any_of(checkpoint.tensors, [](const auto& entry) {
           return is_adapter_factor(entry.first);
         }));
}

}  // namespace graftwork
