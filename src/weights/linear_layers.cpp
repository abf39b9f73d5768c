#include "weights/linear_layers.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "internal/quant/experts.h"
#include "internal/sparse/targets.h"
#include "internal/tensor/rows.h"
#include "weights/checkpoint_roles.h"

namespace graftwork::weights {
namespace {

// The modules that bring pictures and sound to a language model.
constexpr auto kTowers = std::to_array<std::string_view>({"audio_tower",
                                                          "connector",
                                                          "embed_audio",
                                                          "embed_vision",
                                                          "image_encoder",
                                                          "image_vit",
                                                          "mlp1",
                                                          "mlp_AR",
                                                          "mm_projector",
                                                          "multi_modal_projector",
                                                          "projector",
                                                          "sam_model",
                                                          "vision_backbone",
                                                          "vision_embed_tokens",
                                                          "vision_encoder",
                                                          "vision_model",
                                                          "vision_projector",
                                                          "vision_tower",
                                                          "visual",
                                                          "visual_projection",
                                                          "visual_tokenizer"});

constexpr auto kFusedLayers =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"q_proj", "qkv"},
                                                                  {"k_proj", "qkv"},
                                                                  {"v_proj", "qkv"},
                                                                  {"gate_proj", "gate_up"},
                                                                  {"up_proj", "gate_up"},
                                                                  {"w1", "gate_up"},
                                                                  {"w3", "gate_up"},
                                                                  {"q_a_proj", "qkv_a"},
                                                                  {"kv_a_proj_with_mqa", "qkv_a"},
                                                                  {"wq_a", "qkv_a"},
                                                                  {"wkv_a_with_mqa", "qkv_a"}});

// transformers 5.27 shares, renames or subclasses some Linear layers of these, and then loads them
// without their scales and without an error.
constexpr auto kMisreadTypes = std::to_array<std::string_view>(
    {"dab-detr", "ergo", "gradium_phonon_tts", "ibert", "inkling2_loop_text", "inkling2_text",
     "luke", "molmo3", "pp_doclayout_v3", "ultravbert", "zamba"});

constexpr const char* kOnlyFused = "transformers takes these experts only fused and dense";
constexpr const char* kInATower = "it belongs to a tower for pictures or sound";

/// Empty if the module is in none.
std::string_view tower_of(const std::string& module) {
  const std::vector<std::string_view> components = components_of(module);
  const auto tower = std::ranges::find_first_of(components, kTowers);
  return tower != components.end() ? *tower : std::string_view();
}

struct Matrix {
  std::string name;
  std::string module;
  std::string obstacle;  ///< Empty for an ordinary layer.
  bool can_be_named = false;
  std::optional<size_t> experts;  ///< The fused ones that it is split from.
};

Matrix judge(const CheckpointWeight& weight, const TensorMap& tensors) {
  const std::string& name = weight.label.name;
  Matrix matrix = {name, module_of_weight(name).value_or(name)};
  const bool is_matrix = weight.tensor.shape().size() == 2 && module_of_weight(name);
  const bool is_spared = weight.obstacle == Obstacle::OtherUse ||
                         weight.obstacle == Obstacle::OutputHead ||
                         weight.obstacle == Obstacle::EmbeddingTable;
  const std::string parent = matrix.module.substr(0, matrix.module.rfind('.') + 1);
  if (is_spared) {
    matrix.obstacle = weight.reason;
    matrix.can_be_named = is_matrix && weight.obstacle == Obstacle::OutputHead;
  } else if (!is_matrix || (weight.layout != Layout::Linear && weight.layout != Layout::Unknown)) {
    matrix.obstacle = "it is not the weight of a Linear, and loaders quantize no other";
  } else if (!float_format(weight.tensor.dtype())) {
    matrix.obstacle = "it is " + name_of(weight.tensor.dtype());
  } else if (tensors.contains(parent + "in_proj_weight")) {
    matrix.obstacle = "PyTorch's MultiheadAttention reads it directly";
  } else if (weight.layout == Layout::Unknown || !tower_of(matrix.module).empty()) {
    matrix.obstacle = weight.layout == Layout::Unknown ? "its layout is not known" : kInATower;
    matrix.can_be_named = true;
  }
  return matrix;
}

