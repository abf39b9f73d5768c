#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "graftwork/network/layers.h"

// What the GPT-2 and Llama examples share: everything but the architecture.
namespace example {

struct Source {
  nlohmann::json config;  ///< Less the members that are null.
  graftwork::TensorMap tensors;
};

/// Takes the token ids and returns the logits.
using Architecture = std::function<graftwork::Variable(const graftwork::Variable&, const Source&)>;

/// The activation that a config.json names.
graftwork::Variable activate(const graftwork::Variable& x, const std::string& name);

/// The body of `main`. The config's `length_key` gives the longest input.
int convert(const std::vector<std::string>& words, const std::string& model_type,
            const std::string& length_key, const Architecture& architecture);

}  // namespace example
