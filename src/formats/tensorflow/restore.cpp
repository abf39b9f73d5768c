#include "formats/tensorflow/restore.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "graftwork/graph/names.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/formats/tensorflow/functions.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/view.h"

// A variable's key in the checkpoint need not be its name, so the restoring nodes are followed.
namespace graftwork::tf {
namespace {

struct Key {
  std::string name;

  /// Empty, or the whole shape and then a range of each axis: "300 70 100,100:-".
  std::string slice;
};

Tensor cut_slice(const Tensor& whole, const std::string& slice) {
  const std::vector<std::string_view> ranges =
      absl::StrSplit(std::string_view(slice).substr(slice.rfind(' ') + 1), ':');
  if (ranges.size() != whole.shape().size()) {
    throw Error(ErrorCode::InvalidInput, fmt::format("has no slice '{}'", slice));
  }
  StridedView view = StridedView::of(whole.shape());
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const std::pair<std::string_view, std::string_view> range = absl::StrSplit(ranges[axis], ',');
    const int64_t start = range.first == "-" ? 0 : to_number<int64_t>(range.first).value_or(-1);
    const int64_t length =
        range.first == "-" ? view.shape[axis] : to_number<int64_t>(range.second).value_or(-1);
    if (start < 0 || length < 0 || start > view.shape[axis] - length) {
      throw Error(ErrorCode::InvalidInput, fmt::format("has no slice '{}'", slice));
    }
    view.first += start * view.strides[axis];
    view.shape[axis] = length;
  }
  return view_tensor(whole, view);
}

Tensor find_value_for(const Node& variable, const Key& key, bool may_reshape,
                      const Checkpoint& checkpoint) {
  const auto saved = checkpoint.tensors.find(key.name);
  if (saved == checkpoint.tensors.end()) {
    throw Error(ErrorCode::NotFound, "is not in the checkpoint, which must be of another model");
  }
  Tensor tensor = saved->second.tensor;
  tensor = key.slice.empty() || !tensor.is_readable() ? tensor : cut_slice(tensor, key.slice);
  const std::vector<PartialShape> shapes = shapes_in(variable, "shape");
  ValueType wanted =
      to_value_type(type_in(variable, "dtype"), shapes.empty() ? std::nullopt : shapes[0]);
  if (variable.op.type == "Variable" && wanted.shape && wanted.shape->empty()) {
    wanted.shape.reset();  // This old form cannot tell a scalar from an unknown shape.
  }
  if (const std::optional<Shape> shape = wanted.fixed_shape(); shape && may_reshape) {
    tensor = reshape_tensor(tensor, *shape);
  }
  if (saved->second.type != type_in(variable, "dtype") ||
      (tensor.is_readable() && !wanted.admits(tensor.shape()))) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("is {} {}, but its variable is {}", name_of(saved->second.type),
                            format_shape(tensor.shape()), format_type(wanted)));
  }
  return tensor;
}

class Restorer {
 public:
  Restorer(const Model& model, const Checkpoint& checkpoint)
      : library_(library_of(model)), checkpoint_(&checkpoint) {}

  void restore(Node& variable, const Key& key, bool may_reshape = false) const {
    Tensor tensor;
    try {
      tensor = find_value_for(variable, key, may_reshape, *checkpoint_);
    } catch (const Error& error) {
      const Error reason(ErrorCode::InvalidInput, error.cause(), checkpoint_->files.front()->path(),
                         describe("tensor", key.name));
      tensor = {DType::UInt8, {}, unreadable_source(1, reason)};
    }
    variable.set_attribute({.name = kRestoredValue, .value = Constant{.tensor = tensor}});
  }

  /// `arguments` has what the inputs of the nodes' function are in the main graph.
  void follow(const std::vector<Node*>& nodes,
              const std::unordered_map<const Value*, const Value*>& arguments, int depth) {
    steps_ += nodes.size();
    if (depth > limits::kCallDepth || steps_ > limits::kInlinedSize) {
      throw Error(ErrorCode::LimitExceeded, "its restoring functions call each other without end");
    }
    const auto outer = [&](const Value* value) {
      const auto argument = arguments.find(value = origin_of(value));
      return argument != arguments.end() ? argument->second : value;
    };
    for (const Node* const node : nodes) {
      if (is_any_of(*node, {"Assign", "AssignVariableOp"})) {
        follow_assignment(outer(node->input(0)), outer(node->input(1)));
      } else if (const Function* const callee = callee_of(*node, library_)) {
        std::unordered_map<const Value*, const Value*> inner;
        for (const Value* const input : callee->body->inputs()) {
          inner.emplace(input, outer(node->input(inner.size())));
        }
        std::vector<Node*> body;
        for (Node& each : callee->body->nodes()) {
          body.push_back(&each);
        }
        follow(body, inner, depth + 1);
      }
    }
  }

