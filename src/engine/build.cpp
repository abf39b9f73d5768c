#include "graftwork/engine/build.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/prepare.h"
#include "engine/providers.h"
#include "engine/save_parts.h"
#include "engine/splice.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/names.h"
#include "graftwork/runtime/compile.h"
#include "graftwork/surgery/shapes.h"

namespace graftwork {
namespace {

using namespace engine;

size_t count_contexts(const Model& model) {
  return std::ranges::count_if(model.graph->nodes(), is_context);
}

/// The tensors that the provider has left to other nodes than its own.
std::set<std::string> left_to_the_host(const Model& compiled, const Model& segment) {
  std::set<std::string> names;
  for (const Node& node : compiled.graph->nodes()) {
    for (const Value* const output : node.outputs()) {
      if (!is_context(node) && output != nullptr &&
          segment.graph->find_value(output->name()) != nullptr) {
        names.insert(output->name());
      }
    }
  }
  return names;
}

/// TensorRT's provider writes only the last engine if it splits a model.
void require_whole(const Model& compiled, const Model& segment) {
  const auto is_given = [&](const Value* output) {
    const Value* const found = compiled.graph->find_value(output->name());
    return found != nullptr && is_graph_output(*found);
  };
  const auto is_known = [&](const Value* input) {
    const Value* const found = segment.graph->find_value(input->name());
    return input->initializer() != nullptr || (found != nullptr && found->is_input());
  };
  if (!std::ranges::all_of(segment.graph->outputs(), is_given) ||
      !std::ranges::all_of(compiled.graph->inputs(), is_known)) {
    throw Error(ErrorCode::Unsupported,
                "the provider took only a part of it, and lost the rest; bar the operator that it "
                "lacks with --operators");
  }
}

/// The runtime checks the whole graph before it finds that the CPU has no kernel for an engine.
void require_sound_graph(const Model& model, const RuntimeOptions& runtime) {
  try {
    const Session session(to_message(model), {.library = runtime.library}, /*optimize=*/false);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) {
      throw;
    }
  }
}

class Builder {
 public:
  Builder(const BuildOptions& options, BuildReport& report)
      : options_(&options), report_(&report), runtime_(options.runtime) {
    runtime_.providers = {options.provider};
    report.provider_options = runtime_.provider_options;
    report.provider_options.merge(general_settings(options));
    load_runtime(runtime_);
  }

  void build(Model& model, const std::vector<Profile>& profiles,
             std::set<std::string> host_tensors) {
    const Partition parts = partition(
        model, {options_->table,
                options_->minimum_segment_size.value_or(PartitionOptions().minimum_segment_size),
                std::move(host_tensors)});
    const std::unique_ptr<Inference> facts = infer_shapes(model);
    const ProfileTracer tracer(model, profiles);
    NameSupply names(model);
    for (const Partition::Part& part : parts.parts) {
      if (!part.is_segment) {
        continue;
      }
      try {
        Model segment = model_of_part(model, part, *facts);
        segment.graph->name = fmt::format("segment-{}", segment_count_++);
        for (Value* const output : part.outputs) {  // Nothing can infer an engine's results.
          output->type = declared_type(*segment.graph->find_value(output->name()));
        }
        if (const std::optional<Model> compiled = compile(std::move(segment), tracer, part)) {
          splice(*compiled, part, model, names);
        }
      } catch (const Error& error) {
        throw error.located({}, part.name);
      }
    }
    sort_nodes(model);
    remove_dead_nodes(*model.graph);
  }

  /// A fault of the provider's may be this machine's, as when it has no GPU, so it is a warning.
  void try_loading(const Model& model) {
    try {
      runtime_.provider_options = report_->provider_options;
      const Session session(to_message(model), runtime_, /*optimize=*/false);
    } catch (const Error& error) {
      require_sound_graph(model, runtime_);
      report_->warnings.push_back(
          "the result does not load on this machine; docs/engines.md says what each provider "
          "needs. " +
          error.cause());
    }
  }

