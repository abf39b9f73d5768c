#include "commands/calibration_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "commands/entries.h"
#include "graftwork/language/calibrate.h"
#include "graftwork/tensor/measure.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

bool is_text(const std::variant<Sample, std::string>& entry) {
  const auto* const path = std::get_if<std::string>(&entry);
  return path != nullptr && is_text_file(*path);
}

Names texts_among(const Samples& samples) {
  Names paths;
  for (const auto& entry : samples.entries) {
    if (is_text(entry)) {
      paths.push_back(std::get<std::string>(entry));
    }
  }
  return paths;
}

}  // namespace

Options CalibrationSettings::options(std::string max_error_help) {
  const Options own = {
      option::samples("--calibration",
                      "An .npz with an array for each input and samples along axis 0, or a folder "
                      "of them; for a language model's checkpoint, a text or JSON Lines file",
                      &samples_)
          .shown_as("SAMPLES"),
      option::number("--batch-size", "Samples to run at once (default: 4)", &batch_size_),
      option::real("--max-error", std::move(max_error_help), &options_.max_error).shown_as("E"),
      option::samples("--held-out",
                      "Where to measure that (default: the last fifth of the samples)", &held_out_)
          .shown_as("SAMPLES"),
      option::patterns("--padding-mask",
                       "The arrays that are 0 at padding, which is ignored (default: "
                       "attention_mask and its kin)",
                       &options_.padding_masks),
      option::flag("--keep-padding", "Count padding like any other position",
                   &options_.keeps_padding)};
  return concatenated(own, loader_.options(), cutting_.options());
}

bool CalibrationSettings::has_details() const {
  return has_budget() || !held_out_.empty() || !options_.padding_masks.empty() ||
         options_.keeps_padding || batch_size_ || cutting_.is_given();
}

bool CalibrationSettings::has_samples_of(const CalibrationSettings& other) const {
  const auto are_one_array = [](const NamedTensor& left, const NamedTensor& right) {
    return left.name == right.name && left.tensor.shape() == right.tensor.shape() &&
           left.tensor.dtype() == right.tensor.dtype() &&
           compare_tensors(left.tensor, right.tensor).differing == 0;
  };
  const auto are_one = [&](const auto& left, const auto& right) {
    if (left.index() != right.index()) {
      return false;
    }
    const auto* const path = std::get_if<std::string>(&left);
    return path != nullptr
               ? *path == std::get<std::string>(right)
               : std::ranges::equal(std::get<Sample>(left), std::get<Sample>(right), are_one_array);
  };
  return std::ranges::equal(samples_.entries, other.samples_.entries, are_one) &&
         loader_ == other.loader_ && options_.padding_masks == other.options_.padding_masks &&
         options_.keeps_padding == other.options_.keeps_padding;
}

CalibrationOptions CalibrationSettings::load(const StepContext& context) const {
  CalibrationOptions options = options_;
  if (cutting_.is_given() && (!context.is_checkpoint || texts_among(samples_).empty())) {
    throw misuse(
        "the option `sequence_length` and the option `max_sequences` are for a text and a "
        "checkpoint");
  }
  for (const std::string& path : texts_among(samples_)) {
    if (const std::string kind = lower_case_extension(path);
        !context.is_checkpoint && (kind == ".txt" || kind == ".jsonl")) {
      throw Error(
          ErrorCode::InvalidArgument,
          "is text, which calibrates a language model's folder; an ONNX model takes an .npz", path);
    }
  }
  const auto arrays_among = [&](Samples given) {
    std::erase_if(given.entries,
                  [&](const auto& entry) { return context.is_checkpoint && is_text(entry); });
    return given.load(load_calibration);
  };
  options.samples = arrays_among(samples_);
  if (loader_.is_given()) {
    options.samples = concatenated(std::move(options.samples), loader_.load(context));
  }
  options.held_out = arrays_among(held_out_);
  options.batch_size = batch_size_.value_or(options.batch_size);
  options.runtime = context.runtime;
  options.execution = context.execution();
  return options;
}

void CalibrationSettings::add_text(const Checkpoint& checkpoint, const Context& context,
                                   CalibrationOptions& options) const {
  const auto add = [&](const Samples& given, std::vector<Sample>& sets) {
    for (const std::string& file : texts_among(given)) {
      const Tokenizer tokenizer(
          checkpoint.is_folder ? checkpoint.path : checkpoint.path.parent_path(), context.python);
      sets = concatenated(
          std::move(sets),
          as_samples(read_sequences(file, tokenizer, cutting_.get(context_length_of(checkpoint)))));
    }
  };
  add(samples_, options.samples);
  add(held_out_, options.held_out);
}

void report_calibration(const CalibrationReport& result, const std::string& change,
                        Report& report) {
  report.document.update({{"samples", result.samples},
                          {"held_out_samples", result.held_out_samples},
                          {"padding_share", result.padding_share},
                          {change + "_share", result.solved_share},
                          {"output_error", or_null(result.output_error)}});
  report.text.line(fmt::format("Calibrated on {}; {:.1f}% of the multiply-adds became {}",
                               count_of(result.samples, "sample"), 100 * result.solved_share,
                               change));
  if (result.padding_share > 0) {
    report.text.line(
        fmt::format("{:.1f}% of the samples' positions were padding", 100 * result.padding_share));
  }
  if (result.output_error) {
    report.text.line(fmt::format("The outputs' relative error is {:.3g} on {}",
                                 *result.output_error,
                                 count_of(result.held_out_samples, "held-out sample")));
  }
}

Report report_pruning(const PruneReport& result, bool lists_all, const Context& context) {
  Report report;
  auto& [document, text, warnings] = report;
  document["pruned"] = Json::array();
  std::vector<Text::Row> rows;
  for (const PruneReport::Pruned& pruned : result.pruned) {
    document["pruned"].emplace_back(to_json(pruned.tensor))["axis"] = or_null(pruned.axis);
    const std::string axis = pruned.axis ? fmt::format("axis {}", *pruned.axis) : "reshaped";
    rows.push_back(concatenated(to_row(pruned.tensor), {axis}));
    if (pruned.error) {
      document["pruned"].back()["error"] = *pruned.error;
      rows.back().push_back(fmt::format("error {:.4f}", *pruned.error));
    }
  }
  text.line(fmt::format("Pruned {} to 2:4", count_weights(result.pruned)));
  if (lists_all) {
    text.table(rows, context.row_limit());
  }

  document["skipped"] = Json::array();
  rows.clear();
  for (const PruneReport::Skipped& skipped : result.skipped) {
    Json& entry = document["skipped"].emplace_back(to_json(skipped.tensor));
    entry["obstacle"] = skipped.obstacle == Obstacle::None ? "excluded" : name_of(skipped.obstacle);
    entry["reason"] = skipped.reason;
    rows.push_back(concatenated(to_row(skipped.tensor), {skipped.reason}));
  }
  if (!rows.empty()) {
    text.line(fmt::format("Left {} alone:", count_weights(result.skipped)));
    text.table(rows, context.row_limit());
  }
  warnings = result.warnings;
  return report;
}

}  // namespace graftwork::commands
