#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

/// A model with this in its metadata is not cast to float16.
inline constexpr const char* kOverflowsFloat16Key = "graftwork.overflows_float16";

struct CastOptions {
  DType dtype = DType::Float16;  ///< Or bfloat16, or float32.

  /// More nodes to keep in float32: patterns for an operator, a node's name or its first output's.
  std::vector<std::string> keep_float32;

  /// Whether the nodes that may overflow or lose too much in half precision stay in float32.
  bool keep_sensitive = true;

  /// Whether the model's float inputs and outputs take the new type too.
  bool convert_interface = false;

  Execution execution;

  /// Whether it is an error if no node is converted for want of a known operator, type or opset.
  bool must_convert = true;

  /// If set, a large weight that starts with ordinary values is not read first. A function is added
  /// here that tells whether the rest is ordinary too, which is free once the result is written.
  /// Unless all return true, discard the result and cast again without this.
  std::vector<std::function<bool()>>* guesses = nullptr;
};

struct CastReport {
  struct Kept {
    std::string op;
    std::string reason;
    uint64_t nodes = 0;
  };

  /// A constant with finite values that became the largest of the type, or an epsilon that became
  /// the smallest rather than zero.
  struct Clamped {
    std::string name;
    uint64_t values = 0;
    double extreme = 0;  ///< The one furthest out of range.
  };

  uint64_t converted_nodes = 0;
  uint64_t converted_constants = 0;
  uint64_t added_casts = 0;
  uint64_t inlined_calls = 0;
  std::vector<Kept> kept;
  std::vector<Clamped> clamped;
  std::vector<std::string> warnings;
  uint64_t removed_casts = 0;
};

/// Throws if they make no sense. `cast_model` starts with this.
void check_cast_options(const CastOptions& options);

/// Makes a model compute in another float type, in subgraphs too. The weights are converted lazily.
/// For half precision they are read once first, to find those out of range. Tensors keep their
/// names.
CastReport cast_model(Model& model, const CastOptions& options = {});

}  // namespace graftwork
