#include "graftwork/engine/build.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "engine/loading.h"
#include "engine/prepare.h"
#include "engine/providers.h"
#include "engine/save_parts.h"
#include "engine/splice.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/names.h"
#include "graftwork/weights/reconstruct.h"
#include "internal/analysis/shapes.h"
#include "internal/runtime/compile.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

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

Error cannot_load_parts(const std::string& why) {
  return {ErrorCode::Unsupported,
          why +
              ", and ONNX Runtime loads a TensorRT engine only if it is the whole graph; "
              "`graftwork optimize` may make it one; the option `cache` builds "
              "on the first run instead; `graftwork partition` can save the parts"};
}

/// Segments that share nothing, as two towers do, can be one engine.
Partition::Part as_one_segment(const Partition& cut) {
  Partition::Part whole = {.name = "segment-0", .is_segment = true};
  std::set<const void*> seen;
  const auto is_new = [&](const void* each) { return seen.insert(each).second; };
  for (const Partition::Part& part : cut.parts) {
    const auto is_here = [&](const Partition::LeftOut& each) {
      return std::ranges::count(part.nodes, each.node) != 0;
    };
    if (const auto left = std::ranges::find_if(cut.left_out, is_here); left != cut.left_out.end()) {
      throw cannot_load_parts(
          fmt::format("{} would stay with the host, as {}", describe(*left->node), left->reason));
    }
    if (!part.is_segment) {
      throw cannot_load_parts("one of its outputs is a constant");
    }
    std::ranges::copy_if(part.nodes, std::back_inserter(whole.nodes), is_new);
    std::ranges::copy_if(part.inputs, std::back_inserter(whole.inputs), [&](const Value* input) {
      return input->producer() == nullptr && is_new(input);
    });
    std::ranges::copy_if(part.outputs, std::back_inserter(whole.outputs),
                         [](const Value* output) { return is_graph_output(*output); });
    whole.size += part.size;
  }
  return whole;
}

class Builder {
 public:
  Builder(const BuildOptions& options, BuildReport& report)
      : options_(&options), report_(&report), runtime_(options.runtime) {
    runtime_.providers = {options.provider};
    report.provider_options = general_settings(options);
  }

  void load_provider() const { load_runtime(runtime_); }

  Model build(const Model& model, const std::vector<Profile>& profiles) {
    const bool may_cut_otherwise =
        regroups_engines(options_->provider) && !options_->table && !options_->minimum_segment_size;
    const bool must_be_whole = loads_only_whole_graphs(options_->provider);
    const PartitionOptions cutting = {
        options_->table.value_or(tensorrt_operators(options_->provider)),
        options_->minimum_segment_size.value_or(
            must_be_whole ? 0 : PartitionOptions().minimum_segment_size)};
    if (must_be_whole) {
      return build_whole(copy_model(model), cutting, profiles);
    }
    load_provider();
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
  /// What the provider could not load is refused before it is even needed.
  Model build_whole(Model model, const PartitionOptions& cutting,
                    const std::vector<Profile>& profiles) {
    const Partition::Part whole = as_one_segment(partition(model, cutting));
    require_plain_names(options_->provider, profiles);
    load_provider();
    compile_parts(model, {whole}, profiles, /*may_split=*/false);
    if (count_contexts(model) != 0 && model.graph->node_count() != 1) {
      throw cannot_load_parts("the provider took only a part of it");
    }
    check(model, /*is_cut_by_provider=*/false);
    return model;
  }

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
    if (count_stripped(result) != 0) {
      std::ranges::move(reconstruct(result).warnings, std::back_inserter(report.warnings));
      report.warnings.emplace_back("the model is stripped, so its engines have random weights");
    }
    freeze_defaults(result, report.warnings);
    set_precision(result, options, report.warnings);
    const std::vector<Profile> profiles = choose_profiles(result, options);
    if (options.cache.empty()) {
      result = builder.build(result, profiles);
    } else {
      builder.load_provider();
      add_settings(report.provider_options, profile_settings(options.provider, profiles));
    }
    list_engines(result, report);
    model = std::move(result);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

InputOptions at_optimal_sizes(const Model& built, InputOptions inputs) {
  const std::vector<Profile> profiles = stored_profiles(built);
  if (profiles.empty() || !inputs.supplied.empty()) {
    return inputs;
  }
  Sample values;
  for (const auto& [input, is_shape_tensor, range] : profiles.front()) {
    const ValueType& type = require_value(built, input).type;
    if (is_shape_tensor) {
      const Tensor list = cast_tensor(Tensor::from_integers(range.opt), type.dtype);
      values.push_back({input, reshape_tensor(list, type.fixed_shape().value_or(list.shape()))});
    } else {
      inputs.shapes.emplace(input, range.opt);
    }
  }
  if (!values.empty()) {
    inputs.supplied = {values};
  }
  return inputs;
}

VerifyReport verify_engines(const Model& original, const Model& built, const BuildOptions& options,
                            const BuildReport& report, VerifyOptions verifying) {
  RuntimeOptions& runtime = verifying.changed_runtime.emplace(verifying.runtime);
  runtime.tensorrt = options.runtime.tensorrt;
  runtime.providers = {options.provider};
  runtime.provider_options = report.provider_options;
  verifying.runtime.provider_options.clear();
  // A GPU computes float32 with the digits of float16, and rounds quantized values in its own
  // order.
  verifying.tolerances.share = options.fp16 || options.int8 || options.fp8 ? 0.05 : 0.005;
  verifying.inputs = at_optimal_sizes(built, verifying.inputs);
  return verify_results(original, built, verifying);
}

}  // namespace graftwork
