#include <fmt/format.h>

#include "commands/registry.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/sparse/decompress.h"
#include "internal/sparse/format.h"

namespace graftwork::commands {
namespace {

/// Returns the list for the JSON document, and adds it to a verbose text.
Json report_compressed(const std::vector<CompressedTensor>& tensors, bool verbose, Text& text) {
  Json list = Json::array();
  std::vector<Text::Row> rows;
  for (const CompressedTensor& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"format", tensor.format},
                    {"dense_bytes", tensor.dense_bytes},
                    {"stored_bytes", tensor.stored_bytes}});
    rows.push_back({tensor.name, tensor.format, format_bytes(tensor.dense_bytes) + " dense",
                    format_bytes(tensor.stored_bytes) + " stored"});
  }
  if (verbose) {
    text.table(rows);
  }
  return list;
}

class CompressStep final : public Step {
 public:
  Options options() override {
    Names formats = {std::string(kAutoFormat), std::string(kDenseFormat)};
    for (const SparseFormat* const format : sparse_formats()) {
      formats.emplace_back(format->name());
    }
    return {option::choice("--format", "Default: auto", &options_.format, formats),
            option::patterns("--targets", "Compress just these modules: names, globs or re:REGEX",
                             &options_.targets)
                .shown_as("MODULE")
                .not_empty(),
            option::patterns("--ignore", "Leave these modules dense", &options_.ignore)
                .shown_as("MODULE")};
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    options_.execution = context.execution();
    options_.run_tasks = context.run_tasks;
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] = plan_compress(input, options_);
    job = apply_plan(input, plan);

    Report report;
    int64_t saved = 0;
    for (const CompressedTensor& tensor : result.compressed) {
      saved += static_cast<int64_t>(tensor.dense_bytes) - static_cast<int64_t>(tensor.stored_bytes);
    }
    report.text.line(fmt::format("Compressed {} as {}, which {} {} of {}",
                                 count_of(result.compressed.size(), "tensor"), result.format,
                                 saved < 0 ? "adds" : "saves", format_bytes(std::abs(saved)),
                                 format_bytes(total_bytes(input.checkpoint.tensors))));
    Json& document = report.document;
    document["format"] = result.format;
    document["bytes_saved"] = saved;
    document["compressed"] = report_compressed(result.compressed, context.verbose, report.text);
    document["left_dense"] = Json::array();
    std::vector<Text::Row> rows;
    for (const auto& [name, reason] : result.left_dense) {
      document["left_dense"].push_back({{"name", name}, {"reason", reason}});
      rows.push_back({name, reason});
    }
    report.text.section(fmt::format("Left {} dense:", count_of(rows.size(), "weight")), rows,
                        context.row_limit());
    report.warnings = result.warnings;
    return report;
  }

 private:
  CompressOptions options_;
};

class DecompressStep final : public Step {
 public:
  Options options() override {
    return {option::patterns("--skip", "Leave out these tensors: names, globs or re:REGEX",
                             &options_.skip)
                .shown_as("NAME")};
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] = plan_decompress(input, options_);
    job = apply_plan(input, plan);

    Report report;
    report.text.line("Decompressed " + count_of(result.decompressed.size(), "tensor"));
    Json& document = report.document;
    document["decompressed"] = report_compressed(result.decompressed, context.verbose, report.text);
    document["skipped"] = result.skipped;
    document["cleared_format"] =
        input.declared_format.empty() ? Json() : Json(input.declared_format);
    if (!result.skipped.empty()) {
      report.text.line("Left out " + count_of(result.skipped.size(), "tensor"));
    }
    if (!input.declared_format.empty()) {
      report.text.line(fmt::format("Cleared the {} sparsity config", input.declared_format));
    }
    report.warnings = result.warnings;
    return report;
  }

 private:
  DecompressOptions options_;
};

}  // namespace

void register_compress(Registry& registry) {
  const StepTraits traits = {
      .takes_models = false, .takes_checkpoints = true, .keeps_results = true};
  registry.add_step<CompressStep>(
      {.name = "compress",
       .summary = "Store a sparse checkpoint's matrices without their zeros",
       .example = "graftwork compress pruned.safetensors -o small.safetensors --ignore lm_head"},
      traits);
  registry.add_step<DecompressStep>(
      {.name = "decompress",
       .summary = "Make a compressed checkpoint dense, so that any loader reads it",
       .example = "graftwork decompress small.safetensors -o dense.safetensors"},
      traits);
}

}  // namespace graftwork::commands
