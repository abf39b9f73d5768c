#pragma once

#include "engine/native_builder.h"
#include "engine/refusal_search.h"

namespace graftwork::engine {

/// Hands a model, or a part of it, to TensorRT's parser, and to its builder where a profile can be
/// found for it.
class TensorRtAttempt {
 public:
  /// Without `ranges`, it guesses the model's free sizes.
  TensorRtAttempt(const Model& model, NativeBuilder& builder, std::vector<ProfileSpec> ranges)
      : model_(&model), builder_(&builder), ranges_(std::move(ranges)) {}

  std::vector<Complaint> operator()(const Model& part);

  /// Why the latest part that parsed was not built; empty if it was.
  const std::string& why_not_built() const { return why_not_built_; }

 private:
  std::vector<Profile> whole_profiles(const std::set<std::string>& shape_tensors) const;
  std::optional<std::vector<Profile>> profiles_for(const Model& part, const ParsedModel& parsed);

  const Model* model_;
  NativeBuilder* builder_;
  std::vector<ProfileSpec> ranges_;
  std::string why_not_built_;
};

}  // namespace graftwork::engine
