#include "weights/checkpoint_roles.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/two_four.h"
#include "weights/reports.h"
#include "weights/view.h"

namespace graftwork::weights {
namespace {

/// Patterns for the names that transformers, timm and torchvision give their modules.
struct KnownNames {
  NamePattern embedding{
      R"(re:(?i)(.*\.)?([^.]*(embed|emb_|_emb\b)[^.]*(\..*)?|emb|wte|wpe|shared|relative_attention_bias)$)"};
  NamePattern norm{R"(re:(?i)(.*\.)?([^.]*norm[^.]*|ln(_[^.]*|\d*))$)"};
  NamePattern head{
      R"(re:((.*\.)?(lm_head|embed_out|classifier|qa_outputs|vocab_projector|predictions\.decoder))"
      R"((\..*)?|(head|heads)(\..*)?|output|score|fc|proj_out|(.*\.)?output_layer)$)"};
  NamePattern gpt2_layer{R"(re:(.*\.)?(c_attn|q_attn|c_fc|c_proj)$)"};
};

/// GPT-2's layers store [in, out]. Other models use the same names for [out, in], but there the
/// widening layers have more rows than columns.
bool stores_gpt2_layers_transposed(const Checkpoint& checkpoint) {
  if (checkpoint.config && checkpoint.config->find("model_type") == "\"gpt2\"") {
    return true;
  }
  return std::ranges::any_of(checkpoint.tensors, [](const TensorMap::value_type& entry) {
    const Shape& shape = entry.second.shape();
    const bool widens =
        entry.first.ends_with("c_attn.weight") || entry.first.ends_with("c_fc.weight");
    return widens && shape.size() == 2 && shape[1] > shape[0];
  });
}

Role role_of_vector(const std::string& name) {
  const std::string_view parameter = last_component(name);
  if (parameter.ends_with("zero_point")) {
    return Role::ZeroPoint;
  }
  if (parameter.ends_with("_scale") || parameter.ends_with("_scale_inv")) {
    return Role::QuantizationScale;
  }
  if (parameter == "weight" || parameter == "bias") {
    return parameter == "bias" ? Role::Bias : Role::Gain;
  }
  return Role::Parameter;
}

class Classifier {
 public:
  explicit Classifier(const Checkpoint& checkpoint)
      : checkpoint_(&checkpoint), transposed_(stores_gpt2_layers_transposed(checkpoint)) {}

  CheckpointWeight classify(const std::string& name, const Tensor& tensor) const {
    CheckpointWeight weight = {
        .label = {name, tensor.dtype(), tensor.shape(), tensor.byte_size(), Role::Matrix},
        .tensor = tensor};
    const std::optional<std::string> module = module_of_weight(name);
    const bool has_rows = tensor.shape().size() >= 2 && tensor.element_count() != 0;
    if (module && has_rows) {
      find_groups(*module, weight);
      spare_by_name(*module, weight);
      return weight;
    }
    weight.label.role = role_of_vector(name);
    if (has_rows && weight.label.role == Role::Parameter) {
      block(weight, Obstacle::UnknownAxis, "it is not a module's .weight, so its axis is unknown");
    } else {
      block(weight, Obstacle::NotAMatrix, "it is not a matrix of weights");
    }
    return weight;
  }

 private:
  static void block(CheckpointWeight& weight, Obstacle obstacle, std::string reason) {
    weight.obstacle = obstacle;
    weight.reason = std::move(reason);
  }

  void find_groups(const std::string& module, CheckpointWeight& weight) const {
    const Tensor& tensor = weight.tensor;
    const bool is_transposed =
        transposed_ && tensor.shape().size() == 2 && names_.gpt2_layer.matches(module);
    const size_t axis = is_transposed ? 0 : 1;
    const auto zero_point = checkpoint_->tensors.find(module + ".weight_zero_point");
    if (tensor.shape()[axis] % 4 != 0) {
      block(weight, Obstacle::AxisLength, describe_axis_length(tensor.shape()[axis]));
    } else if (zero_point != checkpoint_->tensors.end() && !is_all_zeros(zero_point->second)) {
      block(weight, Obstacle::ZeroPoint, "its zero point is not 0, so a stored 0 is not zero");
    } else {
      if (element_format_of(tensor.dtype())) {
        weight.groups = {View(tensor.shape()).innermost_run(axis).stride, axis};
      }
      if (!has_sparse_hardware(tensor.dtype())) {
        block(weight, Obstacle::DType, describe_dense_only(tensor.dtype()));
      }
    }
  }

  void spare_by_name(const std::string& module, CheckpointWeight& weight) const {
    const bool could_be_pruned = weight.obstacle == Obstacle::None;
    if (names_.head.matches(module)) {
      block(weight, Obstacle::OutputHead, "it is named like the output head");
    } else if (names_.embedding.matches(module)) {
      weight.label.role = Role::Embedding;
      block(weight, Obstacle::EmbeddingTable, "it is named like an embedding");
    } else if (spans_vocabulary(*checkpoint_, module, weight.tensor.shape())) {
      weight.label.role = Role::Embedding;
      block(weight, Obstacle::EmbeddingTable, "it has a row for each token");
    } else if (is_router(module)) {
      block(weight, Obstacle::OtherUse, "it chooses among the experts");
    } else if (names_.norm.matches(module)) {
      weight.label.role = Role::Gain;
      block(weight, Obstacle::NotAMatrix, "it is named like a norm");
    }
    weight.is_spared = could_be_pruned && weight.obstacle != Obstacle::None;
  }

  bool is_router(const std::string& module) const {
    const std::string_view last = last_component(module);
    const std::string parent = module.substr(0, module.size() - last.size());
    return (last == "gate" || last == "router") &&
           has_prefix(checkpoint_->tensors, parent + "experts.");
  }

  const Checkpoint* checkpoint_;
  bool transposed_;
  KnownNames names_;
};

}  // namespace

std::vector<CheckpointWeight> classify_tensors(const Checkpoint& checkpoint) {
  const Classifier classifier(checkpoint);
  std::vector<CheckpointWeight> weights;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    weights.push_back(classifier.classify(name, tensor));
  }
  return weights;
}

}  // namespace graftwork::weights
