#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/onnx/schema.h"
#include "internal/plugin/nodes.h"

namespace graftwork {
namespace {

/// Fallbacks of one plugin that differ in nothing but the values of attributes.
struct FallbackGroup {
  struct Member {
    Function* function;
    std::vector<Node*> calls;
  };

  std::vector<Member> members;
  size_t call_count = 0;
};

std::string attribute_bytes(const Attribute& attribute) {
  return to_bytes({.defaults = {attribute}});
}

class FallbackSeparator {
 public:
  explicit FallbackSeparator(Model& model) : model_(&model) {
    for (const Function& function : model.functions) {
      function_names_.insert(function.id.type);
      names_.insert(function.id.type);
    }
    const FunctionTable functions = function_table(model);
    for (const Graph* const graph : all_graphs(model)) {
      for (Node& node : graph->nodes()) {
        names_.insert(node.op.type);
        if (names_a_plugin(node)) {
          plugin_names_.insert(node.op.type);
        }
        if (functions.contains(node.op)) {
          calls_[node.op].push_back(&node);
        } else {
          bodiless_.insert(node.op.type);
          node.op.overload = names_a_plugin(node) ? "" : node.op.overload;
        }
      }
    }
  }

  std::vector<std::string> run() && {
    // In the model's order, which has a fallback before those that call it.
    std::vector<std::string> order;
    std::map<std::string, std::vector<Function*>> fallbacks;
    for (Function& function : model_->functions) {
      const std::string name = function.id.type;
      const auto is_plugin_node = [](const Node* call) { return names_a_plugin(*call); };
      if (is_fallback(function) || std::ranges::any_of(calls_[function.id], is_plugin_node)) {
        if (!fallbacks.contains(name)) {
          order.push_back(name);
        }
        fallbacks[name].push_back(&function);
      } else if (plugin_names_.contains(name)) {
        rename(function, calls_[function.id], {free_name(name), function.id.domain});
      }
    }
    for (const std::string& name : order) {
      separate(fallbacks.at(name));
    }
    std::erase_if(model_->functions,
                  [&](const Function& function) { return merged_.contains(function.body.get()); });
    return std::move(warnings_);
  }

 private:
  std::string free_name(const std::string& stem) {
    std::string name;
    size_t& number = last_numbers_.try_emplace(stem, 1).first->second;
    do {
      name = fmt::format("{}_{}", stem, ++number);
    } while (!names_.insert(name).second);
    function_names_.insert(name);
    return name;
  }

  void rename(Function& function, const std::vector<Node*>& calls, const Operator& id) {
    function.id = id;
    for (Node* const call : calls) {
      if (call->op.domain != id.domain) {
        import_beside(call->op.domain, id.domain);
      }
      call->op = id;
    }
  }

  /// A function that calls another must import its domain.
  void import_beside(const std::string& old_domain, const std::string& domain) {
    for (Function& function : model_->functions) {
      if (find_opset_version(function.opsets, old_domain) &&
          !find_opset_version(function.opsets, domain)) {
        function.opsets.push_back({domain, find_opset_version(model_->opsets, domain).value_or(1)});
      }
    }
  }

  /// The attributes whose values a call may supply. TensorRT does not pass one on to a subgraph or
  /// to another function.
  std::vector<Attribute*> open_attributes(const Function& function) const {
    std::vector<Attribute*> open;
    for (Node& node : function.body->nodes()) {
      if (!is_default_domain(node.op.domain) && function_names_.contains(node.op.type)) {
        continue;
      }
      for (Attribute& attribute : node.attributes()) {
        const bool is_plain = !std::holds_alternative<std::monostate>(attribute.value) &&
                              attribute.all<Graph*>().empty();
        if (is_plain || attribute.reference.starts_with(kFallbackAttribute)) {
          open.push_back(&attribute);
        }
      }
    }
    return open;
  }

  std::string outline_of(const Function& function) const {
    Function outline = GraphCopier().copy_function(function);
    outline.id = {};
    outline.parameters.clear();
    for (Attribute* const attribute : open_attributes(outline)) {
      *attribute = as_reference(*attribute, std::string(kFallbackAttribute));
    }
    return to_bytes(outline);
  }

