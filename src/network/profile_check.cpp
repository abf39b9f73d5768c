// From what a user gives to a whole, valid profile.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/network/profiles.h"
#include "internal/analysis/shapes.h"
#include "internal/base/limits.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

using Range = MinOptMax<Shape>;

struct ShapeOperands {
  const char* type;
  size_t first_slot;
};

// From that slot on, an operator's operands decide the shape of its result.
constexpr std::array<ShapeOperands, 14> kShapeOperands = {{{"ConstantOfShape", 0},
                                                           {"Range", 0},
                                                           {"Reshape", 1},
                                                           {"Expand", 1},
                                                           {"Tile", 1},
                                                           {"Slice", 1},
                                                           {"Split", 1},
                                                           {"Squeeze", 1},
                                                           {"Unsqueeze", 1},
                                                           {"TopK", 1},
                                                           {"Resize", 2},
                                                           {"CenterCropPad", 1},
                                                           {"Col2Im", 1},
                                                           {"Upsample", 1}}};

constexpr std::array kPoints = {std::pair("smallest", &Range::min),
                                std::pair("optimal", &Range::opt),
                                std::pair("largest", &Range::max)};

bool decides_shape(const Node& node, size_t slot) {
  const auto applies = [&](const ShapeOperands& each) {
    return node.is(each.type) && slot >= each.first_slot;
  };
  return std::ranges::any_of(kShapeOperands, applies) ||
         (slot == 1 && (node.is("Pad") || node.is("OneHot")));
}

/// The values whose contents, and not only their shapes, lead to an operand that decides a shape.
std::unordered_set<const Value*> find_shape_tensors(const Model& model) {
  std::vector<const Value*> pending;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
        if (decides_shape(node, slot)) {
          pending.push_back(node.input(slot));
        }
      }
    }
  }
  // TensorRT takes a size that is found in data for one that it learns as it runs.
  const auto follows = [](const Node& node) {
    return !node.is("Shape") && !node.is("Size") && !node.is("NonZero") &&
           !node.op.type.starts_with("Reduce") && !node.op.type.starts_with("Arg");
  };
  std::unordered_set<const Value*> found = {nullptr};
  while (!pending.empty()) {
    const Value* const value = pending.back();
    pending.pop_back();
    if (found.insert(value).second && value->producer() != nullptr && follows(*value->producer())) {
      std::ranges::copy(value->producer()->inputs(), std::back_inserter(pending));
    }
  }
  return found;
}

Error bad_range(const Value& input, const std::string& cause) {
  return {ErrorCode::InvalidArgument, cause, {}, describe("input", input.name())};
}

void check_order(const Value& input, const Range& range, size_t length, bool may_be_negative) {
  bool is_sound =
      range.min.size() == length && range.opt.size() == length && range.max.size() == length;
  for (size_t index = 0; is_sound && index < length; ++index) {
    is_sound = (may_be_negative || range.min[index] >= 0) && range.min[index] <= range.opt[index] &&
               range.opt[index] <= range.max[index];
  }
  if (!is_sound) {
    throw bad_range(input, fmt::format("needs {} numbers with min <= opt <= max, not {}, {} and {}",
                                       length, format_shape(range.min), format_shape(range.opt),
                                       format_shape(range.max)));
  }
}

Range range_of_values(const Value& input, const ProfileSpec& spec) {
  if (!spec.values.contains(input.name())) {
    throw bad_range(input, "is a shape tensor, so the profile needs a range of its values");
  }
  check_order(input, spec.values.at(input.name()),
              count_elements(input.type.fixed_shape().value_or(Shape())), true);
  return spec.values.at(input.name());
}

Range range_of_shape(const Value& input, const std::vector<Dimension>& shape,
                     const ProfileSpec& spec) {
  Range range;
  if (spec.shapes.contains(input.name())) {
    range = spec.shapes.at(input.name());
  }
  for (size_t axis = 0; axis < shape.size() && !spec.shapes.contains(input.name()); ++axis) {
    const Dimension& dimension = shape[axis];
    if (!dimension.is_fixed() && !spec.dimensions.contains(dimension.symbol)) {
      throw bad_range(input, fmt::format("the profile has no range for '{}', its axis {}",
                                         dimension.symbol, axis));
    }
    const int64_t size = dimension.size.value_or(0);
    const auto [min, opt, max] = dimension.is_fixed() ? MinOptMax<int64_t>{size, size, size}
                                                      : spec.dimensions.at(dimension.symbol);
    range.min.push_back(min);
    range.opt.push_back(opt);
    range.max.push_back(max);
  }
  check_order(input, range, shape.size(), false);
  if (!input.type.admits(range.min) || !input.type.admits(range.max)) {
    throw bad_range(input,
                    fmt::format("is {}, which the profile does not fit", format_type(input.type)));
  }
  return range;
}

void require_agreeing_dimensions(const Model& model, const Profile& profile) {
  std::map<std::string, MinOptMax<int64_t>> ranges;
  for (const auto& [name, is_shape_tensor, range] : profile) {
    const Value& input = require_value(model, name);
    const std::vector<Dimension> shape = input.type.shape.value_or(std::vector<Dimension>());
    for (size_t axis = 0; axis < shape.size() && !is_shape_tensor; ++axis) {
      const MinOptMax<int64_t> own = {range.min[axis], range.opt[axis], range.max[axis]};
      if (!shape[axis].symbol.empty() &&
          ranges.emplace(shape[axis].symbol, own).first->second != own) {
        throw bad_range(input, fmt::format("has another range for '{}' than an earlier input",
                                           shape[axis].symbol));
      }
    }
  }
}

