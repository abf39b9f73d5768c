#pragma once

#include "internal/rewrite/rule.h"

// The rules that turn a spelled-out layer into ONNX's operator for it. Each has its file under
// src/surgery/fusing, and needs facts.
namespace graftwork::rules {

using rewrite::Rule;

/// Whether a layer that has been found is to become that operator, in that type.
using FusionFilter = std::function<bool(const rewrite::RuleMatch&, const std::string& op, DType)>;

Rule fuse_layer_norm(const FusionFilter& is_wanted);
Rule fuse_rms_norm(const FusionFilter& is_wanted);
Rule fuse_gelu(const FusionFilter& is_wanted);
Rule fuse_rotary_embedding(const FusionFilter& is_wanted);

/// ONNX Runtime's operator fails on an empty batch or sequence. `may_select_nothing` says that the
/// data decides some of the model's sizes, as it does the number of detections.
Rule fuse_attention(const FusionFilter& is_wanted, bool may_select_nothing = false);

}  // namespace graftwork::rules
