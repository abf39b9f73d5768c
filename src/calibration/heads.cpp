#include "calibration/heads.h"

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "internal/base/name_filter.h"

namespace graftwork::calibration {
namespace {

bool is_among(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op.type) != types.end();
}

class HeadFinder {
 public:
  HeadFinder(const Model& model, const std::vector<ConstantInfo>& constants) {
    std::vector<Value*> product_inputs;
    std::vector<Value*> scores;
    const NamePattern score_name("re:(?i).*(logit|score)");
    for (const Node& node : model.graph->nodes()) {
      // An operator of another domain may be a fused layer, or a function that holds one.
      if (!is_default_domain(node.op.domain) ||
          is_among(node, {"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "Attention", "RNN",
                          "GRU", "LSTM", "Loop", "Scan"})) {
        std::ranges::copy(values_read_by(node), std::back_inserter(product_inputs));
      } else if (is_among(node, {"Softmax", "LogSoftmax", "ArgMax"})) {
        scores.push_back(node.input(0));
      }
    }
    std::ranges::copy_if(model.graph->outputs(), std::back_inserter(scores),
                         [&](const Value* output) { return score_name.matches(output->name()); });
    inner_ = nodes_behind(product_inputs);
    scoring_ = nodes_behind(scores);
    for (const ConstantInfo& info : constants) {
      const Shape& shape = info.tensor().shape();
      if (info.role == Role::Embedding && shape.size() == 2 && shape[0] > shape[1]) {
        vocabulary_ = std::max(vocabulary_, shape[0]);
      }
    }
  }

  bool is_head(const Layer& layer) const {
    return std::ranges::all_of(layer.uses, [&](const Layer::Use& use) {
      return !inner_.contains(use.node) &&
             (scoring_.contains(use.node) || layer.output_width() == vocabulary_ ||
              head_name_.matches(layer.label.name) || head_name_.matches(use.node->name()));
    });
  }

 private:
  NamePattern head_name_{R"(re:(?i)(.*[./_])?(heads?|classifier|logits|fc)([./:]|$))"};
  std::unordered_set<const Node*> inner_;    ///< Another layer reads what they compute.
  std::unordered_set<const Node*> scoring_;  ///< They lead to something that is known as scores.
  int64_t vocabulary_ = -1;
};

}  // namespace

std::vector<Layer> take_out_heads(const Model& model, const std::vector<ConstantInfo>& constants,
                                  const std::vector<std::string>& include,
                                  std::vector<Layer>& layers) {
  const HeadFinder finder(model, constants);
  std::vector<NamePattern> aimed_at_heads;
  for (const std::string& text : include) {
    const NamePattern pattern(text);
    if (std::ranges::all_of(layers, [&](const Layer& layer) {
          return !pattern.matches(layer.label.name) || finder.is_head(layer);
        })) {
      aimed_at_heads.push_back(pattern);
    }
  }
  std::vector<Layer> heads;
  std::erase_if(layers, [&](const Layer& layer) {
    const auto names_it = [&](const NamePattern& pattern) {
      return pattern.matches(layer.label.name);
    };
    const bool is_spared = finder.is_head(layer) && std::ranges::none_of(aimed_at_heads, names_it);
    if (is_spared) {
      heads.push_back(layer);
    }
    return is_spared;
  });
  return heads;
}

}  // namespace graftwork::calibration