 private:
  static const Value* origin_of(const Value* value) {
    for (int steps = 0; steps < limits::kCallDepth && value != nullptr; ++steps) {
      const Node* const producer = value->producer();
      if (producer == nullptr || plain_operator(*producer) != "Identity") {
        break;
      }
      value = producer->input(0);
    }
    return value;
  }

  const std::vector<std::string>& strings_of(const Value* value) {
    const auto [entry, is_new] = strings_.try_emplace(value);
    const std::optional<Tensor> tensor = is_new ? constant_value(origin_of(value)) : std::nullopt;
    if (tensor && tensor->dtype() == DType::String) {
      entry->second = tensor->leading_strings(limits::kInlinedSize);
    }
    return entry->second;
  }

  void follow_assignment(const Value* target, const Value* value) {
    const auto producer_of = [](const Value* each) {
      return each != nullptr ? each->producer() : nullptr;
    };
    Node* const variable = producer_of(target);
    const bool is_reshaped =
        producer_of(value) != nullptr && producer_of(value)->op.type == "Reshape";
    value = is_reshaped ? origin_of(value->producer()->input(0)) : value;
    const Node* const reader = producer_of(value);
    if (variable == nullptr || !is_variable(*variable) || reader == nullptr ||
        !is_any_of(*reader, {"Restore", "RestoreSlice", "RestoreV2"})) {
      return;
    }
    const size_t port = std::ranges::find(reader->outputs(), value) - reader->outputs().begin();
    const std::vector<std::string>& names = strings_of(reader->input(1));
    const std::vector<std::string>& slices = strings_of(reader->input(2));
    if (port < names.size()) {
      restore(*variable, {names[port], port < slices.size() ? slices[port] : ""}, is_reshaped);
    }
  }

  Library library_;
  const Checkpoint* checkpoint_;
  std::unordered_map<const Value*, std::vector<std::string>> strings_;
  uint64_t steps_ = 0;
};

/// For a variable of Keras 3, tf.saved_model.save writes two handles. The functions read one, and
/// the checkpoint restores a twin that starts as its copy.
void restore_twins(Graph& graph, const Checkpoint& checkpoint) {
  if (!checkpoint.tensors.contains("_CHECKPOINTABLE_OBJECT_GRAPH")) {
    return;
  }
  const auto made_by = [](const Value* value, std::string_view type) {
    Node* const node = value != nullptr ? value->producer() : nullptr;
    return node != nullptr && node->op.type == type ? node : nullptr;
  };
  for (const Node& node : graph.nodes()) {
    if (node.op.type != "AssignVariableOp") {
      continue;
    }
    const Node* const twin = made_by(node.input(0), "VarHandleOp");
    const Node* const read = made_by(node.input(1), "ReadVariableOp");
    Node* const variable = read != nullptr ? made_by(read->input(0), "VarHandleOp") : nullptr;
    if (twin != nullptr && variable != nullptr && twin->attribute(kRestoredValue) != nullptr &&
        variable->attribute(kRestoredValue) == nullptr) {
      variable->set_attribute(*twin->attribute(kRestoredValue));
    }
  }
}

}  // namespace

void restore_variables(Model& model, Node* restorer, const Checkpoint& checkpoint) {
  Restorer variables(model, checkpoint);
  if (restorer != nullptr) {
    variables.follow(nodes_needed_by({restorer}), {}, 0);
    restore_twins(*model.graph, checkpoint);
    return;
  }
  for (Node& node : model.graph->nodes()) {
    if (is_variable(node) && checkpoint.tensors.contains(node.name())) {
      variables.restore(node, {node.name()});
    }
  }
}

void add_variables(Model& model, const Checkpoint& checkpoint) {
  for (const auto& [key, saved] : checkpoint.tensors) {
    add_node(*model.graph, "VariableV2", key, {},
             {type_attribute("dtype", saved.type),
              shape_attribute("shape", saved.tensor.shape()),
              {.name = kRestoredValue, .value = Constant{.tensor = saved.tensor}}});
  }
}

}  // namespace graftwork::tf
