#include "weights/checkpoint_roles.h"

#include <algorithm>
#include <array>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/two_four.h"
#include "internal/tensor/view.h"
#include "weights/checkpoint_layouts.h"
#include "weights/reports.h"

namespace graftwork::weights {
namespace {

/// Patterns for the names that transformers, timm and torchvision give their modules. They only
/// ever spare a weight, also in an architecture that the table lacks.
struct KnownNames {
  NamePattern embedding{
      R"(re:(?i)(.*\.)?([^.]*(embed|emb_|_emb\b)[^.]*(\..*)?|emb|wte|wpe|shared|relative_attention_bias)$)"};
  NamePattern norm{R"(re:(?i)(.*\.)?([^.]*norm[^.]*|ln(_[^.]*|\d*))$)"};
  NamePattern head{
      R"(re:((.*\.)?(lm_head|embed_out|classifier|qa_outputs|vocab_projector|predictions\.decoder))"
      R"((\..*)?|(head|heads)(\..*)?|output|score|fc|proj_out|(.*\.)?output_layer)$)"};
  NamePattern router{R"(re:(.*[._])?(router([._].*)?|expert_gate)$)"};
};

Role role_of_parameter(const std::string& name, const TensorMap& tensors) {
  const std::string_view parameter = last_component(name);
  const std::string module = name.substr(0, name.size() - parameter.size());
  if (parameter.ends_with("zero_point")) {
    return Role::ZeroPoint;
  }
  if (parameter.ends_with("_scale") || parameter.ends_with("_scale_inv") ||
      parameter.ends_with("scales") ||
      (parameter == "scale" && tensors.contains(module + "weight"))) {
    return Role::QuantizationScale;
  }
  if (parameter == "bias" || parameter.ends_with("proj_bias")) {
    return Role::Bias;
  }
  return parameter == "weight" ? Role::Gain : Role::Parameter;
}

uint64_t fan_in_of(const Shape& shape, Layout layout, size_t axis) {
  const bool is_stack = layout == Layout::Stack || layout == Layout::TransposedStack;
  return is_stack ? shape[axis] : count_elements(shape) / shape[1 - axis];
}

class Classifier {
 public:
  explicit Classifier(const Checkpoint& checkpoint)
      : checkpoint_(&checkpoint),
        layouts_(find_layouts(checkpoint)),
        method_(quantization_method_of(checkpoint.config)) {}

