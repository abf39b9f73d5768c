#include "analysis/weights/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "analysis/weights/products.h"
#include "analysis/weights/view.h"
#include "internal/tensor/two_four.h"

namespace graftwork::analysis {
namespace {

/// Where a DequantizeLinear's scale changes.
struct ScaleLayout {
  uint64_t axis_stride = 0;
  int64_t block_size = 0;  ///< 0 for one scale at each index of the axis.

  bool varies_within_groups(uint64_t group_stride) const {
    if (block_size == 0) {
      return axis_stride == group_stride;
    }
    return axis_stride != group_stride || block_size % 4 != 0;
  }
};

/// One way by which the constant reaches a flow.
struct Path {
  const Flow* flow = nullptr;
  View view;
  bool requantized = false;  ///< Past a QuantizeLinear, whose scale is not the stored values'.
  std::optional<ScaleLayout> scale_layout;
  bool is_plain = false;  ///< See `WeightUse::matrix`.
};

std::optional<Tensor> constant_input(const Step& step, std::optional<size_t> slot) {
  const Flow* const flow = slot ? step.input(*slot) : nullptr;
  const Constant* const constant = flow != nullptr ? original_of(*flow).constant : nullptr;
  if (constant == nullptr || !constant->tensor.is_readable()) {
    return std::nullopt;
  }
  return constant->tensor;
}

/// From input 1, or from the attribute that older opsets have instead.
std::optional<std::vector<int64_t>> listed_integers(const Step& step, std::string_view attribute) {
  if (step.input(1) != nullptr) {
    return constant_integers(step.input(1));
  }
  const Attribute* const found = step.attribute(attribute);
  const auto values = found != nullptr ? found->all<int64_t>() : std::span<const int64_t>();
  return std::vector<int64_t>(values.begin(), values.end());
}

std::optional<View> view_after(const Step& step, OpKind kind, const View& view) {
  const auto apply = [&](std::string_view attribute, auto edit) {
    const std::optional<std::vector<int64_t>> integers = listed_integers(step, attribute);
    return integers ? (view.*edit)(*integers) : std::nullopt;
  };
  switch (kind) {
    case OpKind::Transpose:
      return apply("perm", &View::transposed);
    case OpKind::Reshape:
      return apply("shape", &View::reshaped);
    case OpKind::Squeeze:
      return apply("axes", &View::without_axes);
    case OpKind::Unsqueeze:
      return apply("axes", &View::with_new_axes);
    case OpKind::Flatten:
      return view.flattened(step.integer_attribute("axis", 1));
    case OpKind::Unstack:
      return view.without_axes({&step.axis, 1});
    default:
      return view;
  }
}

std::optional<size_t> stored_axis(const Shape& shape, uint64_t stride) {
  const View stored(shape);
  for (size_t axis = 0; axis < stored.rank(); ++axis) {
    if (stored.innermost_run(axis).stride == stride) {
      return axis;
    }
  }
  return std::nullopt;
}

class Tracer {
 public:
  Tracer(const RoleSolver& roles, ConstantInfo& info) : roles_(&roles), info_(&info) {}

  void run(std::span<const Flow* const> flows) {
    for (const Flow* const flow : flows) {
      enqueue({.flow = flow,
               .view = View(info_->tensor().shape()),
               .is_plain = kind_of(info_->tensor().dtype()) == DTypeKind::Float});
    }
    for (; !pending_.empty(); pending_.pop_front()) {
      if (pending_.front().flow->is_output) {
        info_->uses.emplace_back();
      }
      for (const auto& [step, slot] : pending_.front().flow->uses) {
        visit_use(pending_.front(), *step, slot);
      }
    }
    conclude();
  }

 private:
  void note(Obstacle obstacle, std::string reason) {
    obstacles_.emplace(obstacle, std::move(reason));
  }

  /// Paths meet again only after an If, and then they must agree.
  void enqueue(Path path) {
    const auto [seen, is_new] = seen_.emplace(path.flow, path.view);
    if (is_new) {
      pending_.push_back(std::move(path));
    } else if (seen->second != path.view) {
      note(Obstacle::ConflictingAxes, "the branches of an If arrange it differently");
    }
  }

  void visit_use(const Path& path, const Step& step, size_t slot) {
    const OperatorTraits& traits = traits_of(step);
    const RoleSet roles = roles_->roles_of_use(step, slot);
    if ((roles & (kFixedRoles | kLearnedRoles)) == 0) {
      visit_roleless_use(path, step, traits, slot);
      return;
    }
    if (slot == 0 && is_view(traits.kind) && pass_through(path, step, traits.kind)) {
      return;
    }
    info_->uses.push_back({step.node, slot});
    for (const OperatorTraits::QuantizedOperand& operand : traits.quantized) {
      if (operand.slot == slot && !path.requantized) {
        note_quantization(step, operand);
      }
    }
    info_->packs_scales = info_->packs_scales || traits.kind == OpKind::DequantizeBlocks;
    const std::string user = describe(*step.node);
    if (traits.role_of(slot) == Role::Matrix) {
      visit_product(path, step, traits, slot);
    } else if ((roles & bit(Role::Embedding)) != 0) {
      note(Obstacle::EmbeddingTable, fmt::format("it is an embedding table, read by {}", user));
    } else if ((roles & bit(Role::Matrix)) != 0) {
      note(Obstacle::UnknownAxis, fmt::format("its axis cannot be followed through {}", user));
    } else if ((roles & bit(Role::PluginInput)) != 0) {
      note(Obstacle::UnknownAxis, fmt::format("its axis is known only to {}", user));
    } else {
      other_user_ = user;
    }
  }

