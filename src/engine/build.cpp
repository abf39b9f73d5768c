#include "graftwork/engine/build.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/loading.h"
#include "engine/prepare.h"
#include "engine/providers.h"
#include "engine/save_parts.h"
#include "engine/splice.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/names.h"
#include "internal/analysis/shapes.h"
#include "internal/runtime/compile.h"

namespace graftwork {
namespace {

using namespace engine;

size_t count_contexts(const Model& model) {
  return std::ranges::count_if(model.graph->nodes(), is_context);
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
                "lacks with the option `operators`");
  }
}

class Builder {
 public:
  Builder(const BuildOptions& options, BuildReport& report)
      : options_(&options), report_(&report), runtime_(options.runtime) {
    runtime_.providers = {options.provider};
    report.provider_options = general_settings(options);
    load_runtime(runtime_);
  }

  Model build(const Model& model, const std::vector<Profile>& profiles) {
    const bool may_cut_otherwise =
        regroups_engines(options_->provider) && !options_->table && !options_->minimum_segment_size;
    const PartitionOptions cutting = {
        options_->table.value_or(tensorrt_operators()),
        options_->minimum_segment_size.value_or(PartitionOptions().minimum_segment_size)};
    const size_t earlier_warnings = report_->warnings.size();
    try {
      Model result = copy_model(model);
      compile_parts(result, partition(result, cutting).parts, profiles, /*may_split=*/true);
      check(result, /*is_cut_by_provider=*/false);
      return result;
    } catch (const Error&) {
      if (!may_cut_otherwise) {
        throw;
      }
    }
    report_->warnings.resize(earlier_warnings);
    report_->warnings.emplace_back(
        "the provider chose the segments itself, as it cannot use those of `partition`");
    Model result = copy_model(model);
    partition(result,
              cutting);  // It inlines the functions, as the runtime would under other names.
    if (const std::optional<Model> whole = call_provider(result, profiles)) {
      compile_parts(result, parts_behind_engines(*whole, result), profiles, /*may_split=*/false);
    }
    check(result, /*is_cut_by_provider=*/true);
    return result;
  }

 private:
  void compile_parts(Model& model, const std::vector<Partition::Part>& parts,
                     const std::vector<Profile>& profiles, bool may_split) {
    const std::unique_ptr<Inference> facts = infer_shapes(model);
    const ProfileTracer tracer(model, profiles);
    NameSupply names(model);
    for (const Partition::Part& part : parts) {
      if (!part.is_segment) {
        continue;
      }
      try {
        Model segment = model_of_part(model, part, *facts);
        segment.graph->name = fmt::format("segment-{}", segment_count_++);
        for (Value* const output : part.outputs) {  // Nothing can infer an engine's results.
          output->type = declared_type(*segment.graph->find_value(output->name()));
        }
        if (const std::optional<Model> compiled =
                compile(std::move(segment), tracer, part, may_split)) {
          splice(*compiled, part, model, names);
        }
      } catch (const Error& error) {
        throw error.located({}, part.name);
      }
    }
    sort_nodes(model);
    remove_dead_nodes(*model.graph);
  }

  void check(const Model& result, bool is_cut_by_provider) {
    if (count_contexts(result) == 0) {
      throw Error(ErrorCode::Unsupported, why_no_engine());
    }
    runtime_.provider_options = report_->provider_options;
    const std::optional<std::string> fault = check_loading(result, runtime_);
    if (!fault) {
      return;
    }
    const std::string advice =
        "this machine loads no engine of the provider's; docs/engines.md says what it needs. " +
        *fault;
    if (regroups_engines(options_->provider) && !is_cut_by_provider &&
        result.graph->node_count() > 1) {
      throw Error(ErrorCode::Unsupported, "cannot check these segments: " + advice);
    }
    report_->warnings.push_back("the result has not been checked: " + advice);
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

  std::optional<Model> call_provider(const Model& model, const std::vector<Profile>& profiles) {
    if (options_->execution.on_progress) {
      options_->execution.on_progress(
          {.activity = "compiling segment", .done = segment_count_, .counts_bytes = false});
    }
    runtime_.provider_options = report_->provider_options;
    add_settings(runtime_.provider_options, profile_settings(options_->provider, profiles));
    std::optional<Model> compiled = compile_with_provider(model, runtime_);
    if (!compiled || count_contexts(*compiled) == 0) {
      return std::nullopt;
    }
    require_whole(*compiled, model);
    return compiled;
  }

  std::optional<Model> compile(Model segment, const ProfileTracer& tracer,
                               const Partition::Part& part, bool may_split) {
    const std::vector<Profile> profiles = tracer.profiles_for(segment);
    std::optional<Model> compiled = call_provider(segment, profiles);
    if (!compiled) {
      report_->warnings.push_back(
          fmt::format("the provider took none of the {} nodes of {}", part.size, part.name));
      return std::nullopt;
    }
    // Engines that were made together share one blob, which OpenVINO's provider fails to load.
    if (may_split && count_contexts(*compiled) > 1) {
      compile_parts(segment, parts_behind_engines(*compiled, segment), profiles,
                    /*may_split=*/false);
      return segment;
    }
    return compiled;
  }

  const BuildOptions* options_;
  BuildReport* report_;
  RuntimeOptions runtime_;
  uint64_t segment_count_ = 0;
};

void list_engines(const Model& model, BuildReport& report) {
  for (const Node& node : model.graph->nodes()) {
    if (is_context(node)) {
      report.engines.push_back(
          {node.name(), node.attribute_or<std::string>("ep_cache_context", "").size()});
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
    freeze_defaults(result, report.warnings);
    set_precision(result, options, report.warnings);
    const std::vector<Profile> profiles = choose_profiles(result, options);
    if (options.cache.empty()) {
      result = builder.build(result, profiles);
    } else {
      add_settings(report.provider_options, profile_settings(options.provider, profiles));
    }
    list_engines(result, report);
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
