// What needs a native engine loaded: finding its inputs and outputs, and refitting it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/native_builder.h"
#include "engine/prepare.h"
#include "graftwork/engine/native.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace {

using namespace engine;

constexpr size_t kMostWeightsNamed = 20;

struct LoadedEngine {
  LoadedEngine(const std::filesystem::path& path, const TensorRtOptions& tensorrt,
               const Execution& execution)
      : file(open(path)),
        plan(file_source(file)),
        // TensorRT-RTX starts its engines with this letter.
        process(tensorrt, execution,
                plan->read_string(0, 1) == "v"
                    ? std::vector<std::string>{"tensorrt-rtx", "tensorrt"}
                    : std::vector<std::string>{"tensorrt", "tensorrt-rtx"}),
        description(process.load_engine(*plan)) {}

  static std::shared_ptr<const InputFile> open(const std::filesystem::path& path) {
    auto opened = std::make_shared<const InputFile>(path);
    if (!is_engine_file(path)) {
      throw Error(ErrorCode::InvalidInput, "is not a TensorRT engine", path);
    }
    return opened;
  }

  Model as_model(SourcePtr bytes) const {
    const EnginePorts ports = description;
    Model model = engine_as_model(std::move(bytes), ports, process.provider());
    std::vector<Profile> profiles;
    for (const EnginePort& input : ports.inputs) {
      profiles.resize(input.ranges.size());
      for (size_t index = 0; index < profiles.size(); ++index) {
        const auto& [min, opt, max] = input.ranges[index];
        profiles[index].push_back({input.name, input.is_shape_tensor, {min, opt, max}});
      }
    }
    store_profiles(profiles, model);
    return model;
  }

  std::shared_ptr<const InputFile> file;
  SourcePtr plan;
  TensorRtProcess process;
  Message description;
};

void require_none_missing(const std::vector<std::string>& names) {
  if (names.empty()) {
    return;
  }
  const size_t named = std::min(names.size(), kMostWeightsNamed);
  throw Error(ErrorCode::InvalidInput, fmt::format("lacks {} that the engine needs: '{}'{}",
                                                   count_of(names.size(), "weight"),
                                                   fmt::join(std::span(names).first(named), "', '"),
                                                   named < names.size() ? " and more" : ""));
}

/// TensorRT says only how many weights it has refitted, so this finds the cause of its refusal.
/// `wanted` has the name, the type and the number of elements of each of the engine's weights.
void require_fitting_weights(const Model& model, const Message& wanted) {
  std::map<std::string, Tensor> given;
  for (const ConstantSite& site : all_constants(model)) {
    given.emplace(site.name, site.constant->tensor);
  }
  const auto is_made_by_a_node = [&](const std::string& name) {
    return std::ranges::any_of(all_graphs(model), [&](const Graph* graph) {
      const Value* const value = graph->find_value(name);
      return value != nullptr && value->producer() != nullptr && value->producer()->is("Constant");
    });
  };
  std::vector<std::string> missing;
  for (const Message& entry : wanted) {
    const std::string name = entry.at(0);
    const auto found = given.find(name);
    if (found == given.end()) {
      // The parser derives some weights itself, such as those of a batch norm.
      if (!name.starts_with("tmp_") && !is_made_by_a_node(name)) {
        missing.push_back(name);
      }
      continue;
    }
    const Tensor& tensor = found->second;
    const DType dtype = tensor.dtype() == DType::Float64 ? DType::Float32 : tensor.dtype();
    if (entry.at(1) != name_of(dtype) || entry.at(2) != tensor.element_count()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has {} values of {}, and the engine takes {} of {}{}",
                              tensor.element_count(), name_of(dtype), entry.at(2).get<uint64_t>(),
                              entry.at(1).get<std::string>(),
                              entry.at(1) == "float16" && dtype == DType::Float32
                                  ? "; give the option `fp16`, as for the build"
                                  : ""),
                  {}, describe("weight", name));
    }
  }
  require_none_missing(missing);
}

NativeEngine refit(LoadedEngine& loaded, const Model& weights, const BuildOptions& options) {
  TensorRtProcess& process = loaded.process;
  NativeEngine result = {.runtime = process.runtime(), .provider = process.provider()};
  const Model model = prepare_for_tensorrt(weights, options, result.warnings);
  const Message wanted = process.ask({{"step", "list_weights"}}, "listing the engine's weights");
  const StagedModel staged(model, options);
  try {
    require_none_missing(
        process.ask({{"step", "refit"}, {"path", staged.path()}}, "refitting the engine"));
  } catch (const Error&) {
    require_fitting_weights(model, wanted);
    throw;
  }
  staged.verify_unchanged();
  const SourcePtr plan = process.fetch_result(scratch_folder(options));
  result.model = loaded.as_model(plan);
  result.model.origin = weights.origin;
  result.bytes = plan->size();
  result.refitted_weights = wanted.size();
  return result;
}

}  // namespace

Model open_engine(const std::filesystem::path& path, const TensorRtOptions& tensorrt,
                  const Execution& execution) {
  try {
    const LoadedEngine loaded(path, tensorrt, execution);
    Model model = loaded.as_model(loaded.plan);
    model.origin.model_file = loaded.file;
    return model;
  } catch (const Error& error) {
    throw error.located(path);
  }
}

NativeEngine refit_engine(const std::filesystem::path& path, const Model& weights,
                          const BuildOptions& options) {
  std::filesystem::path blamed = weights.origin.path();
  try {
    std::vector<std::string> stripped;
    for (const ConstantSite& site : all_constants(weights)) {
      if (site.constant->tensor.is_absent()) {
        stripped.push_back(site.name);
      }
    }
    require_none_missing(stripped);
    blamed = path;
    LoadedEngine loaded(path, options.runtime.tensorrt, options.execution);
    if (!loaded.description.at("refittable").get<bool>()) {
      throw Error(ErrorCode::Unsupported,
                  "was not built to be refitted; build it again, as a refittable one");
    }
    blamed = weights.origin.path();
    return refit(loaded, weights, options);
  } catch (const Error& error) {
    throw error.located(blamed);
  }
}

}  // namespace graftwork
