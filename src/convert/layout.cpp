#include "convert/layout.h"

#include <algorithm>
#include <map>

#include "convert/turns.h"
#include "graftwork/graph/edit.h"
#include "internal/analysis/shapes.h"
#include "internal/tensor/view.h"

namespace graftwork::convert {
namespace {

Integers order_of(const Node* node) {
  return node != nullptr && node->is("Transpose") ? node->attribute_or<Integers>("perm", {})
                                                  : Integers();
}

bool puts_channels_last(const Integers& order) {
  return order.size() > 2 && order == channels_last_order(order.size());
}

class Sweep {
 public:
  explicit Sweep(Model& model) : names_(model), types_(infer_shapes(model)) {}

  void run(Graph& graph) {
    graph_ = &graph;
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) {
      nodes.push_back(&node);
    }
    for (Node* const node : nodes) {
      if (node->is("Transpose")) {
        simplify_transpose(*node);
      } else if (const Integers order = order_to_pass(*node); !order.empty()) {
        pass(*node, order);
      }
    }
  }

  void replace_idle_transposes(const Graph& graph) {
    for (Node& node : graph.nodes()) {
      if (node.is("Transpose")) {
        make_reshape(node);
      }
    }
  }

 private:
  const ValueType& type_of(const Value* value) const { return types_->fact(value).type; }

  Value* add_constant(Graph& graph, const std::string& name, const Tensor& tensor) {
    Value& value = graph.add_initializer(names_.fresh(name), {.tensor = tensor});
    types_->assume(value, tensor);
    return &value;
  }

  void set_list(Node& node, size_t slot, const Integers& list) {
    node.set_input(slot, add_constant(node.graph(), node.output(0)->name() + "/list",
                                      Tensor::from_integers(list)));
  }

  Node& add_node(Node& before, const std::string& type, Value* input) {
    Node& node = before.graph().add_node({.type = type}, {}, &before);
    node.set_input(0, input);
    node.set_output(0, &before.graph().add_value(names_.fresh(input->name() + "/" + type)));
    return node;
  }

  /// A transposition that moves only axes of size 1 is a Reshape, which costs nothing.
  bool make_reshape(Node& node) {
    const Integers order = order_of(&node);
    const auto& shape = type_of(node.input(0)).shape;
    if (!shape || shape->size() != order.size()) {
      return false;
    }
    Integers sizes;
    Integers moved;
    for (const int64_t axis : order) {
      const Dimension& dimension = shape->at(axis);
      const bool stays = axis == std::ssize(sizes);
      sizes.push_back(dimension.size.value_or(stays ? 0 : -1));
      if (dimension.size != 1) {
        moved.push_back(axis);
      }
      if (dimension.size == 0 || sizes.back() == -1) {
        return false;
      }
    }
    if (!std::ranges::is_sorted(moved)) {
      return false;
    }
    node.op.type = "Reshape";
    node.remove_attribute("perm");
    set_list(node, 1, sizes);
    return true;
  }

  void simplify_transpose(Node& node) {
    const Node* const earlier = node.input(0)->producer();
    const Integers order = order_of(&node);
    if (!order.empty() && order_of(earlier).size() == order.size()) {
      node.set_attribute({"perm", picked(order_of(earlier), order)});
      node.set_input(0, earlier->input(0));
    }
    if (!order.empty() && std::ranges::is_sorted(order_of(&node))) {
      node.op.type = "Identity";
      node.remove_attribute("perm");
      if (!is_graph_output(*node.output(0))) {
        node.output(0)->replace_uses_with(*node.input(0));
      }
    } else if (!order.empty() && !puts_channels_last(order_of(&node)) && !make_reshape(node)) {
      transposed_.emplace(std::pair(node.input(0), order_of(&node)), node.output(0));
    }
  }

  /// The order of the Transpose that makes one of the node's data inputs; empty if none does.
  static Integers order_to_pass(const Node& node) {
    for (const Value* const input : node.inputs().first(count_data_inputs(node))) {
      if (const Integers order = order_of(input != nullptr ? input->producer() : nullptr);
          puts_channels_last(order)) {
        return order;
      }
    }
    return {};
  }

  bool has_been_turned(const Value* value, const Integers& order) const {
    const auto known = transposed_.find({value, inverse_of(order)});
    return known != transposed_.end() && &known->second->graph() == graph_;
  }

  /// Whether an operand can have its channels first without one more Transpose than there would be.
  bool is_free_to_turn(const Value* value, const Integers& order) const {
    const auto& shape = type_of(value).shape;
    if (value == nullptr || order_of(value->producer()) == order || has_been_turned(value, order)) {
      return true;
    }
    const auto is_long = [](const Dimension& dimension) { return dimension.size != 1; };
    return shape && shape->size() <= order.size() &&
           (types_->fact(value).constant || std::ranges::none_of(*shape, is_long) ||
            (shape->size() == order.size() &&
             std::none_of(shape->begin() + 1, shape->end() - 1, is_long)));
  }