  CheckpointWeight classify(const std::string& name, const Tensor& tensor) const {
    CheckpointWeight weight = {
        .label = {name, tensor.dtype(), tensor.shape(), tensor.byte_size(), Role::Matrix},
        .tensor = tensor};
    const bool has_rows = tensor.shape().size() >= 2 && tensor.element_count() != 0;
    const Layout layout = weight.layout = has_rows ? layouts_.at(name) : Layout::Unknown;
    const std::optional<std::string> module = module_of_weight(name);
    if (has_rows && (module || input_axis_of(layout))) {
      classify_weight(module.value_or(name), layout, weight);
      return weight;
    }
    weight.label.role = role_of_parameter(name, checkpoint_->tensors);
    if (has_rows && weight.label.role == Role::Parameter) {
      block(weight, Obstacle::UnknownAxis, "it is not the weight of a layer that is known");
      weight.is_unsupported = true;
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

  void classify_weight(const std::string& module, Layout layout, CheckpointWeight& weight) const {
    if (is_packed(module, weight)) {
      block(weight, Obstacle::DType, "it is quantized, and its elements may be packed");
      weight.is_unsupported = true;
      return;
    }
    if (is_adapter_factor(module)) {
      block(weight, Obstacle::OtherUse,
            "it is a factor of an adapter, whose product would not be 2:4; merge that first");
      weight.is_unsupported = true;
      return;
    }
    const Shape& shape = weight.tensor.shape();
    const size_t axis = input_axis_of(layout).value_or(1);
    // Axis 1 is what `include` vouches for, but a stack of experts is as likely to have axis 2.
    const bool may_be_stack = layout == Layout::Unknown && shape.size() == 3 &&
                              module.find("expert") != std::string::npos;
    if (!may_be_stack) {
      find_groups(axis, weight);
    }
    const bool could_be_pruned = weight.groups && weight.obstacle == Obstacle::None;
    if (spare(module, layout, weight)) {
      weight.overruling = could_be_pruned ? Overruling::IfAimed : Overruling::Never;
    } else if (layout == Layout::Unknown && (could_be_pruned || !weight.groups)) {
      block(weight, Obstacle::UnknownAxis, "its layout is not known");
      weight.is_unsupported = true;
      if (could_be_pruned) {
        weight.overruling = shape.size() == 2 ? Overruling::IfMatched : Overruling::IfAimed;
      }
    }
    if (weight.groups && weight.obstacle != Obstacle::EmbeddingTable) {
      weight.fan_in = fan_in_of(shape, layout, axis);
    }
  }

  /// Quantizers put several values in an integer, or reorder them, and the tensor does not tell.
  bool is_packed(const std::string& module, const CheckpointWeight& weight) const {
    const DType dtype = weight.tensor.dtype();
    if (dtype != DType::Int8) {
      return dtype == DType::UInt8 || dtype == DType::Int32 || dtype == DType::UInt32;
    }
    if (!method_.empty()) {
      return method_ != "compressed-tensors" && method_ != "bitsandbytes";
    }
    // With no method to go by, it must have nothing beside it that those two would not write.
    constexpr std::array<std::string_view, 8> kPlain = {
        "weight",      "bias", "weight_scale",     "weight_zero_point",
        "input_scale", "SCB",  "input_zero_point", "weight_format"};
    const TensorMap& tensors = checkpoint_->tensors;
    const auto scale = tensors.find(module + ".weight_scale");
    const bool has_block_exponents = scale != tensors.end() && bits_of(scale->second.dtype()) == 8;
    return module == weight.label.name || has_block_exponents ||
           !std::all_of(tensors.lower_bound(module + "."), tensors.lower_bound(module + "/"),
                        [&](const TensorMap::value_type& entry) {
                          return std::ranges::count(kPlain, last_component(entry.first)) != 0;
                        });
  }

  void find_groups(size_t axis, CheckpointWeight& weight) const {
    const Tensor& tensor = weight.tensor;
    const auto zero_point = checkpoint_->tensors.find(weight.label.name + "_zero_point");
    if (tensor.shape()[axis] % 4 != 0) {
      block(weight, Obstacle::AxisLength, describe_axis_length(tensor.shape()[axis]));
    } else if (zero_point != checkpoint_->tensors.end() && !is_all_zeros(zero_point->second)) {
      block(weight, Obstacle::ZeroPoint, "its zero point is not 0, so a stored 0 is not zero");
    } else {
      if (element_format_of(tensor.dtype())) {
        weight.groups = {static_cast<uint64_t>(StridedView::of(tensor.shape()).strides[axis]),
                         axis};
      }
      if (!has_sparse_hardware(tensor.dtype())) {
        block(weight, Obstacle::DType, describe_dense_only(tensor.dtype()));
      }
    }
  }

  /// Blocks the weights that are left alone for what they do, and returns whether this is one.
  bool spare(const std::string& module, Layout layout, CheckpointWeight& weight) const {
    if (layout == Layout::Router || is_router(module)) {
      block(weight, Obstacle::OtherUse, "it chooses among the experts");
    } else if (layout == Layout::Head || names_.head.matches(module)) {
      block(weight, Obstacle::OutputHead, "it belongs to an output head");
    } else if (layout == Layout::Table || names_.embedding.matches(module)) {
      weight.label.role = Role::Embedding;
      block(weight, Obstacle::EmbeddingTable, "it belongs to an embedding");
    } else if (spans_vocabulary(*checkpoint_, module, weight.tensor.shape())) {
      weight.label.role = Role::Embedding;
      block(weight, Obstacle::EmbeddingTable, "it has a row for each token");
    } else if (!input_axis_of(layout) && names_.norm.matches(module)) {
      weight.label.role = Role::Gain;
      block(weight, Obstacle::NotAMatrix, "it is named like a norm");
    } else {
      return false;
    }
    return true;
  }

  bool is_router(const std::string& module) const {
    const size_t gate = ("." + module + ".").rfind(".gate.");
    return names_.router.matches(module) ||
           (gate != std::string::npos &&
            has_prefix(checkpoint_->tensors, module.substr(0, gate) + "experts."));
  }

  const Checkpoint* checkpoint_;
  std::map<std::string, Layout> layouts_;
  std::string method_;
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
