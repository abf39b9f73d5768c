#include "engine/refusal_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "internal/analysis/shapes.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/runtime/repeats.h"
#include "internal/surgery/part.h"

namespace graftwork::engine {
namespace {

constexpr std::string_view kLabel = "graftwork_node_";

constexpr uint64_t kLargestTellingConstant = 1024;

/// All that a runtime can judge a node by, if it looks no further.
std::string signature_of(const Node& node, const Inference& facts) {
  std::string signature = form_of(node, facts);
  for (const Value* const input : node.inputs()) {
    const std::optional<Tensor>& constant = facts.fact(input).constant;
    if (constant && constant->byte_size() <= kLargestTellingConstant &&
        (is_integer(constant->dtype()) || constant->element_count() <= limits::kRank)) {
      signature += constant->source()->read_string(0, constant->byte_size());
    }
  }
  return signature;
}

class RefusalSearch {
 public:
  RefusalSearch(const Model& model, const Inference& facts, const Attempt& attempt,
                const Reasons& suspects)
      : model_(&model), facts_(&facts), attempt_(&attempt), suspects_(&suspects) {
    for (const Node& node : model.graph->nodes()) {
      remaining_.push_back(&node);
    }
  }

  Refusals run() && {
    std::vector<Complaint> complaints = try_nodes(copy_model(*model_), remaining_);
    const std::string first = complaints.empty() ? "" : complaints.front().text;
    bool is_whole = true;
    while (!complaints.empty()) {
      // The whole model may fail for something that its nodes, as a part, do not have.
      if (!refuse_named(complaints) && (!is_whole || !try_first(remaining_.size()).empty())) {
        bisect(complaints);
      } else if (result_.nodes.empty()) {
        result_.of_the_model = first;
        break;
      }
      is_whole = false;
      complaints = try_first(remaining_.size());
    }
    return std::move(result_);
  }

 private:
  /// Names need not be given or unique, so each node goes by the place of the one that holds it.
  std::vector<Complaint> try_nodes(Model model, std::span<const Node* const> nodes) {
    tried_.assign(nodes.begin(), nodes.end());
    auto labelled = std::make_unique<Graph>();
    size_t place = 0;
    size_t count = 0;
    GraphCopier copier;
    copier.node_name = [&](const std::string& /*name*/, const Graph& into) {
      place += &into == labelled.get() ? 1 : 0;
      return fmt::format("{}{}_{}", kLabel, place - 1, count++);
    };
    copier.copy_graph(*model.graph, *labelled);
    model.graph = std::move(labelled);
    return (*attempt_)(model);
  }

  std::vector<Complaint> try_first(size_t count) {
    const std::span<const Node* const> nodes = std::span(remaining_).first(count);
    const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
    std::vector<TypedValue> inputs;
    std::vector<TypedValue> outputs;
    std::unordered_set<const Value*> seen;
    for (const Node* const node : nodes) {
      for (Value* const value : values_read_by(*node)) {
        if (!inside.contains(value->producer()) && !is_stored(*value) &&
            seen.insert(value).second) {
          inputs.push_back({value, type_of(*value)});
        }
      }
      for (Value* const value : node->outputs()) {
        if (value != nullptr && leaves(*value, inside) && type_of(*value).is_known()) {
          outputs.push_back({value, type_of(*value)});
        }
      }
    }
    return outputs.empty() ? std::vector<Complaint>()
                           : try_nodes(copy_part(*model_, nodes, inputs, outputs), nodes);
  }

  static bool is_stored(const Value& value) {
    return value.initializer() != nullptr || value.sparse_initializer() != nullptr;
  }

  ValueType type_of(const Value& value) const {
    return with_inferred(declared_type(value), facts_->fact(&value).type);
  }

  /// A cut just behind a quantizer or a constant would itself be refused.
  bool leaves(const Value& value, const std::unordered_set<const Node*>& inside) const {
    const Node& producer = *value.producer();
    if (is_graph_output(value) || producer.is("QuantizeLinear") || producer.is("Constant")) {
      return is_graph_output(value);
    }
    return std::ranges::any_of(value.uses(), [&](const Use& use) {
      return !inside.contains(enclosing_node(use.node, *model_->graph));
    });
  }

  bool refuse_named(const std::vector<Complaint>& complaints) {
    static const std::regex kPlace(std::string(kLabel) + R"((\d+)_\d+)");
    std::vector<std::pair<const Node*, std::string>> named;
    for (const auto& [text, place] : complaints) {
      if (std::smatch found; std::regex_search(place, found, kPlace)) {
        named.emplace_back(tried_.at(to_number<size_t>(found.str(1)).value_or(0)), text);
      }
    }
    const bool names_a_suspect = std::ranges::any_of(
        named, [&](const auto& each) { return suspects_->contains(each.first); });
    for (const auto& [node, text] : named) {
      if (!names_a_suspect || suspects_->contains(node)) {
        refuse(*node, text);
      }
    }
    return !named.empty();
  }

  /// All the remaining nodes together fail, with these complaints.
  void bisect(std::vector<Complaint> complaints) {
    size_t good = 0;
    size_t bad = remaining_.size();
    while (bad - good > 1) {
      const size_t middle = good + (bad - good) / 2;
      std::vector<Complaint> found = try_first(middle);
      (found.empty() ? good : bad) = middle;
      complaints = found.empty() ? complaints : std::move(found);
    }
    refuse(*remaining_.at(good), complaints.front().text);
  }

  void refuse(const Node& node, const std::string& text) {
    static const std::regex kQuoted("'?" + std::string(kLabel) + R"(\d+_\d+'?)");
    const std::string said = std::regex_replace(text, kQuoted, "(the node)");
    const std::string signature = signature_of(node, *facts_);
    std::unordered_set<const Node*> gone;
    const auto lacks_a_type = [&](const Value* value) {
      const ValueType type = type_of(*value);
      return gone.contains(value->producer()) && type.other.empty() &&
             (type.dtype == DType::Undefined || !type.shape);
    };
    const auto is_alike = [&](const Node* each) {
      return each->op == node.op && suspects_->contains(each) == suspects_->contains(&node) &&
             signature_of(*each, *facts_) == signature;
    };
    std::erase_if(remaining_, [&](const Node* each) {
      if (is_alike(each)) {
        result_.nodes.emplace(each, said);
      } else if (std::ranges::any_of(values_read_by(*each), lacks_a_type)) {
        result_.untried.push_back(each);
      } else {
        return false;
      }
      return gone.insert(each).second;
    });
    result_.nodes.emplace(&node, said);  // Another complaint may have put it among the untried.
    std::erase(result_.untried, &node);
  }

  const Model* model_;
  const Inference* facts_;
  const Attempt* attempt_;
  const Reasons* suspects_;
  std::vector<const Node*> remaining_;
  std::vector<const Node*> tried_;  ///< In the latest attempt.
  Refusals result_;
};

}  // namespace

Refusals search_refusals(const Model& model, const Inference& facts, const Attempt& attempt,
                         const Reasons& suspects) {
  return RefusalSearch(model, facts, attempt, suspects).run();
}

}  // namespace graftwork::engine
