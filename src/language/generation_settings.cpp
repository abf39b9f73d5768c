#include "language/generation_settings.h"

#include <algorithm>

#include "graftwork/surgery/cast.h"
#include "internal/base/file.h"
#include "internal/base/text.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/tensor/file_source.h"

namespace graftwork::language {
namespace fs = std::filesystem;
namespace {

constexpr const char* kLimitsKey = "graftwork.generation";

PythonJson json_if_any(const fs::path& path) {
  try {
    return fs::exists(path) ? parse_python_json(read_text_file(path)) : PythonJson::object();
  } catch (const Error& error) {
    throw error.located(path);
  }
}

/// One number or a list.
Tokens tokens_at(const PythonJson& settings, const char* key) {
  Tokens tokens;
  const auto found = settings.find(key);
  for (const PythonJson& each : found != settings.end() ? *found : PythonJson()) {
    if (each.is_number_integer()) {
      tokens.push_back(each);
    }
  }
  return tokens;
}

}  // namespace

PythonJson read_generation_settings(const Checkpoint& checkpoint) {
  PythonJson settings = json_if_any(checkpoint.path / "generation_config.json");
  for (const char* const key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (tokens_at(settings, key).empty() && checkpoint.config) {
      settings[key] = tokens_at(json_of(*checkpoint.config), key);
    }
  }
  return settings;
}

std::map<std::string, std::string> read_tokenizer_files(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const char* const name : kTokenizerFiles) {
    if (fs::exists(folder / name)) {
      const SourcePtr bytes = file_source(std::make_shared<InputFile>(folder / name));
      files[name] = bytes->read_string(0, bytes->size());
    }
  }
  // genai needs a class, which the configs of older tokenizers leave out.
  PythonJson config = json_if_any(folder / "tokenizer_config.json");
  if (files.contains("tokenizer.json") && config.is_object() &&
      !config.contains("tokenizer_class")) {
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
    files["tokenizer_config.json"] = dump_python_json(config, false) + "\n";
  }
  return files;
}

std::string genai_config(const DecoderSpec& spec, const PythonJson& settings, bool shares_cache,
                         const std::string& model_file) {
  const Tokens ends = tokens_at(settings, "eos_token_id");
  const auto token = [&](const char* key) {
    const Tokens own = tokens_at(settings, key);
    const Tokens& known = own.empty() ? ends : own;
    return known.empty() ? 0 : known.front();
  };
  const PythonJson decoder = {{"filename", model_file},
                              {"session_options", {{"provider_options", PythonJson::array()}}},
                              {"hidden_size", spec.width},
                              {"head_size", spec.head_size},
                              {"num_attention_heads", spec.heads},
                              {"num_key_value_heads", spec.key_heads},
                              {"num_hidden_layers", spec.layers.size()},
                              {"inputs",
                               {{"input_ids", "input_ids"},
                                {"attention_mask", "attention_mask"},
                                {"past_key_names", "past_key_values.%d.key"},
                                {"past_value_names", "past_key_values.%d.value"}}},
                              {"outputs",
                               {{"logits", "logits"},
                                {"present_key_names", "present.%d.key"},
                                {"present_value_names", "present.%d.value"}}}};
  PythonJson search = {{"max_length", spec.context},
                       {"past_present_share_buffer", shares_cache},
                       {"do_sample", false},
                       {"top_k", 50},
                       {"top_p", 1.0}};
  for (const char* const key :
       {"do_sample", "temperature", "top_k", "top_p", "repetition_penalty"}) {
    if (settings.contains(key) && (settings[key].is_number() || settings[key].is_boolean())) {
      search[key] = settings[key];
    }
  }
  // For Phi-3, genai runs the sequence again where long rope takes over.
  const PythonJson model = {
      {"type", spec.family == "phi3" ? "phi3" : "decoder"},
      {"vocab_size", spec.vocabulary},
      {"context_length", spec.context},
      {"bos_token_id", token("bos_token_id")},
      {"eos_token_id", ends.size() > 1 ? PythonJson(ends) : PythonJson(token("eos_token_id"))},
      {"pad_token_id", token("pad_token_id")},
      {"decoder", decoder}};
  return dump_python_json({{"model", model}, {"search", search}}, false) + "\n";
}

void store_limits(const DecoderSpec& spec, const PythonJson& settings, Model& model) {
  const PythonJson limits = {
      {"version", 1},
      {"eos_token_id", tokens_at(settings, "eos_token_id")},
      {"context_length", spec.context},
      {"restart_length", spec.family == "phi3" ? spec.ropes.front().switches_after : 0}};
  model.metadata.push_back({kLimitsKey, limits.dump()});
  if (spec.overflows_float16) {
    model.metadata.push_back({kOverflowsFloat16Key, "true"});
  }
}

Limits find_limits(const Model& model, const fs::path& folder) {
  const auto stored = std::ranges::find(model.metadata, kLimitsKey, &Property::key);
  PythonJson json = stored != model.metadata.end()
                        ? parse_python_json(stored->value)
                        : Settings(json_if_any(folder / "genai_config.json")).raw("model");
  for (const char* const name : {"generation_config.json", "config.json"}) {
    json = json.is_object() && !json.empty() ? json : json_if_any(folder / name);
  }
  Settings settings(json);
  return {tokens_at(json, "eos_token_id"), settings.get<int64_t>("context_length", INT64_MAX),
          settings.object("decoder").get<int64_t>("head_size", 0),
          settings.get<int64_t>("restart_length", 0)};
}

}  // namespace graftwork::language
