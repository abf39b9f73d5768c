#include "engine/prepare.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/providers.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/cast.h"
#include "graftwork/weights/reconstruct.h"
#include "internal/analysis/shapes.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/target/functions.h"
#include "internal/target/support.h"

namespace graftwork::engine {
namespace {

void require_quantized(const Model& model, bool is_float, const char* flag) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Node& node : graph->nodes()) {
      const DType dtype = facts->fact(node.input(0)).type.dtype;
      if (node.op.type.ends_with("DequantizeLinear") && bits_of(dtype) == 8 &&
          is_integer(dtype) != is_float) {
        return;
      }
    }
  }
  throw Error(ErrorCode::Unsupported,
              fmt::format("{} needs a model with QuantizeLinear and DequantizeLinear nodes of that "
                          "type; nothing here calibrates one",
                          flag));
}

bool has_free_size(const Value* input) {
  return input->initializer() == nullptr && !input->type.fixed_shape();
}

ProfileSpec batches_up_to(int64_t largest, const Model& model) {
  ProfileSpec spec;
  for (const Value* const input : model.graph->inputs()) {
    if (!has_free_size(input) || !input->type.shape) {
      continue;
    }
    ValueType type = input->type;
    const bool has_batch = !type.shape->front().is_fixed();
    type.shape->front() = {.size = largest};
    const std::optional<Shape> full = type.fixed_shape();
    if (!has_batch || !full) {
      throw Error(ErrorCode::InvalidArgument,
                  "has another free dimension than the batch; give the option `trt_min_shapes`, "
                  "the option `trt_opt_shapes` and the option `trt_max_shapes`",
                  {}, describe("input", input->name()));
    }
    auto& range = spec.shapes[input->name()] = {*full, *full, *full};
    range.min.front() = 1;
  }
  if (spec.shapes.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                "has no free batch size for the option `max_batch_size` to bound");
  }
  return spec;
}

/// OpenVINO's provider would give the results for that size whatever size it was given.
void fix_single_sizes(Model& model, std::vector<Profile>& profiles) {
  const Profile first = profiles.front();
  for (size_t index = 0; index < first.size(); ++index) {
    std::optional<std::vector<Dimension>>& shape =
        model.graph->find_value(first[index].input)->type.shape;
    for (size_t axis = 0; shape && !first[index].is_shape_tensor && axis < shape->size(); ++axis) {
      const int64_t size = first[index].range.min[axis];
      const auto has_only_that = [&](const Profile& profile) {
        return profile.at(index).range.min[axis] == size &&
               profile.at(index).range.max[axis] == size;
      };
      if (std::ranges::all_of(profiles, has_only_that)) {
        shape->at(axis) = {.size = size};
      }
    }
  }
  for (Profile& profile : profiles) {
    std::erase_if(profile, [&](const InputRange& entry) {
      return !entry.is_shape_tensor && !has_free_size(model.graph->find_value(entry.input));
    });
  }
}

/// As in Polygraphy, the range for an input of integers with a fixed shape is that of its values.
/// A range also tells the rank of an input that has none.
ProfileSpec fitted(ProfileSpec spec, Model& model) {
  for (Value* const input : model.graph->inputs()) {
    const auto given = spec.shapes.find(input->name());
    if (given == spec.shapes.end()) {
      continue;
    }
    const std::optional<Shape> fixed = input->type.fixed_shape();
    const MinOptMax<Shape>& range = given->second;
    if (!input->type.shape) {
      input->type.shape.emplace(range.max.size());
    } else if (fixed && is_integer(input->type.dtype) &&
               count_elements(*fixed) == range.max.size()) {
      spec.values.insert(spec.shapes.extract(given));
    } else if (fixed == range.min && fixed == range.max) {
      spec.shapes.erase(given);
    }
  }
  return spec;
}

std::vector<ProfileSpec> ranges_of_options(Model& model, const BuildOptions& options) {
  std::vector<ProfileSpec> specs = options.profiles;
  if (options.max_batch_size && (!specs.empty() || *options.max_batch_size < 1)) {
    throw Error(ErrorCode::InvalidArgument,
                "the option `max_batch_size` takes 1 or more, and rules out other ranges");
  }
  if (options.max_batch_size) {
    specs = {batches_up_to(*options.max_batch_size, model)};
  }
  for (ProfileSpec& spec : specs) {
    spec = fitted(spec, model);
  }
  return specs;
}

ProfileSpec range_of_samples(const Model& model, const std::vector<Sample>& samples,
                             const std::set<std::string>& shape_tensors) {
  ProfileSpec spec;
  for (const Sample& sample : samples) {
    for (const auto& [name, tensor] : sample) {
      const bool has_values = shape_tensors.contains(name);
      if (!has_values && !has_free_size(&require_value(model, name))) {
        continue;
      }
      const Shape point = has_values ? tensor.leading_integers(limits::kRank) : tensor.shape();
      MinOptMax<Shape>& range = (has_values ? spec.values : spec.shapes)
                                    .insert({name, {point, point, point}})
                                    .first->second;
      for (size_t axis = 0; axis < std::min(point.size(), range.min.size()); ++axis) {
        range.min[axis] = std::min(range.min[axis], point[axis]);
        range.max[axis] = std::max(range.max[axis], point[axis]);
      }
    }
  }
  return spec;
}

