#include "internal/analysis/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "analysis/weights/roles.h"
#include "analysis/weights/trace.h"
#include "graftwork/graph/verify.h"

namespace graftwork {
namespace analysis {
namespace {

constexpr size_t kMaskSampleSize = 4096;

// A plugin's integer input of this many elements is too long to be a list of sizes.
constexpr uint64_t kLongPluginInput = 1024;

Role first_role(RoleSet roles) {
  roles &= kFixedRoles | kLearnedRoles;
  return roles == 0 ? Role::Unused : static_cast<Role>(std::countr_zero(roles));
}

/// An attention mask is added to the scores as a bias would be, but has only two values.
bool is_attention_mask(const Tensor& tensor, RoleSet roles) {
  if ((roles & kBeforeSoftmax) == 0 || (roles & bit(Role::Matrix)) != 0 ||
      tensor.shape().size() < 2 || !tensor.is_readable()) {
    return false;
  }
  std::vector<double> sample = tensor.leading_numbers(kMaskSampleSize);
  for (int value = 0; value < 2 && !sample.empty(); ++value) {
    std::erase(sample, double{sample.front()});
  }
  return sample.empty();
}

/// YOLO's box heads take the mean of a distribution with a fixed convolution of 0, 1, 2 and so on.
bool is_ramp(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.size() != 4 || shape[1] < 2 ||
      tensor.element_count() != static_cast<uint64_t>(shape[1]) ||
      tensor.element_count() > kMaskSampleSize || !tensor.is_readable() ||
      kind_of(tensor.dtype()) != DTypeKind::Float) {
    return false;
  }
  double next = 0;
  return std::ranges::all_of(tensor.leading_numbers(kMaskSampleSize),
                             [&](double value) { return value == next++; });
}

/// Whether a tensor in a learned role holds learned values. Integers there are often positions or
/// sizes, and a lone number is an epsilon or a factor of some formula.
bool holds_learned_values(const ConstantSite& site, RoleSet roles) {
  const Tensor& tensor = site.constant->tensor;
  const DType dtype = tensor.dtype();
  const bool is_matrix = (roles & bit(Role::Matrix)) != 0;
  const bool may_be_single = (roles & kNamedParameter) != 0;
  if (tensor.shape().empty() || tensor.element_count() < (may_be_single ? 1 : 2)) {
    return false;
  }
  if (kind_of(dtype) == DTypeKind::Float) {
    return dtype != DType::Float8E8M0 && !is_attention_mask(tensor, roles);
  }
  if (!is_integer(dtype)) {
    return kind_of(dtype) == DTypeKind::Complex;
  }
  if ((roles & kDequantized) != 0) {
    return true;
  }
  const bool is_plugin_input = (roles & bit(Role::PluginInput)) != 0;
  const bool has_rows = tensor.shape().size() >= 2;
  if (is_quantized_type(dtype)) {
    const bool is_table = is_plugin_input || (roles & bit(Role::Embedding)) != 0;
    return is_matrix || (is_table && has_rows) ||
           (is_plugin_input && tensor.element_count() >= kLongPluginInput);
  }
  // Only its name tells a plugin's packed weight from its indices.
  const bool is_packed =
      is_plugin_input && has_rows && site.name.find("weight") != std::string::npos;
  return is_packed || (is_matrix && (roles & kCast) == 0);
}

std::vector<ConstantInfo> analyze(const Model& model) {
  const Dataflow dataflow(model);
  const RoleSolver solver(dataflow);
  std::unordered_map<const Constant*, std::vector<const Flow*>> flows_by_constant;
  for (const Flow& flow : dataflow.flows()) {
    if (flow.constant != nullptr) {
      flows_by_constant[flow.constant].push_back(&flow);
    }
  }

  std::vector<ConstantInfo> infos;
  for (ConstantSite& site : all_constants(model)) {
    ConstantInfo& info = infos.emplace_back(ConstantInfo{.site = std::move(site)});
    const std::vector<const Flow*>& flows = flows_by_constant[info.site.constant];
    RoleSet roles = 0;
    for (const Flow* const flow : flows) {
      roles |= solver.roles_of(*flow);
    }
    const bool is_learned = (roles & kLearnedRoles) != 0;
    info.role = first_role(roles);
    info.is_weight = (is_learned || dataflow.is_dead(*info.site.constant)) &&
                     (roles & kFixedRoles) == 0 && holds_learned_values(info.site, roles);
    if (is_learned && !info.is_weight && (roles & kFixedRoles) == 0) {
      info.role = Role::Setting;
    }
    if (info.is_weight || ((roles & bit(Role::Matrix)) != 0 && info.tensor().element_count() > 1)) {
      trace_uses(flows, solver, info);
    }
    if (info.role == Role::Matrix && is_ramp(info.tensor())) {
      info.is_weight = false;
      info.obstacle = Obstacle::OtherUse;
      info.reason = "it counts from 0 up, so it is a formula and was not learned";
    }
  }
  return infos;
}

}  // namespace
}  // namespace analysis

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 13> kNames = {
      "shape",  "index",     "quantization scale", "zero point", "setting", "variance",
      "matrix", "embedding", "plugin input",       "gain",       "bias",    "parameter",
      "unused"};
  return kNames.at(static_cast<size_t>(role));
}

std::string_view name_of(Obstacle obstacle) {
  constexpr std::array<std::string_view, 13> kNames = {"embedding_table",
                                                       "output_head",
                                                       "conflicting_axes",
                                                       "unknown_axis",
                                                       "axis_length",
                                                       "zero_point",
                                                       "other_use",
                                                       "not_a_matrix",
                                                       "dtype",
                                                       "varying_scale",
                                                       "not_calibrated",
                                                       "too_sensitive",
                                                       "none"};
  return kNames.at(static_cast<size_t>(obstacle));
}

std::vector<ConstantInfo> analyze_constants(const Model& model) {
  if (model.dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is not an ONNX model", model.origin.path());
  }
  verify(model);
  try {
    return analysis::analyze(model);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

bool is_quantized_type(DType dtype) {
  return bits_of(dtype) != 0 && bits_of(dtype) <= 8 && dtype != DType::Bool &&
         dtype != DType::Float8E8M0;
}

std::string describe_axis_length(uint64_t length) {
  return fmt::format("its reduction length, {}, is not a multiple of 4", length);
}

std::string describe_dense_only(DType dtype) {
  return fmt::format("sparse kernels do not take {}", name_of(dtype));
}

TensorLabel label_of(const ConstantInfo& info) {
  const Tensor& tensor = info.tensor();
  return {info.site.name, tensor.dtype(), tensor.shape(), tensor.byte_size(), info.role};
}

}  // namespace graftwork
