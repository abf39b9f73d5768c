#include "weights/adapter_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graftwork/base/error.h"
#include "internal/formats/safetensors/config_json.h"

namespace graftwork::weights {
namespace {

// The settings that are implemented, or that bear only on training or on which tensors there are.
// Any other that is set may change the arithmetic.
constexpr auto kKnownSettings = std::to_array<std::string_view>({"alpha_pattern",
                                                                 "auto_mapping",
                                                                 "base_model_name_or_path",
                                                                 "bias",
                                                                 "ensure_weight_tying",
                                                                 "eva_config",
                                                                 "exclude_modules",
                                                                 "fan_in_fan_out",
                                                                 "inference_mode",
                                                                 "init_lora_weights",
                                                                 "layers_pattern",
                                                                 "layers_to_transform",
                                                                 "lora_alpha",
                                                                 "lora_dropout",
                                                                 "megatron_config",
                                                                 "megatron_core",
                                                                 "modules_to_save",
                                                                 "peft_type",
                                                                 "peft_version",
                                                                 "qalora_group_size",
                                                                 "r",
                                                                 "rank_pattern",
                                                                 "revision",
                                                                 "runtime_config",
                                                                 "target_modules",
                                                                 "task_type",
                                                                 "use_rslora"});

// The other ways to start change the base model too.
constexpr auto kPlainStarts = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal"});

void require_plain_lora(const PythonJson& settings) {
  const auto refusal = [&](const std::string& key) {
    return Error(ErrorCode::Unsupported,
                 fmt::format("has {}={}, which cannot be merged here; use PEFT's merge_and_unload",
                             key, settings.value(key, PythonJson()).dump(-1, ' ', true)));
  };
  if (settings.value("peft_type", PythonJson()) != "LORA") {
    throw refusal("peft_type");
  }
  for (const auto& [key, value] : settings.items()) {
    if (!value.empty() && value != false && std::ranges::count(kKnownSettings, key) == 0) {
      throw refusal(key);
    }
  }
  if (const PythonJson start = settings.value("init_lora_weights", PythonJson());
      start.is_string() && std::ranges::count(kPlainStarts, start.get<std::string>()) == 0) {
    throw refusal("init_lora_weights");
  }
}

double alpha_in(const PythonJson& value) {
  if (!value.is_number()) {
    throw Error(ErrorCode::InvalidInput, "has no number for lora_alpha");
  }
  return value.get<double>();
}

}  // namespace

LoraConfig::LoraConfig(const ModelConfig& config) {
  const PythonJson& settings = json_of(config);
  require_plain_lora(settings);
  alpha_ = alpha_in(settings.value("lora_alpha", PythonJson()));
  const PythonJson patterns = settings.value("alpha_pattern", PythonJson());
  for (const auto& [ending, alpha] : patterns.items()) {
    alphas_.emplace_back(NamePattern(fmt::format(R"(re:(.*\.)?({})$)", ending)), alpha_in(alpha));
  }
  is_rank_stabilized_ = settings.value("use_rslora", PythonJson()) == true;
  is_transposed_ = settings.value("fan_in_fan_out", PythonJson()) == true;
}

double LoraConfig::scale_for(const std::string& module, int64_t rank) const {
  const auto own =
      std::ranges::find_if(alphas_, [&](const auto& each) { return each.first.matches(module); });
  const auto divisor = static_cast<double>(rank);
  return (own != alphas_.end() ? own->second : alpha_) /
         (is_rank_stabilized_ ? std::sqrt(divisor) : divisor);
}

}  // namespace graftwork::weights
