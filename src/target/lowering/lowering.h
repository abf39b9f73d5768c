#pragma once

#include <functional>

#include "internal/target/support.h"
#include "target/rule_runner.h"

// The rewrites of what TensorRT refuses, by their files in this folder. A rule here may assume that
// its root is refused, and that the facts are current.
namespace graftwork::lowering {

using rewrite::Rule;
using target::RuleRunner;

// lower.cpp

/// Applies all of them, and folds, until nothing changes. The model must be folded.
void lower_for_tensorrt(Model& model, RuleRunner& runner);

std::vector<std::string> names_of_lowerings();

// definitions.cpp

/// Replaces each refused operator that ONNX defines as a function with that function's body, where
/// the body can be made to build. Returns how many.
uint64_t expand_definitions(Model& model, const OptimizeOptions& options);

// small_forms.cpp

Rule drop_unused_outputs(const Support& support);
Rule split_norm_statistics();
Rule reduce_without_axes(const Inference& facts);
Rule pool_without_ceil_mode();
Rule recur_on_first_axis();
Rule integer_relu_as_max();
Rule vector_matmul_as_matrix();

// computed_axes.cpp

Rule reduce_on_computed_axes();
Rule squeeze_on_computed_axes();

// integers.cpp

/// Nodes compute in a wider type, and the casts between them go. The second rule's root need not be
/// refused itself.
std::pair<Rule, Rule> widen_integers(Support& support);

/// Returns how many inputs and outputs.
uint64_t widen_interface(Model& model, const OperatorTable& table);

// quantization.cpp

std::vector<Rule> restate_quantization();

/// As far as the Q/DQ nodes need that those rules make.
void raise_opset_for_quantization(Model& model);

// fused_layers.cpp and fused_attention.cpp: ONNX Runtime's own operators.

std::vector<Rule> unfuse_layers();
std::vector<Rule> unfuse_attention();

}  // namespace graftwork::lowering
