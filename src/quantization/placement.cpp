#include "quantization/placement.h"

#include <algorithm>
#include <ranges>

#include "internal/formats/onnx/schema.h"

namespace graftwork::quantization {
namespace {

class Placer {
 public:
  Placer(const Model& model, const Inference& facts, std::span<const Weight* const> weights)
      : facts_(&facts), nodes_(nodes_in_order(*model.graph)) {
    for (const Weight* const weight : weights) {
      if (weight->kind == Kind::Convolution && weight->precision.inputs == Inputs::Static) {
        for (const Weight::Use& use : weight->uses) {
          convolutions_.insert(use.node);
          conv_inputs_.insert(use.input);
        }
      }
    }
  }

  /// The skip input alone, so that the sum fuses into the convolution.
  Placement for_tensorrt() && {
    for (const Node* const node : nodes_) {
      for (size_t slot = 0; slot < 2 && node->is("Add") && carries_integers(*node); ++slot) {
        const Value* const sums = node->input(slot);
        if (convolutions_.contains(sums->producer()) && sums->uses().size() == 1) {
          placement_.inputs[node] = {1 - slot};
          placement_.values.push_back(node->input(1 - slot));
          break;
        }
      }
    }
    return std::move(placement_);
  }

  /// Sums, pools and joins stay in integers on the way from one convolution to another.
  Placement for_onnx_runtime() && {
    std::unordered_set<const Value*> wanted = conv_inputs_;
    for (const Node* const node : nodes_ | std::views::reverse) {
      if (carries_integers(*node) && wanted.contains(result_of(*node))) {
        wanted.insert(node->inputs().begin(), node->inputs().end());
      }
    }
    const auto is_result = [&](const Value* value) { return placement_.results.contains(value); };
    const auto is_rounded = [&](const Value* value) {
      return is_result(value) || conv_inputs_.contains(value);
    };
    for (const Node* const node : nodes_) {
      if (convolutions_.contains(node)) {
        add_result(*node);
      } else if (carries_integers(*node) && wanted.contains(result_of(*node)) &&
                 std::ranges::all_of(node->inputs(), is_rounded) &&
                 std::ranges::any_of(node->inputs(), is_result)) {
        add_result(*node);
        for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
          placement_.inputs[node].push_back(slot);
        }
      }
    }
    return std::move(placement_);
  }

 private:
  bool carries_integers(const Node& node) const {
    const auto is_constant = [&](const Value* input) {
      return facts_->fact(input).constant.has_value();
    };
    return (node.is("Add") || node.is("MaxPool") || node.is("Concat")) &&
           node.outputs().size() == 1 && !names_a_plugin(node) &&
           std::ranges::none_of(node.inputs(), is_constant);
  }

  /// Rounding to a range that starts at 0 does the work of such a node.
  bool cuts_at_zero(const Node& node) const {
    const std::optional<Tensor>& low = facts_->fact(node.input(1)).constant;
    return !names_a_plugin(node) &&
           (node.is("Relu") ||
            (node.is("Clip") && low && low->leading_numbers(2) == std::vector{0.0} &&
             (node.input(2) == nullptr || facts_->fact(node.input(2)).constant)));
  }

  const Value* result_of(const Node& node) const {
    const Value* const value = node.output(0);
    const Node* const user = value->uses().size() == 1 ? value->uses().front().node : nullptr;
    const bool is_fused = user != nullptr && &user->graph() == &node.graph() &&
                          (node.is("Conv") || node.is("Add")) && cuts_at_zero(*user);
    return is_fused ? user->output(0) : value;
  }

  void add_result(const Node& node) {
    const Value* const result = result_of(node);
    placement_.results.insert(result);
    placement_.values.push_back(result);
    if (result->producer() != &node) {
      placement_.activations.insert(result->producer());
    }
  }

  const Inference* facts_;
  std::vector<Node*> nodes_;
  std::unordered_set<const Node*> convolutions_;
  std::unordered_set<const Value*> conv_inputs_;
  Placement placement_;
};

}  // namespace

Placement place_quantizers(const Model& model, const Inference& facts, const Recipe& recipe,
                           std::span<const Weight* const> weights) {
  Placer placer(model, facts, weights);
  return recipe.is_for_tensorrt() ? std::move(placer).for_tensorrt()
                                  : std::move(placer).for_onnx_runtime();
}

}  // namespace graftwork::quantization