  /// The operand with its channels first, for `user`.
  Value* turned(Value* value, const Integers& order, Node& user) {
    const Integers back = inverse_of(order);
    if (value == nullptr || order_of(value->producer()) == order) {
      return value == nullptr ? nullptr : value->producer()->input(0);
    }
    const auto known = transposed_.find({value, back});
    if (known != transposed_.end() &&
        (&known->second->graph() == &user.graph() || known->second->initializer() != nullptr)) {
      return known->second;
    }
    const std::optional<Shape> shape = type_of(value).fixed_shape();
    if (shape && count_elements(*shape) == 1) {
      return value;
    }
    if (const std::optional<Tensor> tensor = types_->fact(value).constant) {
      Shape whole = tensor->shape();
      whole.insert(whole.begin(), order.size() - whole.size(), 1);
      return transposed_[{value, back}] =
                 add_constant(value->graph(), value->name(),
                              transpose_tensor(reshape_tensor(*tensor, whole), back));
    }
    Node& node = add_node(user, "Transpose", value);
    node.set_attribute({"perm", back});
    types_->infer_new(node);
    make_reshape(node);
    return node.output(0);
  }

  /// Gives the node's results new values, from which Transposes make the old ones.
  void transpose_results(Node& node, const Integers& order) {
    const Graph::NodeIterator following = ++Graph::NodeIterator(&node);
    Node* const next = following == Graph::NodeRange::end() ? nullptr : &*following;
    for (size_t slot = 0; slot < node.outputs().size() && !std::ranges::is_sorted(order); ++slot) {
      Value* const result = node.output(slot);
      node.set_output(slot,
                      &node.graph().add_value(names_.fresh(result->name() + "/channels_first")));
      Node& after = node.graph().add_node({.type = "Transpose"}, {}, next);
      after.set_input(0, node.output(slot));
      after.set_output(0, result);
      after.set_attribute({"perm", order});
    }
    types_->infer_new(node);
  }

  void read_shape_early(Node& node, const Integers& order) {
    Node& shape = add_node(node, "Shape", node.input(0)->producer()->input(0));
    node.op.type = "Gather";
    node.set_input(0, shape.output(0));
    set_list(node, 1, order);
  }

  void pass(Node& node, const Integers& order) {
    if (node.is("Shape") && node.attributes().empty()) {
      read_shape_early(node, order);
      return;
    }
    if (node.is("Identity") && is_graph_output(*node.output(0))) {
      return;  // Two outputs of one tensor share its Transpose.
    }
    const std::optional<Turn> turn = plan_turn(node, order.size(), *types_);
    const std::span<Value* const> data = node.inputs().first(count_data_inputs(node));
    const auto is_free = [&](const Value* value) { return is_free_to_turn(value, order); };
    if (!turn || !std::ranges::all_of(data, is_free)) {
      return;
    }
    for (size_t slot = 0; slot < data.size(); ++slot) {
      node.set_input(slot, turned(data[slot], order, node));
    }
    for (const Attribute& attribute : turn->attributes) {
      node.set_attribute(attribute);
    }
    for (const auto& [slot, list] : turn->lists) {
      set_list(node, slot, list);
    }
    transpose_results(node, turn->result_order);
  }

  NameSupply names_;
  const Graph* graph_ = nullptr;
  std::unique_ptr<Inference> types_;
  std::map<std::pair<const Value*, Integers>, Value*> transposed_;
};

}  // namespace

void take_channels_first(Model& model, Value& input) {
  if (!input.type.shape || input.type.shape->size() < 3) {
    throw Error(ErrorCode::InvalidInput,
                "has no channels to put first: it is " + format_type(input.type), {},
                describe("input", input.name()));
  }
  Graph& graph = *model.graph;
  std::vector<Dimension>& shape = *input.type.shape;
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  Value& as_before = graph.add_value(NameSupply(model).fresh(input.name() + "/channels_last"));
  input.replace_uses_with(as_before);
  Node& node = graph.add_node({.type = "Transpose"});
  node.set_input(0, &input);
  node.set_output(0, &as_before);
  node.set_attribute({"perm", channels_last_order(shape.size())});
}

void cancel_transposes(Model& model) {
  sort_nodes(model);
  Sweep sweep(model);
  const std::vector<Graph*> graphs = graphs_within(*model.graph);
  for (Graph* const graph : graphs) {
    sweep.run(*graph);
  }
  for (const Graph* const graph : graphs) {
    sweep.replace_idle_transposes(*graph);
  }
}

}  // namespace graftwork::convert