void refuse_unused_ranges(const Model& model, const ProfileSpec& spec, const Profile& profile) {
  std::set<std::string> symbols;
  for (const Value* const input : model.graph->inputs()) {
    for (const Dimension& dimension : input->type.shape.value_or(std::vector<Dimension>())) {
      symbols.insert(dimension.symbol);
    }
  }
  for (const auto& [name, range] : spec.dimensions) {
    if (name.empty() || !symbols.contains(name)) {
      throw Error(ErrorCode::InvalidArgument, fmt::format("no input has a dimension '{}'", name));
    }
  }
  for (const bool of_values : {false, true}) {
    for (const auto& [name, range] : of_values ? spec.values : spec.shapes) {
      const auto entry = std::ranges::find(profile, name, &InputRange::input);
      if (entry == profile.end() || entry->is_shape_tensor != of_values) {
        throw bad_range(require_value(model, name),
                        of_values ? "is data and not a shape tensor, so it takes no range of values"
                                  : "has no free dimension, so it takes no range of shapes");
      }
    }
  }
}

Model at_point(const Model& model, const Profile& profile, const Shape Range::* point) {
  Model fixed = copy_model(model);
  Graph& graph = *fixed.graph;
  for (const auto& [name, is_shape_tensor, range] : profile) {
    Value& input = *graph.find_value(name);
    if (!is_shape_tensor) {
      input.type = ValueType::tensor(input.type.dtype, range.*point);
      continue;
    }
    const Tensor values = reshape_tensor(Tensor::from_integers(range.*point),
                                         input.type.fixed_shape().value_or(Shape()));
    input.replace_uses_with(graph.add_initializer(
        NameSupply(fixed).fresh(name), {.tensor = cast_tensor(values, input.type.dtype)}));
  }
  return fixed;
}

void check_points(const Model& model, const Profile& profile) {
  std::set<std::string> failed_anyway;
  const std::unique_ptr<Inference> plain = infer_shapes(model);
  for (const InferenceFailure& failure : plain->failures()) {
    failed_anyway.insert(describe(*failure.node));
  }
  for (const auto& [label, point] : kPoints) {
    const Model fixed = at_point(model, profile, point);
    const std::unique_ptr<Inference> types = infer_shapes(fixed);
    for (const auto& [node, cause] : types->failures()) {
      if (&node->graph() == fixed.graph.get() && !failed_anyway.contains(describe(*node))) {
        throw Error(ErrorCode::InvalidArgument,
                    fmt::format("is invalid at the profile's {} sizes: {}", label, cause), {},
                    describe(*node));
      }
    }
  }
}

}  // namespace

Profile resolve_profile(const Model& model, const ProfileSpec& spec,
                        const std::optional<std::set<std::string>>& shape_tensors) {
  const std::unordered_set<const Value*> found = find_shape_tensors(model);
  Profile profile;
  for (const Value* const input : model.graph->inputs()) {
    const ValueType& type = input->type;
    if (input->initializer() != nullptr || !type.shape) {
      continue;
    }
    if (shape_tensors ? shape_tensors->contains(input->name())
                      : found.contains(input) && is_integer(type.dtype) && type.fixed_shape()) {
      profile.push_back({input->name(), true, range_of_values(*input, spec)});
    } else if (!type.fixed_shape()) {
      profile.push_back({input->name(), false, range_of_shape(*input, *type.shape, spec)});
    }
  }
  refuse_unused_ranges(model, spec, profile);
  require_agreeing_dimensions(model, profile);
  check_points(model, profile);
  return profile;
}

ProfileTracer::ProfileTracer(const Model& model, const std::vector<Profile>& profiles) {
  const auto trace = [&](const Profile& profile, const Shape Range::* point) {
    const Model fixed = at_point(model, profile, point);
    const std::unique_ptr<Inference> facts = infer_shapes(fixed);
    Point known;
    for (const Value* const value : fixed.graph->values()) {
      const Fact& fact = facts->fact(value);
      const bool is_list = fact.constant && is_integer(fact.type.dtype) &&
                           fact.constant->element_count() <= limits::kRank;
      known[value->name()] = {
          fact.type.fixed_shape(),
          is_list ? std::optional(
                        cast_tensor(*fact.constant, DType::Int64).leading_integers(limits::kRank))
                  : std::nullopt};
    }
    for (const auto& [name, is_shape_tensor, range] : profile) {
      known[name].values = is_shape_tensor ? std::optional(range.*point) : std::nullopt;
    }
    return known;
  };
  for (const Profile& profile : profiles) {
    points_.push_back(
        {trace(profile, &Range::min), trace(profile, &Range::opt), trace(profile, &Range::max)});
  }
}

std::vector<Profile> ProfileTracer::profiles_for(const Model& part) const {
  const std::unordered_set<const Value*> shape_tensors = find_shape_tensors(part);
  std::vector<Profile> profiles;
  for (const MinOptMax<Point>& points : points_) {
    Profile& profile = profiles.emplace_back();
    for (const Value* const input : part.graph->inputs()) {
      const bool is_fixed = input->type.fixed_shape().has_value();
      const bool takes_values =
          is_fixed && shape_tensors.contains(input) && is_integer(input->type.dtype);
      const auto at = [&](const Point& point) {
        const Known& known = point.at(input->name());
        const std::optional<Shape>& numbers = takes_values ? known.values : known.shape;
        if (!numbers) {
          throw bad_range(*input,
                          "depends on the data for its range, so the profile gives it none; keep "
                          "its readers with the host by the option `operators`");
        }
        return *numbers;
      };
      if (takes_values || !is_fixed) {
        profile.push_back(
            {input->name(), takes_values, {at(points.min), at(points.opt), at(points.max)}});
      }
    }
  }
  return profiles;
}

}  // namespace graftwork
