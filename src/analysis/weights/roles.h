#pragma once

#include <cstdint>
#include <vector>

#include "analysis/weights/dataflow.h"
#include "analysis/weights/operators.h"
#include "internal/analysis/weights.h"

namespace graftwork::analysis {

/// A bit for each Role, and a few that tell how a value gets there.
using RoleSet = uint32_t;

constexpr RoleSet bit(Role role) {
  return role == Role::Unused ? 0 : RoleSet{1} << static_cast<unsigned>(role);
}

inline constexpr RoleSet kFixedRoles = bit(Role::Variance) - 1;
inline constexpr RoleSet kLearnedRoles = (2 * bit(Role::Parameter) - 1) & ~kFixedRoles;
inline constexpr RoleSet kBeforeSoftmax = RoleSet{1} << 27;
/// Computed from the model's inputs, and on its way into a root or a logarithm.
inline constexpr RoleSet kBeforeRoot = RoleSet{1} << 28;
/// In a slot that only takes learned values, such as a Conv's bias, unlike an operand of Add.
inline constexpr RoleSet kNamedParameter = RoleSet{1} << 29;
inline constexpr RoleSet kDequantized = RoleSet{1} << 30;
inline constexpr RoleSet kCast = RoleSet{1} << 31;

/// Works out what each flow ends up being used for.
///
/// A constant gets its role where it meets a value computed from the model's inputs. Until then it
/// takes on the roles of whatever is computed from it. Linear in the size of the graph.
class RoleSolver {
 public:
  /// `dataflow` must outlive the solver.
  explicit RoleSolver(const Dataflow& dataflow);

  RoleSet roles_of(const Flow& flow) const { return facts_[flow.index].roles; }
  RoleSet roles_of_use(const Step& step, size_t slot) const;

  /// Whether the values that it computes depend on the model's inputs.
  bool varies(const Step& step) const { return step_facts_[step.index].varies; }

 private:
  struct FlowFacts {
    bool varies = false;        ///< Its values, not just its shape, depend on the model's inputs.
    bool is_quantized = false;  ///< Whole numbers that still await their scale.
    RoleSet roles = 0;
  };

  struct StepFacts {
    const OperatorTraits* traits = nullptr;
    bool varies = false;
    bool has_quantized_input = false;
    bool has_packed_input = false;  ///< A matrix of int32, as GPTQ packs its weights.
    RoleSet output_roles = 0;
  };

  /// Sets a fact of a flow, and adds the flow to `changed` if that is news.
  void raise(const Flow* flow, bool FlowFacts::* fact, std::vector<const Flow*>& changed);
  void make_varying(const Step& step, std::vector<const Flow*>& changed);
  std::vector<const Flow*> seed_forward(const Dataflow& dataflow);
  void propagate_forward(const Dataflow& dataflow);
  void propagate_backward(const Dataflow& dataflow);
  std::optional<Role> quantization_role(const Step& step, size_t slot) const;

  RoleSet roles_in_varying_step(const Step& step, Role role) const;

  std::vector<FlowFacts> facts_;
  std::vector<StepFacts> step_facts_;
};

}  // namespace graftwork::analysis
