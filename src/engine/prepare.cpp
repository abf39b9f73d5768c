#include "engine/prepare.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/providers.h"
#include "graftwork/surgery/cast.h"
#include "internal/analysis/shapes.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"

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
    if (!input->type.shape) {
      input->type.shape.emplace(given->second.max.size());
    } else if (is_integer(input->type.dtype) && input->type.fixed_shape()) {
      spec.values.insert(spec.shapes.extract(given));
    }
  }
  return spec;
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
  std::vector<ProfileSpec> specs = options.profiles;
  if (options.max_batch_size && (!specs.empty() || *options.max_batch_size < 1)) {
    throw Error(ErrorCode::InvalidArgument,
                "the option `max_batch_size` takes 1 or more, and rules out other ranges");
  }
  if (options.max_batch_size) {
    specs = {batches_up_to(*options.max_batch_size, model)};
  }
  std::vector<Profile> profiles = specs.empty() ? stored_profiles(model) : std::vector<Profile>();
  for (const ProfileSpec& spec : specs) {
    profiles.push_back(resolve_profile(model, fitted(spec, model)));
  }
  if (!profiles.empty()) {
    fix_single_sizes(model, profiles);
    store_profiles(profiles, model);
  }
  const std::span<Value* const> inputs = model.graph->inputs();
  const auto free = std::ranges::find_if(inputs, has_free_size);
  if (free != inputs.end() && profiles.empty() && options.cache.empty() &&
      needs_profile(options.provider)) {
    throw Error(ErrorCode::InvalidArgument,
                "has a free size; give the option `max_batch_size`, or the option `trt_min_shapes` "
                "and the others",
                {}, describe("input", (*free)->name()));
  }
  return profiles;
}

}  // namespace graftwork::engine
