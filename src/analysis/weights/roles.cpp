#include "analysis/weights/roles.h"

#include <algorithm>
#include <utility>

namespace graftwork::analysis {
namespace {

/// What a value is computed into matters even after it has met the model's inputs, if that is one
/// of these: `size * [2, 2]` is still a shape.
constexpr RoleSet kCarriedRoles = (kFixedRoles & ~bit(Role::Setting)) | kBeforeSoftmax;

/// Whether a varying value in a slot of this role makes the output's values vary.
bool passes_variation(Role role) {
  return role != Role::Unused && role != Role::Shape && role != Role::QuantizationScale &&
         role != Role::ZeroPoint;
}

bool is_integer_product(const Step& step) {
  return step.node->op.type == "MatMulInteger" || step.node->op.type == "ConvInteger";
}

bool keeps_quantized(OpKind kind) {
  return is_elementwise(kind) && kind != OpKind::Multiply && kind != OpKind::Dequantize;
}

bool is_dynamic_scale(const Flow& flow) {
  const Flow& original = original_of(flow);
  return std::ranges::any_of(original.producers, [&](const Step* step) {
    return step->node->op.type == "DynamicQuantizeLinear" && step->outputs.size() > 1 &&
           step->outputs[1] == &original;
  });
}

bool is_packed_matrix(const Flow* flow) {
  return flow != nullptr && flow->constant != nullptr &&
         flow->constant->tensor.dtype() == DType::Int32 &&
         flow->constant->tensor.shape().size() >= 2;
}

bool is_rounded(const Step& step) {
  const Flow* const output = step.outputs.empty() ? nullptr : step.outputs.front();
  return output != nullptr && std::ranges::any_of(output->uses, [](const Flow::Use& use) {
           return use.step->node->op.type == "Round";
         });
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

RoleSolver::RoleSolver(const Dataflow& dataflow) : facts_(dataflow.flows().size()) {
  for (const Step& step : dataflow.steps()) {
    step_facts_.push_back({.traits = &traits_of(step),
                           .has_packed_input = std::ranges::any_of(step.inputs, is_packed_matrix)});
  }
  propagate_forward(dataflow);
  propagate_backward(dataflow);
}

void RoleSolver::raise(const Flow* flow, bool FlowFacts::* fact,
                       std::vector<const Flow*>& changed) {
  if (flow != nullptr && !std::exchange(facts_[flow->index].*fact, true)) {
    changed.push_back(flow);
  }
}

void RoleSolver::make_varying(const Step& step, std::vector<const Flow*>& changed) {
  if (!std::exchange(step_facts_[step.index].varies, true)) {
    for (const Flow* const output : step.outputs) {
      raise(output, &FlowFacts::varies, changed);
    }
  }
}

std::vector<const Flow*> RoleSolver::seed_forward(const Dataflow& dataflow) {
  std::vector<const Flow*> changed;
  for (const Flow& flow : dataflow.flows()) {
    if (flow.is_variable) {
      raise(&flow, &FlowFacts::varies, changed);
    }
    if (flow.constant != nullptr && is_quantized_type(flow.constant->tensor.dtype())) {
      raise(&flow, &FlowFacts::is_quantized, changed);
    }
  }
  for (const Step& step : dataflow.steps()) {
    if (step.kind == Step::Kind::Control ||
        step_facts_[step.index].traits->kind == OpKind::Plugin) {
      make_varying(step, changed);
    }
    if (is_integer_product(step) && !step.outputs.empty()) {
      raise(step.outputs.front(), &FlowFacts::is_quantized, changed);
    }
  }
  return changed;
}

void RoleSolver::propagate_forward(const Dataflow& dataflow) {
  std::vector<const Flow*> changed = seed_forward(dataflow);
  while (!changed.empty()) {
    const Flow& flow = *changed.back();
    changed.pop_back();
    for (const auto& [step, slot] : flow.uses) {
      StepFacts& user = step_facts_[step->index];
      if (facts_[flow.index].varies && passes_variation(user.traits->role_of(slot))) {
        make_varying(*step, changed);
      }
      if (facts_[flow.index].is_quantized) {
        user.has_quantized_input = true;
        if (slot == 0 && keeps_quantized(user.traits->kind) && !step->outputs.empty()) {
          raise(step->outputs.front(), &FlowFacts::is_quantized, changed);
        }
      }
    }
  }
}

void RoleSolver::propagate_backward(const Dataflow& dataflow) {
  std::vector<const Step*> pending;
  for (const Step& step : dataflow.steps()) {
    pending.push_back(&step);
  }
  // A step comes up again only when its outputs gain a role, so at most once for each role.
  while (!pending.empty()) {
    const Step& step = *pending.back();
    pending.pop_back();
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      const Flow* const input = step.inputs[slot];
      const RoleSet gained = input != nullptr ? roles_of_use(step, slot) & ~roles_of(*input) : 0;
      if (gained == 0) {
        continue;
      }
      facts_[input->index].roles |= gained;
      for (const Step* const producer : input->producers) {
        RoleSet& known = step_facts_[producer->index].output_roles;
        if ((gained & ~known) != 0) {
          known |= gained;
          pending.push_back(producer);
        }
      }
    }
  }
}

/// Recognises scales and zero points where no operator says that they are: in dequantization that
/// is spelled out as arithmetic, and among the inputs of a plugin.
std::optional<Role> RoleSolver::quantization_role(const Step& step, size_t slot) const {
  const StepFacts& facts = step_facts_[step.index];
  const Flow& flow = *step.inputs[slot];
  const Flow* const sibling = slot < 2 ? step.input(1 - slot) : nullptr;
  const bool is_quantized = facts_[flow.index].is_quantized;
  const bool sibling_is_quantized = sibling != nullptr && facts_[sibling->index].is_quantized;
  if (facts_[flow.index].varies) {
    return std::nullopt;
  }
  if (facts.traits->kind == OpKind::Multiply && !is_quantized && sibling != nullptr &&
      (sibling_is_quantized || is_dynamic_scale(*sibling))) {
    return Role::QuantizationScale;
  }
  if (step.node->op.type == "Div" && slot == 1 && is_rounded(step)) {
    return Role::QuantizationScale;
  }
  if (facts.traits->kind == OpKind::Subtract && slot == 1 && sibling_is_quantized) {
    return Role::ZeroPoint;
  }
  if (facts.traits->kind != OpKind::Plugin) {
    return std::nullopt;
  }
  if (contains(flow.name, "zero_point") || contains(flow.name, "zeros")) {
    return Role::ZeroPoint;
  }
  const bool is_quantized_plugin =
      facts.has_quantized_input || contains(step.node->op.type, "Quant");
  if ((is_quantized_plugin && !is_quantized && !is_packed_matrix(&flow)) ||
      (facts.has_packed_input && contains(flow.name, "scale"))) {
    return Role::QuantizationScale;
  }
  return std::nullopt;
}

RoleSet RoleSolver::roles_in_varying_step(const Step& step, Role role) const {
  const StepFacts& facts = step_facts_[step.index];
  const OpKind kind = facts.traits->kind;
  const bool before_root = (facts.output_roles & kBeforeRoot) != 0;
  RoleSet roles = bit(role);
  if (is_elementwise(kind)) {
    roles |= facts.output_roles & kCarriedRoles;
  } else if (kind != OpKind::Plugin && role != Role::Parameter) {
    roles |= kNamedParameter;
  }
  if (!facts.traits->quantized.empty()) {
    roles |= kDequantized;
  }
  if (kind == OpKind::Softmax) {
    roles |= kBeforeSoftmax;
  }
  if (kind == OpKind::NeedsPositive || (before_root && (is_view(kind) || kind == OpKind::Add))) {
    roles |= kBeforeRoot | (role == Role::Bias ? bit(Role::Variance) : 0);
  }
  // Training could not keep such a product positive: the matrix is a filter bank or the like.
  if (before_root && role == Role::Matrix) {
    roles |= bit(Role::Setting);
  }
  return roles;
}

RoleSet RoleSolver::roles_of_use(const Step& step, size_t slot) const {
  if (const std::optional<Role> role = quantization_role(step, slot)) {
    return bit(*role);
  }
  const StepFacts& facts = step_facts_[step.index];
  const OpKind kind = facts.traits->kind;
  const Role role = facts.traits->role_of(slot);
  const bool is_data = slot == 0 && role == Role::Setting && step.kind != Step::Kind::Control;
  if ((bit(role) & kLearnedRoles) == 0 && !is_data) {
    return bit(role);
  }
  if (facts.varies) {
    return roles_in_varying_step(step, role);
  }
  if (role == Role::Matrix || role == Role::Embedding) {
    return bit(role) | (facts.output_roles & (kFixedRoles | kDequantized));
  }
  switch (role == Role::Variance ? OpKind::NeedsPositive : kind) {
    case OpKind::Reduce:  // A weight is no scale just because a scale is computed from it.
      return (facts.output_roles & kLearnedRoles) != 0 ? bit(Role::Parameter) : 0;
    case OpKind::NeedsPositive:
      return facts.output_roles |
             ((facts.output_roles & kLearnedRoles) != 0 ? bit(Role::Variance) : 0);
    case OpKind::Dequantize:
    case OpKind::DequantizeBlocks:
    case OpKind::Unpack:
      return facts.output_roles | kDequantized;
    case OpKind::Cast:
      return facts.output_roles | kCast;
    default:
      return facts.output_roles;
  }
}

}  // namespace graftwork::analysis