class LayerChooser {
 public:
  LayerChooser(const DenseView& input, const QuantizeOptions& options)
      : targets_(options.targets), experts_(quant::find_fused_experts(input.checkpoint)) {
    std::set<std::string> fused;
    for (size_t index = 0; index < experts_.size(); ++index) {
      for (const TensorEdit& edit : quant::split_edits(experts_[index])) {
        const std::string& name = *fused.insert(edit.inputs.front()).first;
        for (const auto& [part, tensor] :
             edit.transform->apply({{name, input.checkpoint.tensors.at(name)}}, edit.settings)) {
          matrices_.push_back({.name = part,
                               .module = module_of_weight(part).value_or(part),
                               .obstacle = experts_[index].load_when_split ? "" : kOnlyFused,
                               .can_be_named = true,
                               .experts = index});
        }
      }
    }
    for (const CheckpointWeight& weight : classify_tensors(input.checkpoint)) {
      if (weight.tensor.shape().size() >= 2 && weight.tensor.element_count() != 0 &&
          weight.label.role != Role::Bias && !fused.contains(weight.label.name)) {
        matrices_.push_back(judge(weight, input.checkpoint.tensors));
      }
    }
    lift_defaults();
  }

  LayerChoice choose(const std::vector<std::string>& ignore) {
    NameFilter filter(targets_, ignore);
    LayerChoice choice;
    std::map<size_t, std::set<bool>> of_experts;
    for (const Matrix& matrix : matrices_) {
      const bool is_taken =
          filter.selects(matrix.module,
                         matrix.experts ? experts_[*matrix.experts].module : matrix.name) &&
          matrix.obstacle.empty();
      if (matrix.experts && of_experts[*matrix.experts].insert(is_taken).second && is_taken) {
        std::ranges::copy(quant::split_edits(experts_[*matrix.experts]),
                          std::back_inserter(choice.splits));
      }
      if (is_taken) {
        choice.modules.push_back(matrix.module);
      } else {
        choice.left_dense.push_back(
            {matrix.name, matrix.obstacle.empty() ? "it was not selected" : matrix.obstacle});
      }
    }
    if (std::ranges::count(choice.left_dense, kOnlyFused, &QuantizeReport::LeftDense::reason) !=
        0) {
      choice.warnings.push_back(fmt::format(
          "{}; for vLLM, give the option `targets` Linear and '*.experts.*'", kOnlyFused));
    }
    for (const std::string& pattern : filter.unmatched_patterns()) {
      const std::string cause = fmt::format("'{}' matches no module with a matrix", pattern);
      if (std::ranges::count(targets_, pattern) != 0) {
        throw Error(ErrorCode::NotFound,
                    "the target " + cause + "; use module names, globs or re: patterns");
      }
      if (!pattern.ends_with("lm_head")) {  // It is ignored by habit, and is absent if it is tied.
        choice.warnings.push_back(cause);
      }
    }
    return choice;
  }

 private:
  void lift_defaults() {
    const auto is_ordinary = [](const Matrix& matrix) { return matrix.obstacle.empty(); };
    const auto lift = [](Matrix& matrix) {
      matrix.obstacle = matrix.can_be_named ? "" : matrix.obstacle;
    };
    if (std::ranges::count(targets_, "Linear") !=
        0) {  // As llm-compressor's users write the default.
      std::ranges::replace(targets_, std::string("Linear"), std::string("*"));
    }
    if (std::ranges::none_of(matrices_, is_ordinary)) {  // The tower is the model.
      for (Matrix& matrix : matrices_) {
        matrix.obstacle = matrix.obstacle == kInATower ? "" : matrix.obstacle;
      }
    }
    const std::vector<Matrix> by_default = matrices_;
    for (const std::string& target : targets_) {
      const NamePattern pattern(target);
      const auto is_matched = [&](const Matrix& matrix) {
        return pattern.matches(matrix.module) || pattern.matches(matrix.name);
      };
      const bool is_aimed = std::ranges::none_of(
          by_default, [&](const Matrix& each) { return is_ordinary(each) && is_matched(each); });
      for (Matrix& matrix : matrices_) {
        if (is_aimed && is_matched(matrix)) {
          lift(matrix);
        }
      }
    }
  }

  std::vector<std::string> targets_;
  std::vector<quant::FusedExperts> experts_;
  std::vector<Matrix> matrices_;
};

/// The model has layers under names that the checkpoint lacks: a tied head, or a router that the
/// loader renames.
std::set<std::string> patterns_for_spared_layers(const Checkpoint& checkpoint) {
  std::set<std::string> patterns = {R"(re:(.*\.)?lm_head$)"};
  const LayoutTable table;
  for (const std::string& type : model_types_of(checkpoint.config)) {
    const std::optional<size_t> architecture = table.find_architecture(type);
    for (const std::string_view ending :
         architecture ? table.spared_endings_of(*architecture) : std::vector<std::string_view>()) {
      patterns.insert(fmt::format(
          "re:{}{}$", ending.starts_with('^') ? "" : R"((.*\.)?)",
          absl::StrReplaceAll(ending, {{"^.", ""}, {".", R"(\.)"}, {"#", R"(\d+)"}, {":", ""}})));
    }
  }
  return patterns;
}

