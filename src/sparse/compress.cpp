#include "graftwork/sparse/compress.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/sparse/targets.h"
#include "internal/sparse/transforms.h"
#include "sparse/loaders.h"
#include "sparse/names.h"
#include "sparse/sparsity_config.h"

namespace graftwork {
namespace sparse {
namespace {

// transformers and vLLM load only the preferred format, so another must be clearly smaller to win.
constexpr double kClearlySmaller = 0.95;

struct Candidate {
  std::string module;
  Tensor tensor;
  SparsityProfile profile;
};

/// What one format would make of the candidates.
struct Outcome {
  const SparseFormat* format = nullptr;
  std::vector<Candidate*> taken;
  CompressReport report;
  uint64_t bytes = 0;  ///< Of all the candidates, compressed or not.
};

Error refusal(const std::string& name, const std::string& reason) {
  return {ErrorCode::Unsupported, "cannot be compressed: " + reason, {}, describe("tensor", name)};
}

/// transformers cannot tie an output head to a table that is stored in parts.
bool is_tied_table(const Checkpoint& checkpoint, const std::string& module, const Tensor& tensor) {
  return spans_vocabulary(checkpoint, module, tensor.shape()) && checkpoint.config &&
         json_of(*checkpoint.config).value("tie_word_embeddings", PythonJson()) != false;
}

std::vector<Candidate> find_candidates(const Checkpoint& checkpoint, const CompressOptions& options,
                                       std::vector<std::string>& warnings) {
  const TensorMap& tensors = checkpoint.tensors;
  NameFilter filter(options.targets, options.ignore);
  std::vector<Candidate> candidates;
  for (const auto& [name, tensor] : tensors) {
    const std::optional<std::string> module = module_of_weight(name);
    if (!module || !filter.selects(*module, name)) {
      continue;
    }
    // A pattern takes in norms and the like by accident; only an exact name asks for them.
    const bool is_named =
        std::ranges::any_of(options.targets, [&, &name = name](const std::string& target) {
          return target == *module || target == name;
        });
    if ((tensor.shape().size() != 2 || is_tied_table(checkpoint, *module, tensor)) && !is_named) {
      continue;
    }
    if (can_be_profiled(tensor.dtype())) {
      candidates.push_back({*module, tensor});
    } else if (!options.targets.empty()) {
      throw refusal(name, "no sparse format takes " + name_of(tensor.dtype()));
    }
  }
  for (const std::string& pattern : filter.unmatched_patterns()) {
    const std::string cause = fmt::format("'{}' matches no module with a .weight", pattern);
    if (std::ranges::find(options.targets, pattern) != options.targets.end()) {
      throw Error(ErrorCode::NotFound,
                  "the target " + cause + "; use module names or re: patterns, not class names");
    }
    warnings.push_back(cause);
  }
  return candidates;
}

/// No format holds them, and they can be most of a model.
void report_fused_experts(const TensorMap& tensors, CompressReport& report) {
  const NamePattern fused(
      R"(re:(.*\.)?(\w*experts\.([a-z_]*proj|mlp\.[wv]\d|fc\d\.weight)|(in|out)put_linear\.weight)$)");
  for (const auto& [name, tensor] : tensors) {
    const size_t rank = tensor.shape().size();
    const bool is_stacked = rank == 3 || (rank == 2 && !module_of_weight(name));
    if (is_stacked && fused.matches(name) &&
        std::ranges::find(report.compressed, name, &CompressedTensor::name) ==
            report.compressed.end()) {
      report.left_dense.push_back({name, "it holds fused experts, which no loader takes in parts"});
    }
  }
}

void add_profiles(std::vector<Candidate>& candidates, const DenseView& input,
                  const CompressOptions& options) {
  // A pruned weight may have more zeros than half. Their number chooses among the formats, and
  // goes into the config.
  const bool needs_counts =
      input.checkpoint.config || options.format != sparse_formats().front()->name();
  const std::set<std::string> known =
      needs_counts ? std::set<std::string>() : two_four_by_construction(input);
  std::vector<std::string> names;
  std::vector<Candidate*> scanned;
  for (Candidate& candidate : candidates) {
    if (known.contains(weight_of(candidate.module))) {
      candidate.profile.is_two_four = true;
    } else {
      names.push_back(weight_of(candidate.module));
      scanned.push_back(&candidate);
    }
  }
  std::vector<SparsityProfile> profiles =
      profile_job(input, names, options.execution, options.run_tasks);
  for (size_t index = 0; index < scanned.size(); ++index) {
    scanned[index]->profile = std::move(profiles[index]);
  }
}

Outcome try_format(const SparseFormat& format, std::vector<Candidate>& candidates, bool are_named) {
  Outcome outcome = {.format = &format, .report = {.format = std::string(format.name())}};
  for (Candidate& candidate : candidates) {
    const uint64_t dense_bytes = candidate.tensor.byte_size();
    std::optional<std::string> reason = format.misfit(candidate.tensor, candidate.profile);
    if (is_full_tensor_name(candidate.module)) {
      reason = fmt::format("its parts would be read back as '{}'", candidate.module);
    }
    const uint64_t bytes =
        reason ? 0 : total_bytes(format.encode(candidate.tensor, candidate.profile));
    if (!reason && !are_named && bytes >= dense_bytes) {
      reason = "it would not get smaller";
    }
    const std::string name = weight_of(candidate.module);
    if (reason) {
      outcome.report.left_dense.push_back({name, *reason});
    } else {
      outcome.taken.push_back(&candidate);
      outcome.report.compressed.push_back({name, outcome.report.format, dense_bytes, bytes});
    }
    outcome.bytes += reason ? dense_bytes : bytes;
  }
  return outcome;
}

Outcome choose_format(std::vector<Candidate>& candidates, const CompressOptions& options) {
  const bool are_named = !options.targets.empty();
  std::optional<Outcome> best;
  std::optional<CompressReport::LeftDense> obstacle;
  for (const SparseFormat* const format : sparse_formats()) {
    if (options.format != kAutoFormat && options.format != format->name()) {
      continue;
    }
    Outcome outcome = try_format(*format, candidates, are_named);
    if (are_named && !outcome.report.left_dense.empty()) {
      obstacle = outcome.report.left_dense.front();
    } else if (!best || best->taken.empty() ||
               static_cast<double>(outcome.bytes) <
                   kClearlySmaller * static_cast<double>(best->bytes)) {
      best = std::move(outcome);
    }
  }
  if (!best) {
    const auto [name, reason] = obstacle.value_or(CompressReport::LeftDense());
    throw refusal(name, reason);
  }
  return std::move(*best);
}

void require_free_names(const std::string& module, const TensorMap& tensors) {
  for (const std::string& part : all_part_names()) {
    if (const std::string name = fmt::format("{}.{}", module, part); tensors.contains(name)) {
      throw refusal(
          weight_of(module),
          fmt::format("the name '{}' is taken; leave the module out with the option `ignore`",
                      name));
    }
  }
}

/// The zeros of the compressed tensors, as a share of all elements.
double global_sparsity(const Outcome& outcome, const TensorMap& tensors) {
  uint64_t zeros = 0;
  uint64_t elements = 0;
  for (const Candidate* const candidate : outcome.taken) {
    zeros += candidate->tensor.element_count() - candidate->profile.nonzeros;
  }
  for (const auto& [name, tensor] : tensors) {
    elements += tensor.element_count();
  }
  return elements == 0 ? 0 : static_cast<double>(zeros) / static_cast<double>(elements);
}

/// `label` has the compressed modules as its targets.
ModelConfig declare(SparsityConfig label, const std::optional<LoaderFault>& fault,
                    const TensorMap& tensors, const ModelConfig& config) {
  label.is_loadable = !fault || !fault->is_silent;
  if (!label.is_loadable && label.format == kDenseFormat) {
    throw Error(ErrorCode::Unsupported,
                "would lose its experts in transformers if it had the label; leave it as it is");
  }
  label.holds_experts = std::ranges::any_of(label.targets, [](const std::string& module) {
    return module.find(".experts.") != std::string::npos;
  });
  label.targets = config_targets(label.targets, tensors);
  return with_sparsity_config(config, label);
}

std::string describe_nothing_taken(const CompressOptions& options) {
  return options.format == kAutoFormat
             ? "nothing was compressed; prune the checkpoint first"
             : "nothing was compressed; prune first; the option `format=auto` also takes "
               "matrices that are 2:4 along their columns, as GPT-2's are";
}

CompressPlan plan(const DenseView& input, const CompressOptions& options) {
  const bool label_only = options.format == kDenseFormat;
  if (!label_only && options.format != kAutoFormat &&
      find_sparse_format(options.format) == nullptr) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("there is no format '{}'", options.format));
  }
  if (is_adapter(input.checkpoint)) {
    throw Error(ErrorCode::Unsupported,
                "holds an adapter, which PEFT would drop if it were compressed; merge it into its "
                "base model first");
  }
  const TensorMap& tensors = input.checkpoint.tensors;
  std::vector<std::string> warnings;
  std::vector<Candidate> candidates = find_candidates(input.checkpoint, options, warnings);
  add_profiles(candidates, input, options);