  /// The most used first.
  std::vector<FallbackGroup> group(const std::vector<Function*>& functions) {
    std::vector<FallbackGroup> groups;
    std::map<std::string, size_t> places;
    for (Function* const function : functions) {
      const std::string outline = functions.size() > 1 ? outline_of(*function) : "";
      const size_t place = places.try_emplace(outline, groups.size()).first->second;
      groups.resize(std::max(groups.size(), place + 1));
      groups[place].members.push_back({function, calls_[function->id]});
      groups[place].call_count += calls_[function->id].size();
    }
    std::ranges::stable_sort(groups, std::greater<>(), &FallbackGroup::call_count);
    return groups;
  }

  /// For each open attribute, the name under which the calls will supply it, or nothing if all the
  /// members agree on its value.
  std::vector<std::string> name_differences(const FallbackGroup& group) const {
    const std::vector<Attribute*> first = open_attributes(*group.members.front().function);
    std::vector<std::string> names(first.size());
    for (const FallbackGroup::Member& member : group.members) {
      const std::vector<Attribute*> own = open_attributes(*member.function);
      for (size_t index = 0; index < own.size(); ++index) {
        if (names[index].empty() &&
            (!own[index]->reference.empty() ||
             attribute_bytes(*own[index]) != attribute_bytes(*first[index]))) {
          names[index] = fmt::format("{}{}", kFallbackAttribute, index);
        }
      }
    }
    return names;
  }

  static void supply(Node& call, const std::vector<Attribute*>& open,
                     const std::vector<std::string>& names) {
    for (size_t index = 0; index < open.size(); ++index) {
      if (!names[index].empty() && open[index]->reference.empty()) {
        call.set_attribute({.name = names[index], .value = open[index]->value});
      }
    }
  }

  /// The first member's function then serves the calls of all. An attribute's name follows from
  /// its place, so one that a call supplies already keeps its name.
  void merge(const FallbackGroup& group) {
    const std::vector<std::string> names = name_differences(group);
    Function& kept = *group.members.front().function;
    const auto declare = [&](const std::string& parameter) {
      if (std::ranges::count(kept.parameters, parameter) == 0) {
        kept.parameters.push_back(parameter);
      }
    };
    for (const auto& [function, calls] : group.members) {
      const std::vector<Attribute*> open = open_attributes(*function);
      for (Node* const call : calls) {
        supply(*call, open, names);
      }
      if (function != &kept) {
        std::ranges::for_each(function->parameters, declare);
        merged_.insert(function->body.get());
      }
    }
    const std::vector<Attribute*> open = open_attributes(kept);
    for (size_t index = 0; index < open.size(); ++index) {
      if (!names[index].empty()) {
        *open[index] = as_reference(*open[index], names[index]);
        declare(names[index]);
      }
    }
  }

  /// What TensorRT would take for a fallback of that name; empty if nothing.
  std::string rival_of(const std::string& name) const {
    if (is_standard_operator({.type = name})) {
      return "the name of an ONNX operator, which TensorRT would run instead of the fallback";
    }
    return bodiless_.contains(name) ? "the name of nodes that must not run this fallback" : "";
  }

  void separate(const std::vector<Function*>& functions) {
    const Operator plugin = {functions.front()->id.type, functions.front()->id.domain};
    std::string rival = rival_of(plugin.type);
    for (const FallbackGroup& each : group(functions)) {
      if (each.members.size() > 1) {
        merge(each);
      }
      const Operator id = {rival.empty() ? plugin.type : free_name(plugin.type), plugin.domain};
      for (const auto& [function, calls] : each.members) {
        rename(*function, calls, id);
      }
      if (rival.empty()) {
        rival = "the name of another fallback, and TensorRT keeps one for each name";
      } else {
        warnings_.push_back(fmt::format(
            "'{0}' is {1}; so {2} got the operator '{3}'. Register the plugin under that name too, "
            "or leave the fallbacks out, for it to run there",
            plugin.type, rival, count_of(each.call_count, "node"), id.type));
      }
    }
  }

  Model* model_;
  std::map<Operator, std::vector<Node*>> calls_;  ///< By the operator that they had at the start.
  std::set<std::string> names_;                   ///< Of all operators and functions.
  std::set<std::string> function_names_;
  std::set<std::string> plugin_names_;
  std::set<std::string> bodiless_;
  std::map<std::string, size_t> last_numbers_;
  std::set<const Graph*> merged_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<std::string> separate_fallbacks(Model& model) { return FallbackSeparator(model).run(); }

}  // namespace graftwork