Error lacks_a_range(const Value& input) {
  return {ErrorCode::InvalidArgument,
          has_free_size(&input)
              ? "has a free size; give the option `max_batch_size`, or the option `trt_min_shapes` "
                "and the others"
              : "decides a shape; give its values in the option `trt_min_shapes` and the others",
          {},
          describe("input", input.name())};
}

}  // namespace

void freeze_defaults(Model& model, std::vector<std::string>& warnings) {
  separate_initializers_from_inputs(model);
  Graph& graph = *model.graph;
  std::vector<Value*> inputs(graph.inputs().begin(), graph.inputs().end());
  const size_t frozen = std::erase_if(inputs, [](const Value* input) {
    return input->initializer() != nullptr || input->sparse_initializer() != nullptr;
  });
  if (frozen == 0) {
    return;
  }
  graph.clear_inputs();
  for (Value* const input : inputs) {
    graph.mark_input(*input);
  }
  warnings.push_back(
      fmt::format("{} with a default value can no longer be fed", count_of(frozen, "input")));
}

void set_precision(Model& model, const BuildOptions& options, std::vector<std::string>& warnings) {
  if (options.int8) {
    require_quantized(model, /*is_float=*/false, "the option `int8`");
  }
  if (options.fp8) {
    require_quantized(model, /*is_float=*/true, "the option `fp8`");
  }
  if (options.fp16) {
    CastOptions casting;
    casting.dtype = DType::Float16;
    casting.execution = options.execution;
    casting.must_convert = false;
    std::ranges::move(cast_model(model, casting).warnings, std::back_inserter(warnings));
    sort_nodes(model);
  }
}

std::vector<Profile> choose_profiles(Model& model, const BuildOptions& options) {
  const std::vector<ProfileSpec> specs = ranges_of_options(model, options);
  std::vector<Profile> profiles = specs.empty() ? stored_profiles(model) : std::vector<Profile>();
  for (const ProfileSpec& spec : specs) {
    profiles.push_back(resolve_profile(model, spec));
  }
  if (!profiles.empty()) {
    fix_single_sizes(model, profiles);
    store_profiles(profiles, model);
  }
  const std::span<Value* const> inputs = model.graph->inputs();
  const auto free = std::ranges::find_if(inputs, has_free_size);
  if (free != inputs.end() && profiles.empty() && options.cache.empty() &&
      needs_profile(options.provider)) {
    throw lacks_a_range(**free);
  }
  return profiles;
}

std::vector<ProfileSpec> ranges_asked_for(Model& model, const BuildOptions& options) {
  std::vector<ProfileSpec> specs = ranges_of_options(model, options);
  for (const Profile& stored : specs.empty() ? stored_profiles(model) : std::vector<Profile>()) {
    ProfileSpec& spec = specs.emplace_back();
    for (const auto& [input, is_shape_tensor, range] : stored) {
      (is_shape_tensor ? spec.values : spec.shapes)[input] = range;
    }
  }
  return specs;
}

std::vector<Profile> native_profiles(const Model& model, std::vector<ProfileSpec> ranges,
                                     const std::set<std::string>& shape_tensors,
                                     const std::optional<InputOptions>& inputs) {
  const std::span<Value* const> ports = model.graph->inputs();
  const auto open = std::ranges::find_if(ports, [&](const Value* input) {
    return has_free_size(input) || shape_tensors.contains(input->name());
  });
  if (open != ports.end() && ranges.empty()) {
    if (!inputs) {
      throw lacks_a_range(**open);
    }
    ranges = {range_of_samples(model, make_inputs(model, *inputs).samples, shape_tensors)};
  }
  std::vector<Profile> profiles;
  for (const ProfileSpec& spec : ranges) {
    profiles.push_back(resolve_profile(model, spec, shape_tensors));
  }
  std::erase(profiles, Profile());
  return profiles;
}

Model prepare_for_tensorrt(const Model& source, const BuildOptions& options,
                           std::vector<std::string>& warnings) {
  Model model = copy_model(source);
  sort_nodes(model);
  if (count_stripped(model) != 0) {
    std::ranges::move(reconstruct(model).warnings, std::back_inserter(warnings));
  }
  freeze_defaults(model, warnings);
  resolve_functions(model, warnings);
  set_precision(model, options, warnings);
  return model;
}

void require_no_misreading(const Model& model, const OperatorTable& table) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  const Support support(model, *facts, table);
  for (const Node& node : model.graph->nodes()) {
    if (const std::string fault = support.find_misreading(node); !fault.empty()) {
      throw Error(ErrorCode::Unsupported,
                  fault + "; `graftwork check` gives the way out for the target tensorrt", {},
                  describe(node));
    }
  }
}

}  // namespace graftwork::engine