  std::string why_no_engine() const {
    if (segment_count_ == 0) {
      return "gave no engine; `graftwork partition` says what is left out, and why";
    }
    std::vector<std::string> settings;
    for (const auto& [key, value] : report_->provider_options) {
      settings.push_back(fmt::format("{}={}", key, value));
    }
    return fmt::format("gave no engine: the provider turned down every segment, with {}",
                       fmt::join(settings, " "));
  }

 private:
  std::optional<Model> compile(Model segment, const ProfileTracer& tracer,
                               const Partition::Part& part) {
    if (options_->execution.on_progress) {
      options_->execution.on_progress(
          {.activity = "compiling segment", .done = segment_count_, .counts_bytes = false});
    }
    const std::vector<Profile> profiles = tracer.profiles_for(segment);
    runtime_.provider_options = report_->provider_options;
    runtime_.provider_options.merge(profile_settings(options_->provider, profiles));
    std::optional<Model> compiled = compile_with_provider(segment, runtime_);
    if (!compiled || count_contexts(*compiled) == 0) {
      report_->warnings.push_back(
          fmt::format("the provider took none of the {} nodes of {}", part.size, part.name));
      return std::nullopt;
    }
    require_whole(*compiled, segment);
    // Engines that were made together share one blob. Made apart, each stands by itself.
    if (std::set<std::string> left = left_to_the_host(*compiled, segment);
        count_contexts(*compiled) > 1 && !left.empty() && barred_.insert(left).second) {
      build(segment, profiles, std::move(left));
      return segment;
    }
    return compiled;
  }

  const BuildOptions* options_;
  BuildReport* report_;
  RuntimeOptions runtime_;
  uint64_t segment_count_ = 0;
  std::set<std::set<std::string>> barred_;
};

void list_engines(const Model& model, BuildReport& report) {
  for (const Node& node : model.graph->nodes()) {
    const Attribute* const blob = node.attribute("ep_cache_context");
    if (is_context(node) && blob != nullptr && blob->get<std::string>() != nullptr) {
      report.engines.push_back({node.name(), blob->get<std::string>()->size()});
    }
  }
  report.host_nodes = model.graph->node_count() - report.engines.size();
}

}  // namespace

BuildReport build_engines(Model& model, const BuildOptions& options) {
  BuildReport report;
  Builder builder(options, report);
  try {
    if (count_contexts(model) != 0) {
      throw Error(ErrorCode::Unsupported,
                  "has engines already; build from the model that they came from");
    }
    Model result = copy_model(model);
    sort_nodes(result);
    set_precision(result, options, report.warnings);
    const std::vector<Profile> profiles = choose_profiles(result, options);
    if (options.cache.empty()) {
      builder.build(result, profiles, {});
    } else {
      report.provider_options.merge(profile_settings(options.provider, profiles));
    }
    list_engines(result, report);
    if (options.cache.empty() && report.engines.empty()) {
      throw Error(ErrorCode::Unsupported, builder.why_no_engine());
    }
    if (options.cache.empty()) {
      builder.try_loading(result);
    }
    model = std::move(result);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

VerifyReport verify_engines(const Model& original, const Model& built, const BuildOptions& options,
                            const BuildReport& report, VerifyOptions verifying) {
  RuntimeOptions& runtime = verifying.changed_runtime.emplace(verifying.runtime);
  runtime.providers = {options.provider};
  runtime.provider_options = report.provider_options;
  verifying.runtime.provider_options.clear();
  // A GPU computes float32 with the digits of float16, and rounds quantized values in its own
  // order.
  verifying.tolerances.share = options.fp16 || options.int8 || options.fp8 ? 0.05 : 0.005;
  for (const Profile& profile : stored_profiles(built)) {
    for (const auto& [input, is_shape_tensor, range] : profile) {
      if (!is_shape_tensor && verifying.inputs.supplied.empty()) {
        verifying.inputs.shapes.emplace(input, range.opt);
      }
    }
  }
  return verify_results(original, built, verifying);
}

}  // namespace graftwork
