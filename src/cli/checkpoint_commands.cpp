#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/model_io.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/sparse/decompress.h"
#include "internal/sparse/format.h"

namespace graftwork::cli {
namespace {

/// Returns the list for the JSON document, and adds it to a verbose text.
Json report_tensors(const std::vector<CompressedTensor>& tensors, bool verbose, Text& text) {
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

/// A command that reads a checkpoint and writes another.
class CheckpointCommand : public Command {
 public:
  explicit CheckpointCommand(Console& console) : console_(&console) {}

  std::vector<Argument> arguments() override {
    return {
        {"MODEL", "", "A safetensors file or a Hugging Face folder", &input_, /*required=*/true},
        {"-o,--output", "PATH", "The file or folder to write; it may be the input", &output_,
         /*required=*/true},
        {"--verify", "",
         "Read the output back, and write nothing unless its values are the input's", &verify_},
        console_->threads_argument()};
  }

  void run() final {
    run_checkpoint_job(
        input_, output_, *console_,
        [this](const DenseView& input, Report& report) { return plan(input, report); }, verify_);
  }

 protected:
  Console& console() const { return *console_; }

 private:
  virtual CheckpointPlan plan(const DenseView& input, Report& report) = 0;

  Console* console_;
  std::string input_;
  std::string output_;
  bool verify_ = false;
};

class CompressCommand final : public CheckpointCommand {
 public:
  using CheckpointCommand::CheckpointCommand;

  Description describe() const override {
    return {"compress", "Store a sparse checkpoint's matrices without their zeros",
            "graftwork compress pruned.safetensors -o small.safetensors --ignore lm_head"};
  }

  std::vector<Argument> arguments() override {
    std::vector<std::string> formats = {std::string(kAutoFormat), std::string(kDenseFormat)};
    for (const SparseFormat* const format : sparse_formats()) {
      formats.emplace_back(format->name());
    }
    return concatenated(
        CheckpointCommand::arguments(),
        {{.names = "--format",
          .help = "Default: auto",
          .target = &options_.format,
          .choices = formats},
         {"--targets", "MODULE", "Compress just these modules: names, globs or re:REGEX",
          &options_.targets},
         {"--ignore", "MODULE", "Leave these modules dense", &options_.ignore}});
  }

 private:
  CheckpointPlan plan(const DenseView& input, Report& report) override {
    options_.execution = console().execution();
    options_.run_tasks = console().task_runner();
    CompressPlan planned = plan_compress(input, options_);
    const CompressReport& result = planned.report;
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
    document["compressed"] = report_tensors(result.compressed, console().is_verbose(), report.text);
    document["left_dense"] = Json::array();
    std::vector<Text::Row> rows;
    for (const auto& [name, reason] : result.left_dense) {
      document["left_dense"].push_back({{"name", name}, {"reason", reason}});
      rows.push_back({name, reason});
    }
    report.text.section(fmt::format("Left {} dense:", count_of(rows.size(), "weight")), rows,
                        console().row_limit());
    report.warnings = result.warnings;
    return std::move(planned.plan);
  }

  CompressOptions options_;
};

class DecompressCommand final : public CheckpointCommand {
 public:
  using CheckpointCommand::CheckpointCommand;

  Description describe() const override {
    return {"decompress", "Make a compressed checkpoint dense, so that any loader reads it",
            "graftwork decompress small.safetensors -o dense.safetensors"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        CheckpointCommand::arguments(),
        {{"--skip", "NAME", "Leave out these tensors: names, globs or re:REGEX", &options_.skip}});
  }

 private:
  CheckpointPlan plan(const DenseView& input, Report& report) override {
    DecompressPlan planned = plan_decompress(input, options_);
    const DecompressReport& result = planned.report;
    report.text.line("Decompressed " + count_of(result.decompressed.size(), "tensor"));
    Json& document = report.document;
    document["decompressed"] =
        report_tensors(result.decompressed, console().is_verbose(), report.text);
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
    return std::move(planned.plan);
  }

  DecompressOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_compress_command(Console& console) {
  return std::make_unique<CompressCommand>(console);
}

std::unique_ptr<Command> make_decompress_command(Console& console) {
  return std::make_unique<DecompressCommand>(console);
}

}  // namespace graftwork::cli
