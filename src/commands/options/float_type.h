#pragma once

#include <optional>

#include "commands/options/types.h"

namespace graftwork::commands {

/// An option that names float16, bfloat16 or float32.
class FloatType {
 public:
  Option option(const char* names, std::string help) {
    return option::choice(names, std::move(help), &name_,
                          {"fp16", "bf16", "fp32", "float16", "bfloat16", "float32"});
  }

  /// Nothing unless it was given.
  std::optional<DType> get() const {
    const DType half = name_.starts_with('b') ? DType::BFloat16 : DType::Float16;
    return name_.empty() ? std::nullopt
                         : std::optional(name_.ends_with("32") ? DType::Float32 : half);
  }

 private:
  std::string name_;
};

}  // namespace graftwork::commands