  // The dense label describes the modules that would have been compressed.
  CompressOptions choice = options;
  choice.format = label_only ? kAutoFormat : options.format;
  Outcome outcome = choose_format(candidates, choice);
  CompressPlan result = {.report = std::move(outcome.report)};
  SparsityConfig label = {.format = label_only ? options.format : result.report.format,
                          .structure = std::string(outcome.format->structure()),
                          .global_sparsity = global_sparsity(outcome, tensors)};
  for (const Candidate* const candidate : outcome.taken) {
    label.targets.push_back(candidate->module);
    if (!label_only) {
      require_free_names(candidate->module, tensors);
      result.plan.edits.push_back(
          encode_edit(candidate->module, *outcome.format, candidate->profile));
    }
  }
  const std::optional<LoaderFault> fault = find_loader_fault(input.checkpoint);
  if (input.checkpoint.config && (label_only || !outcome.taken.empty())) {
    result.plan.config = declare(std::move(label), fault, tensors, *input.checkpoint.config);
  }

  if (label_only) {
    result.report = {.format = options.format};
  } else {
    report_fused_experts(tensors, result.report);
    if (outcome.taken.empty()) {
      result.report.format = kDenseFormat;
      warnings.push_back(describe_nothing_taken(options));
    } else if (input.checkpoint.config && (fault || outcome.format != sparse_formats().front())) {
      warnings.push_back(
          (fault ? fault->reason : "transformers cannot load " + result.report.format) +
          "; load it with graftwork.from_pretrained, or decompress it");
    }
  }
  result.report.warnings = std::move(warnings);
  return result;
}

}  // namespace
}  // namespace sparse

CompressPlan plan_compress(const DenseView& input, const CompressOptions& options) {
  try {
    return sparse::plan(input, options);
  } catch (const Error& error) {
    throw error.located(input.checkpoint.path);
  }
}

CompressedTensors compress_tensors(const TensorMap& dense, const CompressOptions& options) {
  const DenseView view = dense_view_of({{.tensors = dense}});
  CompressPlan planned = plan_compress(view, options);
  return {apply_plan(view, planned.plan).checkpoint.tensors, std::move(planned.report)};
}

}  // namespace graftwork
