// A network's life: its scopes, and the model that it becomes.

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/hash.h"
#include "graftwork/network/checkpoint.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/weightless.h"
#include "network/state.h"

namespace graftwork {
namespace {

// The first in which nodes have metadata.
constexpr int64_t kFormatVersion = 10;

Model empty_model(const NetworkOptions& options) {
  Model model = {.opsets = {{.version = options.opset}}, .producer_name = "graftwork"};
  if (options.opset < 1 || !Schema::find(Operator{.type = "Identity"}, model.opsets)) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("there is no opset {}", options.opset));
  }
  model.format_version = std::max(kFormatVersion, format_version_for(options.opset));
  model.graph->name = options.name.empty() ? NetworkOptions().name : options.name;
  return model;
}

/// Without the fallbacks of plugins that have been removed.
Model sorted_copy(const Model& model) {
  Model copy = copy_model(model);
  sort_nodes(copy);
  const FunctionTable called = functions_called_by(*copy.graph, function_table(copy));
  std::erase_if(copy.functions, [&](const Function& function) {
    return !called.contains(function.id) && is_fallback(function);
  });
  return copy;
}

std::vector<Profile> resolve_all(const network::State& state, const Model& model) {
  std::vector<Profile> profiles = stored_profiles(model);
  const size_t outdated = std::erase_if(profiles, [&](const Profile& profile) {
    return std::ranges::any_of(model.graph->inputs(), [&](const Value* input) {
      return input->type.shape && !input->type.fixed_shape() &&
             std::ranges::count(profile, input->name(), &InputRange::input) == 0;
    });
  });
  if (outdated != 0 && state.profile_specs.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                "the stored profiles lack an input; add_profile replaces them");
  }
  for (const auto& [spec, location] : state.profile_specs) {
    try {
      profiles.push_back(resolve_profile(model, spec));
    } catch (const Error& error) {
      throw error.located(location);
    }
  }
  return profiles;
}

}  // namespace

ValueType tensor_type(DType dtype, const std::vector<Dim>& shape) {
  std::vector<Dimension> dimensions;
  for (const Dim& dim : shape) {
    dimensions.push_back(dim.dimension);
  }
  return {.dtype = dtype, .shape = std::move(dimensions)};
}

Network::Network(const NetworkOptions& options) : Network(empty_model(options)) {
  state_->frames.back().dtype = options.dtype;
}

Network::Network(Model model) : state_(std::make_shared<network::State>(std::move(model))) {}

network::State& Network::state() const {
  if (!state_) {
    throw Error(ErrorCode::InvalidArgument, "the network has been moved away");
  }
  return *state_;
}

Network::Scope::~Scope() {
  const std::shared_ptr<network::State> state = state_.lock();
  while (state && state->frames.size() > depth_) {
    state->frames.pop_back();
  }
}

Network::Scope Network::module(const std::string& name) {
  if (name.empty() || name.starts_with('/') || name.ends_with('/') ||
      name.find("//") != std::string::npos) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("'{}' cannot name a module", name));
  }
  auto& frames = state().frames;
  const std::string outer = frames.back().module;
  frames.push_back({outer.empty() ? name : outer + "/" + name, default_dtype()});
  return {state_, frames.size() - 1};
}

Network::Scope Network::with_dtype(DType dtype) {
  auto& frames = state().frames;
  frames.push_back({frames.back().module, dtype});
  return {state_, frames.size() - 1};
}

DType Network::default_dtype() const { return state().frames.back().dtype; }

int64_t Network::opset() const { return state().builder.opset(); }

void Network::add_profile(ProfileSpec profile, Location where) {
  state().profile_specs.emplace_back(std::move(profile), network::format_location(where));
}

std::vector<Profile> Network::profiles() const {
  return resolve_all(state(), sorted_copy(state().model));
}

std::string Network::hash(bool with_weights) const {
  Model model = sorted_copy(state().model);
  separate_fallbacks(model);
  return structural_hash(model, {.with_weights = with_weights});
}

Model Network::to_model(Unfilled unfilled, std::vector<std::string>* warnings) const {
  if (state().outputs.empty()) {
    throw Error(ErrorCode::InvalidArgument, "the network has no output; call mark_output");
  }
  Model model = sorted_copy(state().model);
  if (std::vector<std::string> renamed = separate_fallbacks(model); warnings != nullptr) {
    *warnings = std::move(renamed);
  }
  for (const Value* const value : state().builder.added_constants()) {
    if (!value->is_erased() && value->uses().empty()) {
      model.graph->erase(*model.graph->find_value(value->name()));
    }
  }
  const std::vector<std::string> missing = unfilled_parameters();
  if (!missing.empty() && unfilled == Unfilled::Refuse) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("is one of {} still unfilled; use bind, fill or fill_xavier, or save "
                            "with Unfilled::Strip",
                            count_of(missing.size(), "parameter")),
                {}, describe("parameter", missing.front()));
  }
  for (const std::string& key : missing) {
    Constant& constant = *model.graph->find_value(key)->initializer();
    if (weightless_mark(constant) == WeightlessMark::None) {
      set_weightless_mark(constant, WeightlessMark::Dense);
    }
  }
  set_weightless_mark(model, count_stripped(model) != 0);
  if (!state().builder.added_nodes().empty()) {
    model.format_version = std::max(model.format_version, kFormatVersion);
  }
  if (const std::vector<Profile> profiles = resolve_all(state(), model); !profiles.empty()) {
    store_profiles(profiles, model);
  }
  if (const std::optional<TensorMap>& bound = state().checkpoint) {
    BoundCheckpoint used = {*bound, state().checkpoint_config};
    std::erase_if(used.tensors, [&](const auto& entry) {
      return !state().parameters.contains(entry.first) ||
             model.graph->find_value(entry.first) == nullptr;
    });
    record_checkpoint(used, model);
  }
  return model;
}

SaveReport Network::save(const std::filesystem::path& path, Unfilled unfilled,
                         const SaveOptions& options) const {
  std::vector<std::string> warnings;
  SaveReport report = save_onnx(to_model(unfilled, &warnings), path, options);
  std::ranges::move(warnings, std::back_inserter(report.warnings));
  return report;
}

}  // namespace graftwork
