#include "analysis/weights/dataflow.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graftwork/graph/verify.h"
#include "internal/base/limits.h"
#include "internal/graph/guards.h"

namespace graftwork::analysis {
namespace {

/// Whether a loop body hands `input` on to the next round as it is.
bool is_carried_unchanged(const Value* input, const Value* output) {
  while (output != nullptr && output != input && output->producer() != nullptr &&
         output->producer()->is("Identity")) {
    output = output->producer()->input(0);
  }
  return output == input;
}

bool refers_to(const Function& function, std::string_view name) {
  for (const Graph* const graph : graphs_within(*function.body)) {
    for (const Node& node : graph->nodes()) {
      const auto attributes = node.attributes();
      if (std::ranges::find(attributes, name, &Attribute::reference) != attributes.end()) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

const Attribute* Step::attribute(std::string_view name) const {
  const Attribute* found = node->attribute(name);
  for (const Frame* scope = frame; found != nullptr && !found->reference.empty();
       scope = scope->caller) {
    if (scope->call == nullptr) {
      return nullptr;
    }
    const std::string& wanted = found->reference;
    found = scope->call->attribute(wanted);
    if (found == nullptr) {
      const auto fallback = std::ranges::find(scope->function->defaults, wanted, &Attribute::name);
      return fallback == scope->function->defaults.end() ? nullptr : &*fallback;
    }
  }
  return found;
}

int64_t Step::integer_attribute(std::string_view name, int64_t fallback) const {
  const Attribute* const found = attribute(name);
  const int64_t* const value = found != nullptr ? found->get<int64_t>() : nullptr;
  return value != nullptr ? *value : fallback;
}

class DataflowBuilder {
 public:
  DataflowBuilder(const Model& model, Dataflow& result) : result_(&result) {
    for (const Function& function : model.functions) {
      functions_.emplace(function.id, &function);
    }
    Frame& root = result.frames_.emplace_back();
    for (const Value* const input : model.graph->inputs()) {
      flow_of(input, root)->is_variable = input->initializer() == nullptr;
    }
    for (const Value* const output : model.graph->outputs()) {
      flow_of(output, root)->is_output = true;
    }
    pending_.emplace_back(model.graph.get(), &root);
  }

  void build() {
    while (!pending_.empty()) {
      const auto [graph, frame] = pending_.front();
      pending_.pop_front();
      for (const Node& node : graph->nodes()) {
        add_node(node, *frame);
      }
      for (const Value* const value : graph->values()) {
        if (value->initializer() != nullptr && value->uses().empty()) {
          result_->dead_.insert(value->initializer());
        }
      }
    }
  }

 private:
  Flow* flow_of(const Value* value, Frame& frame) {
    if (value == nullptr) {
      return nullptr;
    }
    const auto [entry, is_new] = frame.flows.try_emplace(value);
    if (is_new) {
      entry->second = &result_->flows_.emplace_back(Flow{.index = result_->flows_.size(),
                                                         .constant = value->initializer(),
                                                         .name = value->name()});
    }
    return entry->second;
  }

  std::vector<Flow*> flows_of(std::span<Value* const> values, Frame& frame) {
    std::vector<Flow*> flows;
    for (const Value* const value : values) {
      flows.push_back(flow_of(value, frame));
    }
    return flows;
  }

  void add_step(Step added) {
    added.index = result_->steps_.size();
    const Step& step = result_->steps_.emplace_back(std::move(added));
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      if (step.inputs[slot] != nullptr) {
        step.inputs[slot]->uses.push_back({&step, slot});
      }
    }
    for (Flow* const output : step.outputs) {
      if (output != nullptr) {
        output->producers.push_back(&step);
      }
    }
  }

  /// A step of `like`'s node that hands one flow to another.
  void link(const Step& like, Step::Kind kind, Flow* from, Flow* to, int64_t axis = 0) {
    if (from != nullptr && to != nullptr) {
      add_step({kind, like.node, like.frame, {from}, {to}, axis});
    }
  }

  void add_node(const Node& node, Frame& frame) {
    Step step = {.node = &node,
                 .frame = &frame,
                 .inputs = flows_of(node.inputs(), frame),
                 .outputs = flows_of(node.outputs(), frame)};
    if (const auto function = functions_.find(node.op); function != functions_.end()) {
      add_call(step, *function->second, frame);
      return;
    }
    if (node.is("Constant")) {
      add_constant(step);
      return;
    }
    std::vector<const Graph*> bodies;
    for (const Attribute& attribute : node.attributes()) {
      std::ranges::copy(attribute.all<Graph*>(), std::back_inserter(bodies));
    }
    for (const Graph* const body : bodies) {
      pending_.emplace_back(body, &frame);
      for (Flow* const input : flows_of(body->inputs(), frame)) {
        input->is_variable = true;  // Until it is linked to a value from outside.
      }
    }
    if (node.is("If")) {
      open_branches(step, bodies, frame);
    } else if (node.is("Loop") || node.is("Scan")) {
      open_loop(step, frame);
    }
    add_step(std::move(step));
  }

  static void add_constant(const Step& step) {
    Flow* const output = step.outputs.empty() ? nullptr : step.outputs.front();
    if (output == nullptr) {
      return;
    }
    if (const Attribute* const value = step.attribute("value")) {
      output->constant = value->get<Constant>();
    }
    if (const Attribute* const list = step.attribute("value_ints")) {
      output->listed_integers = list->get<std::vector<int64_t>>();
    }
  }

  void add_call(const Step& call, const Function& function, const Frame& caller) {
    Frame& callee = result_->frames_.emplace_back(Frame{&caller, call.node, &function});
    const Graph& body = *function.body;
    for (size_t slot = 0; slot < body.inputs().size(); ++slot) {
      callee.flows[body.inputs()[slot]] = slot < call.inputs.size() ? call.inputs[slot] : nullptr;
    }
    for (size_t slot = 0; slot < std::min(body.outputs().size(), call.outputs.size()); ++slot) {
      link(call, Step::Kind::Pass, flow_of(body.outputs()[slot], callee), call.outputs[slot]);
    }
    pending_.emplace_back(&body, &callee);
    // PyTorch hands each exported module a copy of its weights in this way.
    for (const Attribute& attribute : call.node->attributes()) {
      const auto* const constant = attribute.get<Constant>();
      if (constant != nullptr && !refers_to(function, attribute.name)) {
        result_->dead_.insert(constant);
      }
    }
  }

  void open_branches(Step& step, const std::vector<const Graph*>& branches, Frame& frame) {
    for (const Graph* const branch : branches) {
      const std::vector<Flow*> results = flows_of(branch->outputs(), frame);
      for (size_t slot = 0; slot < std::min(results.size(), step.outputs.size()); ++slot) {
        link(step, Step::Kind::Pass, results[slot], step.outputs[slot]);
      }
    }
    step.kind = Step::Kind::Control;
    step.outputs.clear();
  }

  /// Links the inputs that reach the body unchanged, and leaves the others to `step`.
  void open_loop(Step& step, Frame& frame) {
    step.kind = Step::Kind::Control;
    const Graph* const body = step.node->attribute_or<Graph*>("body", nullptr);
    if (body == nullptr || body->inputs().size() != step.inputs.size()) {
      return;
    }
    // Loop takes a count and a condition first, and its body returns the condition first.
    const bool is_scan = step.node->op.type == "Scan";
    const auto count = static_cast<int64_t>(step.inputs.size());
    const int64_t scanned = is_scan ? step.integer_attribute("num_scan_inputs", 0) : 0;
    const auto first_scanned = static_cast<size_t>(count - std::clamp<int64_t>(scanned, 0, count));
    const Attribute* const axes_attribute = step.attribute("scan_input_axes");
    const auto axes =
        axes_attribute != nullptr ? axes_attribute->all<int64_t>() : std::span<const int64_t>();

    for (size_t slot = is_scan ? 0 : 2; slot < step.inputs.size(); ++slot) {
      Flow* const inner = flow_of(body->inputs()[slot], frame);
      const size_t returned = is_scan ? slot : slot - 1;
      if (slot >= first_scanned) {
        const size_t position = slot - first_scanned;
        const int64_t axis = position < axes.size() ? axes[position] : 0;
        link(step, Step::Kind::Unstack, step.inputs[slot], inner, axis);
      } else if (returned < body->outputs().size() &&
                 is_carried_unchanged(body->inputs()[slot], body->outputs()[returned])) {
        link(step, Step::Kind::Pass, step.inputs[slot], inner);
      } else {
        continue;
      }
      inner->is_variable = false;
      step.inputs[slot] = nullptr;
    }
  }

  Dataflow* result_;
  std::map<Operator, const Function*> functions_;
  std::deque<std::pair<const Graph*, Frame*>> pending_;
};

Dataflow::Dataflow(const Model& model) {
  if (!calls_are_bounded(model)) {
    throw Error(
        ErrorCode::LimitExceeded,
        fmt::format("its function calls go over {} deep, or expand to over {} nodes and values",
                    limits::kCallDepth, limits::kInlinedSize));
  }
  DataflowBuilder(model, *this).build();
}

const Flow& original_of(const Flow& flow) {
  std::vector<const Flow*> copies;
  const Flow* current = &flow;
  while (current->original == nullptr && current->producers.size() == 1) {
    const Step& step = *current->producers.front();
    const bool is_copy = step.kind == Step::Kind::Pass || step.node->is("Identity");
    if (!is_copy || step.input(0) == nullptr) {
      break;
    }
    copies.push_back(current);
    current = step.input(0);
  }
  const Flow* const original = current->original != nullptr ? current->original : current;
  for (const Flow* const copy : copies) {
    copy->original = original;
  }
  return *original;
}

std::optional<std::vector<int64_t>> constant_integers(const Flow* flow) {
  if (flow == nullptr) {
    return std::nullopt;
  }
  const Flow& original = original_of(*flow);
  if (original.listed_integers != nullptr) {
    return *original.listed_integers;
  }
  if (original.constant == nullptr) {
    return std::nullopt;
  }
  const Tensor& tensor = original.constant->tensor;
  if (tensor.dtype() != DType::Int64 || !tensor.is_readable() ||
      tensor.element_count() > limits::kRank) {
    return std::nullopt;
  }
  return tensor.leading_integers(limits::kRank);
}

}  // namespace graftwork::analysis
