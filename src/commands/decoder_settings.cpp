#include "commands/decoder_settings.h"

#include <fmt/ranges.h>

#include <ranges>

#include "commands/target_report.h"

namespace graftwork::commands {
namespace {

std::optional<int64_t> as_size(std::optional<uint64_t> number) {
  return number ? std::optional(static_cast<int64_t>(std::min<uint64_t>(*number, INT32_MAX)))
                : std::nullopt;
}

void report_precisions(const ConvertedDecoder& result, Report& report) {
  std::map<std::string, uint64_t> counts;
  if (result.quantization) {
    for (const QuantizeModelReport::Quantized& weight : result.quantization->quantized) {
      ++counts[weight.precision];
    }
  }
  const uint64_t kept = result.quantization ? result.quantization->kept_codes : 0;
  report.document.update({{"quantized", counts},
                          {"kept_codes", kept},
                          {"quantized_expert_layers", result.quantized_expert_layers}});
  for (const auto& [precision, count] : counts) {
    report.text.line(fmt::format("Stored {} as {}", count_of(count, "weight"), precision));
  }
  if (result.quantized_expert_layers != 0) {
    report.text.line("Quantized the experts of " +
                     count_of(result.quantized_expert_layers, "layer"));
  }
  if (kept != 0) {
    report.text.line(fmt::format("{} of those have the checkpoint's own codes", kept));
  }
}

}  // namespace

Options DecoderSettings::options() {
  return {
      target_option("The runtime that a language model is for (default: onnxruntime)", &target_),
      dtype_.option(
          "--dtype",
          "What it computes in (default: float32, and for TensorRT the checkpoint's type)"),
      option::text("--quantize", "Its weights' scheme: w4a16, w4a16-asym, w8a16 or fp8",
                   &options_.scheme)
          .shown_as("SCHEME"),
      option::number("--group-size", "Weights to a scale (default: 32, and 128 for TensorRT)",
                     &group_size_),
      option::patterns("--ignore", "Weights to leave in float: names, globs or re:REGEX",
                       &options_.ignore)
          .shown_as("NAME"),
      option::names("--enable-plugins",
                    "For TensorRT, the layers to write as plugins, such as RMSNorm",
                    &options_.plugins)
          .shown_as("PLUGIN"),
      option::number("--max-sequences", "The largest batch of TensorRT's profiles (default: 1)",
                     &max_sequences_),
      option::number("--max-length", "Their most tokens (default: the context, up to 4096)",
                     &max_length_)};
}

Model DecoderSettings::convert(const std::string& folder, const std::string& output,
                               const Context& context, Report& report) {
  const std::filesystem::path path = output;
  options_.target = target_.empty() ? usual_target_ : to_target(target_);
  options_.dtype = dtype_.get();
  options_.group_size = as_size(group_size_);
  options_.max_batch = as_size(max_sequences_);
  options_.max_length = as_size(max_length_);
  options_.model_file = path.filename();
  options_.execution = context.execution();
  ConvertedDecoder result = convert_decoder(folder, options_);
  if (!output.empty()) {
    output_folder_ = path.parent_path();
    side_files_ = side_files_for(path, std::move(result.side_files), folder, result.warnings);
  }
  report.document.update({{"family", result.family},
                          {"layers", result.layers},
                          {"context_length", result.context_length},
                          {"dtype", name_of(result.dtype)},
                          {"nodes", result.model.graph->node_count()}});
  report.text.line(
      fmt::format("Converted {} of {} to {} in {}", count_of(result.layers, "layer"), result.family,
                  count_of(result.model.graph->node_count(), "ONNX node"), name_of(result.dtype)));
  report_precisions(result, report);
  report.warn(result.warnings);
  return std::move(result.model);
}

void DecoderSettings::save_side_files(Report& report) const {
  graftwork::save_side_files(side_files_, output_folder_);
  const auto names = std::views::keys(side_files_);
  report.document["side_files"] = Names(names.begin(), names.end());
  report.text.line(fmt::format("Beside it: {}", fmt::join(names, ", ")));
}

}  // namespace graftwork::commands
