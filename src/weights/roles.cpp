#include "weights/roles.h"

#include <algorithm>
#include <utility>

namespace graftwork::weights {
namespace {

/// What a value is computed into matters even after it has met the model's inputs, if that is one
/// of these: `size * [2, 2]` is still a shape.
constexpr RoleSet kCarriedRoles = kFixedRoles & ~bit(Role::Setting);

/// Whether a varying value in a slot of this role makes the output's values vary.
bool passes_variation(Role role) {
  return role != Role::Unused && role != Role::Shape && role != Role::QuantizationScale &&
         role != Role::ZeroPoint;
}

bool is_integer_product(const Step& step) {
  return step.node->op.type == "MatMulInteger" || step.node->op.type == "ConvInteger";
}

bool keeps_quantized(Form form) {
  return is_elementwise(form) && form != Form::Multiply && form != Form::Dequantize;
}

bool is_dynamic_scale(const Flow& flow) {
  const Flow& original = original_of(flow);
  return std::ranges::any_of(original.producers, [&](const Step* step) {
    return step->node->op.type == "DynamicQuantizeLinear" && step->outputs.size() > 1 &&
           step->outputs[1] == &original;
  });
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

bool is_quantized_type(DType dtype) {
  return bits_of(dtype) != 0 && bits_of(dtype) <= 8 && dtype != DType::Bool &&
         dtype != DType::Float8E8M0;
}

RoleSolver::RoleSolver(const Dataflow& dataflow) : facts_(dataflow.flows().size()) {
  for (const Step& step : dataflow.steps()) {
    step_facts_.push_back({.rule = &rule_for(step)});
  }
  propagate_forward(dataflow);
  propagate_backward(dataflow);
}

void RoleSolver::propagate_forward(const Dataflow& dataflow) {
  std::vector<const Flow*> changed;
  const auto raise = [&](const Flow* flow, bool FlowFacts::* fact) {
    if (flow != nullptr && !std::exchange(facts_[flow->index].*fact, true)) {
      changed.push_back(flow);
    }
  };
  const auto make_varying = [&](const Step& step) {
    if (!std::exchange(step_facts_[step.index].varies, true)) {
      for (const Flow* const output : step.outputs) {
        raise(output, &FlowFacts::varies);
      }
    }
  };

  for (const Flow& flow : dataflow.flows()) {
    if (flow.is_variable) {
      raise(&flow, &FlowFacts::varies);
    }
    if (flow.constant != nullptr && is_quantized_type(flow.constant->tensor.dtype())) {
      raise(&flow, &FlowFacts::is_quantized);
    }
  }
  for (const Step& step : dataflow.steps()) {
    if (step.kind == Step::Kind::Control || step_facts_[step.index].rule->form == Form::Plugin) {
      make_varying(step);
    }
    if (is_integer_product(step) && !step.outputs.empty()) {
      raise(step.outputs.front(), &FlowFacts::is_quantized);
    }
  }

  while (!changed.empty()) {
    const Flow& flow = *changed.back();
    changed.pop_back();
    for (const auto& [step, slot] : flow.uses) {
      StepFacts& user = step_facts_[step->index];
      if (facts_[flow.index].varies && passes_variation(user.rule->role_of(slot))) {
        make_varying(*step);
      }
      if (facts_[flow.index].is_quantized) {
        user.has_quantized_input = true;
        if (slot == 0 && keeps_quantized(user.rule->form) && !step->outputs.empty()) {
          raise(step->outputs.front(), &FlowFacts::is_quantized);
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
  if (facts.rule->form == Form::Multiply && !is_quantized && sibling != nullptr &&
      (sibling_is_quantized || is_dynamic_scale(*sibling))) {
    return Role::QuantizationScale;
  }
  if (facts.rule->form == Form::Subtract && slot == 1 && sibling_is_quantized) {
    return Role::ZeroPoint;
  }
  if (facts.rule->form != Form::Plugin) {
    return std::nullopt;
  }
  if (contains(flow.name, "zero_point") || contains(flow.name, "zeros")) {
    return Role::ZeroPoint;
  }
  if (!is_quantized && (facts.has_quantized_input || contains(step.node->op.type, "Quant"))) {
    return Role::QuantizationScale;
  }
  return std::nullopt;
}

RoleSet RoleSolver::roles_of_use(const Step& step, size_t slot) const {
  if (const std::optional<Role> role = quantization_role(step, slot)) {
    return bit(*role);
  }
  const StepFacts& facts = step_facts_[step.index];
  const Form form = facts.rule->form;
  const Role role = facts.rule->role_of(slot);
  const bool is_data = slot == 0 && role == Role::Setting && step.kind != Step::Kind::Control;
  if ((bit(role) & kLearnedRoles) == 0 && !is_data) {
    return bit(role);
  }
  if (facts.varies) {
    const RoleSet carried = is_elementwise(form) ? facts.output_roles & kCarriedRoles : 0;
    const bool is_named = !is_elementwise(form) && form != Form::Plugin && role != Role::Parameter;
    return bit(role) | carried | (is_named ? kNamedParameter : 0) |
           (facts.rule->quantized.empty() ? 0 : kDequantized);
  }
  if (role == Role::Matrix || role == Role::Embedding) {
    return bit(role) | (facts.output_roles & (kFixedRoles | kDequantized));
  }
  switch (form) {
    case Form::Reduce:  // A weight is no scale just because a scale is computed from it.
      return (facts.output_roles & kLearnedRoles) != 0 ? bit(Role::Parameter) : 0;
    case Form::NeedsPositive:
      return facts.output_roles |
             ((facts.output_roles & kLearnedRoles) != 0 ? bit(Role::Variance) : 0);
    case Form::Dequantize:
      return facts.output_roles | kDequantized;
    case Form::Cast:
      return facts.output_roles | kCast;
    default:
      return facts.output_roles;
  }
}

}  // namespace graftwork::weights