/// Loaders rename towers to each other, and the layers inside them. Empty if there is none.
std::string pattern_for_dense_towers(const TensorMap& tensors,
                                     const std::vector<std::string>& modules) {
  std::set<std::string_view> towers(kTowers.begin(), kTowers.end());
  for (const std::string& module : modules) {
    std::ranges::for_each(components_of(module),
                          [&](std::string_view each) { towers.erase(each); });
  }
  const bool has_one = std::ranges::any_of(
      tensors, [&](const auto& entry) { return towers.contains(tower_of(entry.first)); });
  return has_one ? fmt::format(R"(re:(.*\.)?({})(\..*)?$)", fmt::join(towers, "|")) : "";
}

void check_loader(const Checkpoint& checkpoint, const QuantizeOptions& options,
                  std::vector<std::string>& warnings) {
  const std::vector<std::string> types = model_types_of(checkpoint.config);
  const auto misread = std::ranges::find_first_of(types, kMisreadTypes);
  if (misread == types.end()) {
    return;
  }
  const std::string cause =
      fmt::format("transformers loads a quantized '{}' with wrong weights and no error", *misread);
  if (options.targets.empty()) {
    throw Error(ErrorCode::Unsupported,
                cause + "; for another loader, name the layers with the option `targets`");
  }
  warnings.push_back(cause);
}

}  // namespace

LayerChoice choose_linear_layers(const DenseView& input, const QuantizeOptions& options) {
  LayerChoice choice = LayerChooser(input, options).choose(options.ignore);
  check_loader(input.checkpoint, options, choice.warnings);
  if (choice.modules.empty()) {
    const auto bytes_of = [&](const QuantizeReport::LeftDense& each) {
      const auto tensor = input.checkpoint.tensors.find(each.name);
      return std::pair(each.name.find("emb") == std::string::npos &&
                           each.reason.find("emb") == std::string::npos,
                       tensor != input.checkpoint.tensors.end() ? tensor->second.byte_size() : 0);
    };
    const auto largest = std::ranges::max_element(choice.left_dense, {}, bytes_of);
    if (largest == choice.left_dense.end()) {
      throw Error(ErrorCode::Unsupported, "has no matrix to quantize");
    }
    const bool is_unknown = largest->reason.ends_with("not known");
    throw Error(
        ErrorCode::Unsupported,
        fmt::format("cannot be quantized, nor can any other: {}{}", largest->reason,
                    is_unknown ? "; if it is a Linear, name it with the option `targets`" : ""),
        {}, describe("tensor", largest->name));
  }
  return choice;
}

std::vector<std::string> list_ignored(const Checkpoint& checkpoint,
                                      const std::vector<std::string>& modules) {
  const auto spares_them = [&](const std::string& text) {
    const NamePattern pattern(text);
    return std::ranges::none_of(modules,
                                [&](const std::string& module) { return pattern.matches(module); });
  };
  const std::set<std::string> quantized(modules.begin(), modules.end());
  std::set<std::string> patterns = patterns_for_spared_layers(checkpoint);
  patterns.insert(pattern_for_dense_towers(checkpoint.tensors, modules));
  patterns.erase("");
  std::vector<std::string> dense;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const std::string module = name.substr(0, name.rfind('.'));
    if (tensor.shape().size() == 2 && module_of_weight(name) && !quantized.contains(module)) {
      dense.push_back(module);
    } else if (tensor.shape().size() == 2 && !module_of_weight(name)) {
      dense.push_back(name);  // A loader may make a Linear of it.
    } else if (tensor.shape().size() == 3 && module.ends_with("experts")) {
      patterns.insert(
          fmt::format(R"(re:(.*\.)?{}(\..*)?$)",
                      absl::StrReplaceAll(module.substr(module.find('.') + 1), {{".", R"(\.)"}})));
    }
  }
  std::vector<std::string> ignored = sparse::config_targets(dense, checkpoint.tensors);
  if (!quantized.contains("lm_head") && std::ranges::count(ignored, "lm_head") == 0) {
    ignored.insert(ignored.begin(), "lm_head");
  }
  std::ranges::copy_if(patterns, std::back_inserter(ignored), [&](const std::string& pattern) {
    return std::ranges::count(ignored, pattern) == 0 && spares_them(pattern);
  });
  return ignored;
}

std::string fused_name_of(const std::string& module) {
  const auto* const fused = std::ranges::find(
      kFusedLayers, last_component(module), &std::pair<std::string_view, std::string_view>::first);
  return fused != kFusedLayers.end()
             ? fmt::format("{}({})", module.substr(0, module.rfind('.') + 1), fused->second)
             : module;
}

}  // namespace graftwork::weights
