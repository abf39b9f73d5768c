#include "graftwork/engine/native.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/native_builder.h"
#include "engine/prepare.h"
#include "internal/base/output_file.h"
#include "internal/graph/guards.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace {

using namespace engine;

void refuse_options_for_segments(const BuildOptions& options) {
  const RuntimeOptions& runtime = options.runtime;
  for (const auto& [is_given, name] :
       {std::pair(options.table.has_value(), "operators"),
        {options.minimum_segment_size.has_value(), "minimum_segment_size"},
        {!options.cache.empty(), "cache"},
        {!runtime.provider_options.empty(), "provider_options"},
        {!runtime.provider_library.empty(), "provider_lib"}}) {
    if (is_given) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the option `{}` is for an ONNX model with engines in it, and not "
                              "for a native engine",
                              name));
    }
  }
}

Error refusal_of(const ParserFault& fault, const std::string& runtime) {
  const std::string subject = fault.node.empty() ? "" : describe("node", fault.node);
  return {ErrorCode::Unsupported,
          fmt::format("{} refuses {}; `graftwork check` lists what that target refuses, "
                      "with the way out. {}",
                      runtime, fault.op.empty() ? "the model" : "this " + fault.op, fault.reason),
          {},
          subject};
}

/// TensorRT has no float64, and renames an input that is an output too.
void warn_of_changed_ports(const Model& model, const EnginePorts& ports,
                           std::vector<std::string>& warnings) {
  for (const std::vector<EnginePort>& side : {ports.inputs, ports.outputs}) {
    for (const EnginePort& port : side) {
      const Value* const own = model.graph->find_value(port.name);
      const DType declared = own != nullptr ? declared_type(*own).dtype : port.dtype;
      if (own == nullptr) {
        warnings.push_back(
            fmt::format("an input that is also an output is called '{}' in the engine", port.name));
      } else if (declared != DType::Undefined && declared != port.dtype) {
        warnings.push_back(fmt::format("'{}' is {} in the engine, not {}", port.name,
                                       name_of(port.dtype), name_of(declared)));
      }
    }
  }
}

void keep_timing_cache(TensorRtProcess& process, const BuildOptions& options,
                       std::vector<std::string>& warnings) {
  const std::filesystem::path& earlier = options.load_timing_cache;
  if (std::error_code ignored; !earlier.empty() && earlier != options.save_timing_cache &&
                               !std::filesystem::exists(earlier, ignored)) {
    warnings.push_back(fmt::format("there is no timing cache '{}' yet", earlier.string()));
  }
  if (options.save_timing_cache.empty()) {
    return;
  }
  if (process.provider() == "tensorrt-rtx") {
    warnings.emplace_back("TensorRT-RTX times no kernels, so its timing cache saves nothing");
  }
  process.ask({{"step", "serialize_timing_cache"}}, "saving the timing cache");
  const SourcePtr cache = process.fetch_result(scratch_folder(options));
  write_file(options.save_timing_cache, cache->read_string(0, cache->size()));
}

NativeEngine build(const Model& source, const BuildOptions& options) {
  refuse_options_for_segments(options);
  if (!options.save_timing_cache.empty()) {
    require_not_an_input(options.save_timing_cache, source.origin);
  }
  NativeBuilder builder(options);
  TensorRtProcess& process = builder.process();
  if (options.will_run) {
    process.require_gpu("running an engine");
  }
  NativeEngine result = {.runtime = process.runtime(), .provider = process.provider()};
  if (count_stripped(source) != 0) {
    result.warnings.push_back(
        std::string("the model is stripped, so the engine was built with random weights; ") +
        (options.refittable || options.strip_weights
             ? "`graftwork engine refit` gives it the real ones"
             : "only one that is built with the option `refittable` can be given the real ones"));
  }
  Model model = prepare_for_tensorrt(source, options, result.warnings);
  require_no_misreading(model, tensorrt_operators(result.provider));
  const std::vector<ProfileSpec> ranges = ranges_asked_for(model, options);

  const ParsedModel parsed = builder.parse(model);
  if (!parsed.faults.empty()) {
    throw refusal_of(parsed.faults.front(), result.runtime.name);
  }
  const std::vector<Profile> profiles =
      native_profiles(model, ranges, parsed.shape_tensors(), options.inputs);
  builder.build(profiles);
  const SourcePtr plan = process.fetch_result(scratch_folder(options));
  keep_timing_cache(process, options, result.warnings);
  warn_of_changed_ports(model, parsed.ports, result.warnings);

  result.bytes = plan->size();
  result.model = engine_as_model(plan, parsed.ports, result.provider);
  result.model.origin = source.origin;
  store_profiles(profiles, result.model);
  return result;
}

}  // namespace

NativeEngine build_native_engine(const Model& model, const BuildOptions& options) {
  try {
    return build(model, options);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

void save_engine(const Model& engine, const std::filesystem::path& path, const Execution& execution,
                 const std::function<void()>& before_commit) {
  const SourcePtr plan = plan_of(engine);
  if (!plan) {
    throw Error(ErrorCode::InvalidArgument,
                "is the name of an engine; `graftwork engine build` makes one", path);
  }
  require_not_an_input(path, engine.origin);
  OutputFile file(path);
  ProgressMeter meter(execution, "writing", plan->size());
  copy_to_file(*plan, file, execution, meter);
  if (before_commit) {
    before_commit();
  }
  engine.origin.verify_unchanged();
  file.commit();
}

}  // namespace graftwork
