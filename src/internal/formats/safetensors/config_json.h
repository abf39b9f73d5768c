#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/safetensors/config.h"
#include "internal/formats/python_json.h"

namespace graftwork {

struct ModelConfig::Document {
  std::string text;
  PythonJson json;
};

inline const PythonJson& json_of(const ModelConfig& config) { return config.document().json; }

/// The members that configure a model inside this one, which can be loaded by itself. Sorted.
std::vector<std::string> inner_model_keys(const PythonJson& config);

/// The config with `json` as its content. If that is the same, so is the text.
ModelConfig with_json(const ModelConfig& config, PythonJson json);

}  // namespace graftwork
