#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/registry.h"
#include "graftwork/weights/reconstruct.h"
#include "graftwork/weights/strip.h"

namespace graftwork::commands {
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

class StripStep final : public Step {
 public:
  Options options() override {
    return {option::path("--exclude-list", "Names of weights to keep, one a line", &exclude_list_,
                         PathRole::Read)};
  }

  void prepare(const StepContext& context) override {
    options_.execution = context.execution();
    if (!exclude_list_.empty()) {
      options_.exclude = read_name_list(exclude_list_);
    }
  }

  Report apply(Model& model, const StepContext& context) override {
    const StripReport result = strip(model, options_);
    Report report;
    auto& [document, text, warnings] = report;
    const bool verbose = context.verbose;
    document["stripped"] = report_weights("Stripped", result.stripped, verbose, text);
    document["already_stripped"] = result.already_stripped;
    if (result.already_stripped != 0) {
      text.line(count_of(result.already_stripped, "weight") + " had been stripped before");
    }
    document["removed_notes"] = result.removed_notes;
    if (result.removed_notes != 0) {
      text.line(fmt::format("Removed {} with stack traces or source paths",
                            count_of(result.removed_notes, "note")));
    }

    document["remaining_bytes"] = result.remaining_bytes;
    document["remaining"] = Json::array();
    std::vector<Text::Row> rows;
    for (const TensorLabel& tensor : result.remaining) {
      document["remaining"].push_back(to_json(tensor));
      if (verbose || tensor.bytes >= kNotableBytes) {
        rows.push_back(concatenated(
            to_row(tensor), {format_bytes(tensor.bytes), std::string(name_of(tensor.role))}));
      }
    }
    text.line(fmt::format("{} of constants remain, in {}{}", format_bytes(result.remaining_bytes),
                          count_of(result.remaining.size(), "tensor"),
                          rows.empty() ? "" : "; the largest:"));
    text.table(rows, context.row_limit());
    warnings = result.warnings;
    return report;
  }

 private:
  std::string exclude_list_;
  StripOptions options_;
};

class ReconstructStep final : public Step {
 public:
  Options options() override {
    return {option::number("--seed", "The same seed gives the same bytes (default: 0)",
                           &options_.seed)};
  }

  Report apply(Model& model, const StepContext& context) override {
    const ReconstructReport result = reconstruct(model, options_);
    Report report = {.document = {{"seed", options_.seed}}, .warnings = result.warnings};
    report.document["reconstructed"] =
        report_weights("Reconstructed", result.filled, context.verbose, report.text);
    return report;
  }

 private:
  ReconstructOptions options_;
};

}  // namespace

void register_strip(Registry& registry) {
  registry.add_step<StripStep>(
      {.name = "strip",
       .summary = "Remove the values of a model's weights",
       .example = "graftwork strip model.onnx -o stripped.onnx --exclude-list keep.txt",
       .polygraphy_spelling = "surgeon weight-strip"},
      {});
  registry.add_step<ReconstructStep>(
      {.name = "reconstruct",
       .summary = "Fill a stripped model with proxy weights",
       .example = "graftwork reconstruct stripped.onnx -o proxy.onnx --seed 7",
       .polygraphy_spelling = "surgeon weight-reconstruct"},
      {});
}

}  // namespace graftwork::commands
