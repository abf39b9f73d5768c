#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/model_io.h"
#include "graftwork/weights/reconstruct.h"
#include "graftwork/weights/strip.h"

namespace graftwork::cli {
namespace {

constexpr uint64_t kNotableBytes = 4096;

/// Reports weights that each have a `tensor` label and an `is_two_four` flag.
template <typename Entries>
Json report_weights(std::string_view verb, const Entries& entries, bool verbose, Text& text) {
  Json list = Json::array();
  std::vector<Text::Row> rows;
  uint64_t sparse = 0;
  for (const auto& entry : entries) {
    list.emplace_back(to_json(entry.tensor))["is_2_4"] = entry.is_two_four;
    rows.push_back(concatenated(to_row(entry.tensor), {std::string(name_of(entry.tensor.role)),
                                                       entry.is_two_four ? "2:4" : ""}));
    sparse += entry.is_two_four ? 1 : 0;
  }
  text.line(fmt::format("{} {}, {} of them 2:4", verb, count_weights(entries), sparse));
  if (verbose) {
    text.table(rows);
  }
  return list;
}

class StripCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {"strip",
            "Remove the values of a model's weights",
            "graftwork strip model.onnx -o stripped.onnx --exclude-list keep.txt",
            {"surgeon", "weight-strip"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        WritingCommand::arguments(),
        {{"--exclude-list", "FILE", "Names of weights to keep, one a line", &exclude_list_}});
  }

 private:
  void change(Model& model, Report& output) override {
    auto& [document, text, warnings] = output;
    StripOptions options = {.execution = console().execution()};
    if (!exclude_list_.empty()) {
      options.exclude = read_name_list(exclude_list_);
    }
    const StripReport report = strip(model, options);
    const bool verbose = console().is_verbose();
    document["stripped"] = report_weights("Stripped", report.stripped, verbose, text);
    document["already_stripped"] = report.already_stripped;
    if (report.already_stripped != 0) {
      text.line(count_of(report.already_stripped, "weight") + " had been stripped before");
    }
    document["removed_notes"] = report.removed_notes;
    if (report.removed_notes != 0) {
      text.line(fmt::format("Removed {} with stack traces or source paths",
                            count_of(report.removed_notes, "note")));
    }

    document["remaining_bytes"] = report.remaining_bytes;
    document["remaining"] = Json::array();
    std::vector<Text::Row> rows;
    for (const TensorLabel& tensor : report.remaining) {
      document["remaining"].push_back(to_json(tensor));
      if (verbose || tensor.bytes >= kNotableBytes) {
        rows.push_back(concatenated(
            to_row(tensor), {format_bytes(tensor.bytes), std::string(name_of(tensor.role))}));
      }
    }
    text.line(fmt::format("{} of constants remain, in {}{}", format_bytes(report.remaining_bytes),
                          count_of(report.remaining.size(), "tensor"),
                          rows.empty() ? "" : "; the largest:"));
    text.table(rows, console().row_limit());
    warnings = report.warnings;
  }

  std::string exclude_list_;
};

class ReconstructCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {"reconstruct",
            "Fill a stripped model with proxy weights",
            "graftwork reconstruct stripped.onnx -o proxy.onnx --seed 7",
            {"surgeon", "weight-reconstruct"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        WritingCommand::arguments(),
        {{"--seed", "N", "The same seed gives the same bytes (default: 0)", &options_.seed}});
  }

 private:
  void change(Model& model, Report& output) override {
    auto& [document, text, warnings] = output;
    const ReconstructReport report = reconstruct(model, options_);
    document["seed"] = options_.seed;
    document["reconstructed"] =
        report_weights("Reconstructed", report.filled, console().is_verbose(), text);
    warnings = report.warnings;
  }

  ReconstructOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_strip_command(Console& console) {
  return std::make_unique<StripCommand>(console);
}

std::unique_ptr<Command> make_reconstruct_command(Console& console) {
  return std::make_unique<ReconstructCommand>(console);
}

}  // namespace graftwork::cli