  /// Nothing that is learned depends on it, so it is no obstacle. It may still read the values.
  void visit_roleless_use(const Path& path, const Step& step, const OperatorTraits& traits,
                          size_t slot) {
    if (slot == 0 && is_view(traits.kind) && step.kind == Step::Kind::Operator &&
        !step.outputs.empty() && step.outputs.front() != nullptr) {
      enqueue({.flow = step.outputs.front(), .view = path.view});
    } else if (traits.role_of(slot) != Role::Unused) {
      info_->uses.push_back({step.node, slot});
    }
  }

  bool pass_through(const Path& path, const Step& step, OpKind kind) {
    const std::optional<View> view = view_after(step, kind, path.view);
    if (!view || step.outputs.empty() || step.outputs.front() == nullptr) {
      return false;
    }
    Path next = {step.outputs.front(), *view, path.requantized || kind == OpKind::Quantize,
                 path.scale_layout};
    if (kind == OpKind::Dequantize && !path.requantized) {
      note_quantization(step, {.scale = 1, .zero_point = 2});
      const std::optional<Tensor>& scale = info_->quantization.scale;
      const std::optional<size_t> axis = view->axis_at(step.integer_attribute("axis", 1));
      if (scale && scale->element_count() > 1 && axis) {
        next.scale_layout = {view->innermost_run(*axis).stride,
                             step.integer_attribute("block_size", 0)};
      }
    }
    const auto target = static_cast<DType>(step.integer_attribute("to", 0));
    next.is_plain = path.is_plain && step.kind == Step::Kind::Operator &&
                    kind != OpKind::Quantize && kind != OpKind::Dequantize &&
                    (kind != OpKind::Cast || kind_of(target) == DTypeKind::Float);
    info_->is_narrowed = info_->is_narrowed || kind == OpKind::Quantize ||
                         (kind == OpKind::Cast && bits_of(target) == 16);
    enqueue(std::move(next));
    return true;
  }

  void note_quantization(const Step& step, const OperatorTraits::QuantizedOperand& operand) {
    const std::optional<Tensor> zero_point = constant_input(step, operand.zero_point);
    info_->quantization = {constant_input(step, operand.scale), zero_point};
    if (step.input(operand.zero_point) != nullptr && !(zero_point && is_all_zeros(*zero_point))) {
      note(Obstacle::ZeroPoint, fmt::format("its zero point is not {}0, so a stored 0 is not zero",
                                            zero_point ? "" : "known to be "));
    }
  }

  void visit_product(const Path& path, const Step& step, const OperatorTraits& traits,
                     size_t slot) {
    const std::optional<Summation> sum = find_summation(step, traits, slot, path.view);
    if (!sum) {
      note(Obstacle::UnknownAxis, fmt::format("{} sums over no axis of it", describe(*step.node)));
      return;
    }
    if (path.is_plain) {
      info_->uses.back().matrix = find_matrix_layout(traits.kind, *sum, path.view);
    }
    if (!roles_->varies(step)) {
      // Either operand may be a learned token or a factor of a weight, and no kernel gains.
      note(Obstacle::OtherUse,
           fmt::format("{} multiplies it with a constant", describe(*step.node)));
    }
    info_->fan_in = std::max(info_->fan_in, sum->fan_in);
    info_->is_in_grouped_convolution =
        info_->is_in_grouped_convolution || step.integer_attribute("group", 1) > 1;
    const View::Run run = path.view.innermost_run(sum->axis);
    if (sum->length % 4 != 0) {
      note(Obstacle::AxisLength, describe_axis_length(sum->length));
      return;
    }
    if (run.size % 4 != 0) {
      note(Obstacle::AxisLength, "a Reshape leaves its groups of four unevenly spaced");
      return;
    }
    if (info_->reduction && info_->reduction->stride != run.stride) {
      note(Obstacle::ConflictingAxes, fmt::format("{} and {} sum over different axes of it",
                                                  describe(*last_product_), describe(*step.node)));
    }
    if (path.scale_layout && path.scale_layout->varies_within_groups(run.stride)) {
      note(Obstacle::VaryingScale, "its quantization scale changes within groups of four");
    }
    info_->reduction = {run.stride, stored_axis(info_->tensor().shape(), run.stride)};
    last_product_ = step.node;
  }

  void conclude() {
    const DType dtype = info_->tensor().dtype();
    const auto has = [&](Obstacle obstacle) { return obstacles_.contains(obstacle); };
    info_->has_groups = info_->reduction && element_format_of(dtype) &&
                        !has(Obstacle::ConflictingAxes) && !has(Obstacle::ZeroPoint);
    if (info_->fan_in == 0 && !has(Obstacle::EmbeddingTable) && !has(Obstacle::UnknownAxis)) {
      obstacles_ = {{Obstacle::NotAMatrix, "no matrix product or convolution sums over it"}};
    } else if (!other_user_.empty()) {
      note(Obstacle::OtherUse, fmt::format("it is also used by {}", other_user_));
    } else if (!info_->is_weight) {
      note(Obstacle::OtherUse, "it holds fixed values, not learned ones");
    }
    if (!has_sparse_hardware(dtype)) {
      note(Obstacle::DType, describe_dense_only(dtype));
    }
    note(Obstacle::None, "");
    std::tie(info_->obstacle, info_->reason) = *obstacles_.begin();
  }

  const RoleSolver* roles_;
  ConstantInfo* info_;
  std::deque<Path> pending_;
  std::unordered_map<const Flow*, View> seen_;
  std::map<Obstacle, std::string> obstacles_;
  const Node* last_product_ = nullptr;
  std::string other_user_;
};

}  // namespace

void trace_uses(std::span<const Flow* const> flows, const RoleSolver& roles, ConstantInfo& info) {
  Tracer(roles, info).run(flows);
}

}  // namespace graftwork::analysis
