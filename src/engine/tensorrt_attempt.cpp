#include "engine/tensorrt_attempt.h"

#include <algorithm>
#include <array>

#include "engine/prepare.h"

namespace graftwork::engine {
namespace {

// Most models take one of these for their free sizes.
constexpr std::array<FreeSizes, 3> kGuessedSizes = {{
    {.batch = 2, .past = 4, .spatial = 224, .other = 16},
    {.batch = 1, .past = 4, .spatial = 256, .other = 512},
    {},
}};

}  // namespace

std::vector<Complaint> TensorRtAttempt::operator()(const Model& part) {
  std::vector<Complaint> complaints;
  try {
    const ParsedModel parsed = builder_->parse(part);
    for (const auto& [node, op, reason] : parsed.faults) {
      complaints.push_back({reason, node});
    }
    if (const auto profiles = complaints.empty() ? profiles_for(part, parsed) : std::nullopt) {
      builder_->build(*profiles);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) {
      throw;
    }
    complaints.push_back({error.cause()});
  }
  return complaints;
}

std::vector<Profile> TensorRtAttempt::whole_profiles(
    const std::set<std::string>& shape_tensors) const {
  if (!ranges_.empty() || !shape_tensors.empty()) {
    return native_profiles(*model_, ranges_, shape_tensors, std::nullopt);
  }
  for (const FreeSizes& sizes : kGuessedSizes) {
    try {
      return native_profiles(*model_, {}, {}, InputOptions{.free_sizes = sizes});
    } catch (const Error&) {
      continue;  // A node is invalid at these sizes.
    }
  }
  return native_profiles(*model_, {}, {}, std::nullopt);
}

std::optional<std::vector<Profile>> TensorRtAttempt::profiles_for(const Model& part,
                                                                  const ParsedModel& parsed) {
  why_not_built_.clear();
  const auto is_fixed = [](const EnginePort& input) {
    return !input.is_shape_tensor && std::ranges::count(input.shape, -1) == 0;
  };
  if (std::ranges::all_of(parsed.ports.inputs, is_fixed)) {
    return std::vector<Profile>();
  }
  std::set<std::string> shape_tensors = parsed.shape_tensors();
  std::erase_if(shape_tensors, [&](const std::string& name) {
    const Value* const value = model_->graph->find_value(name);
    return value == nullptr || !value->is_input();
  });
  const bool is_whole = part.graph->node_count() == model_->graph->node_count();
  try {
    const std::vector<Profile> whole = whole_profiles(shape_tensors);
    std::vector<Profile> profiles =
        is_whole ? whole : ProfileTracer(*model_, whole).profiles_for(part);
    const auto has_range = [&](const EnginePort& input) {
      return is_fixed(input) ||
             (!profiles.empty() && std::ranges::any_of(profiles[0], [&](const InputRange& each) {
               return each.input == input.name && each.is_shape_tensor == input.is_shape_tensor;
             }));
    };
    if (std::ranges::all_of(parsed.ports.inputs, has_range)) {
      return profiles;
    }
    why_not_built_ = "the sizes behind a refused node are not known";
  } catch (const Error& error) {
    if (is_whole && !ranges_.empty()) {
      throw Error(ErrorCode::InvalidArgument, error.cause(), {}, error.subject());
    }
    why_not_built_ = error.subject() + " " + error.cause();
  }
  return std::nullopt;
}

}  // namespace graftwork::engine
