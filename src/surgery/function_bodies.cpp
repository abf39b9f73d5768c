#include "internal/surgery/function_bodies.h"

#include <algorithm>
#include <map>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/analysis/evaluation.h"

namespace graftwork {
namespace {

constexpr std::string_view kParameterizedDomain = "parameterized:";

/// What holds for a value of either type.
ValueType common_type(ValueType left, const ValueType& right) {
  if (left.dtype != right.dtype || !left.other.empty() || !right.other.empty()) {
    return {};
  }
  if (!left.shape || !right.shape || left.shape->size() != right.shape->size()) {
    return {.dtype = left.dtype};
  }
  for (size_t axis = 0; axis < left.shape->size(); ++axis) {
    Dimension& own = (*left.shape)[axis];
    const Dimension& other = (*right.shape)[axis];
    own = own.size == other.size && own.symbol == other.symbol ? own : Dimension();
  }
  return left;
}

template <typename Visit>
void for_each_node_within(Graph& root, const Visit& visit) {
  for (const Graph* const graph : graphs_within(root)) {
    for (Node& node : graph->nodes()) {
      visit(node);
    }
  }
}

/// A function's body has no initializers.
void turn_initializers_into_nodes(Graph& body) {
  Node* const first = body.nodes().first;
  for (Value* const value : body.values()) {
    if (const Constant* const constant = value->initializer()) {
      const std::string name = value->name();
      Node& node = body.add_node({.type = "Constant"}, {}, first);
      node.add_attribute({"value", *constant});
      body.rename(*value, name + '\0');
      node.set_output(0, &body.add_value(name));
      value->replace_uses_with(*node.output(0));
      body.erase(*value);
    }
  }
}

class BodyEditor {
 public:
  explicit BodyEditor(Model& model) : model_(&model), table_(function_table(model)) {}

  void run(const std::function<void(Model&)>& edit) {
    note_calls(*model_);
    for (Function* const function : callers_first()) {
      const std::vector<ValueType> declared =
          exchange_input_types(*function->body, argument_types_[function->id]);
      Model body = as_model(*function);
      note_calls(body);
      edit(body);
      put_back(body, *function);
      exchange_input_types(*function->body, declared);
    }
  }

 private:
  std::vector<Function*> callers_first() const {
    std::map<Operator, size_t> calls;
    for (const Function& function : model_->functions) {
      for_each_node_within(*function.body, [&](const Node& node) { ++calls[node.op]; });
    }
    std::vector<Function*> order;
    for (Function& function : model_->functions) {
      if (calls[function.id] == 0) {
        order.push_back(&function);
      }
    }
    for (size_t index = 0; index < order.size(); ++index) {
      for_each_node_within(*order[index]->body, [&](const Node& node) {
        if (const auto callee = table_.find(node.op);
            callee != table_.end() && --calls[node.op] == 0) {
          order.push_back(&model_->functions[callee->second - model_->functions.data()]);
        }
      });
    }
    return order;
  }

  void note_calls(const Model& caller) {
    if (caller.functions.empty()) {
      return;
    }
    const Evaluation facts(caller, {.allows_zero_trip_loops = true});
    for_each_node_within(*caller.graph, [&](const Node& node) {
      const auto callee = table_.find(unhidden(node.op));
      if (callee == table_.end()) {
        return;
      }
      const auto [types, is_first] = argument_types_.try_emplace(callee->first);
      types->second.resize(callee->second->body->inputs().size());
      for (size_t slot = 0; slot < types->second.size(); ++slot) {
        const ValueType given = declarable(facts.fact(node.input(slot)).type);
        types->second[slot] = common_type(given, is_first ? given : types->second[slot]);
      }
    });
  }

  static std::vector<ValueType> exchange_input_types(const Graph& body,
                                                     std::vector<ValueType> types) {
    types.resize(body.inputs().size());
    for (size_t slot = 0; slot < types.size(); ++slot) {
      std::swap(body.inputs()[slot]->type, types[slot]);
    }
    return types;
  }

  Model as_model(Function& function) const {
    Model body = {.format_version = model_->format_version,
                  .opsets = function.opsets,
                  .origin = model_->origin};
    for (const auto& [id, callee] : functions_called_by(*function.body, table_)) {
      body.functions.push_back(GraphCopier().copy_function(*callee));
    }
    body.graph = std::move(function.body);
    for_each_node_within(*body.graph, [&](Node& node) {
      if (std::ranges::any_of(node.attributes(),
                              [](const Attribute& each) { return !each.reference.empty(); })) {
        node.op.domain.insert(0, kParameterizedDomain);
      }
    });
    return body;
  }

  static void put_back(Model& body, Function& function) {
    for_each_node_within(*body.graph, [](Node& node) { node.op = unhidden(node.op); });
    turn_initializers_into_nodes(*body.graph);
    function.body = std::move(body.graph);
    function.opsets = std::move(body.opsets);
  }

  Model* model_;
  FunctionTable table_;
  std::map<Operator, std::vector<ValueType>> argument_types_;
};

}  // namespace

Operator unhidden(Operator op) {
  if (op.domain.starts_with(kParameterizedDomain)) {
    op.domain.erase(0, kParameterizedDomain.size());
  }
  return op;
}

void edit_function_bodies(Model& model, const std::function<void(Model&)>& edit) {
  BodyEditor(model).run(edit);
}

}  // namespace graftwork
