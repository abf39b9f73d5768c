#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/registry.h"
#include "graftwork/inspect/values.h"

namespace graftwork::commands {
namespace {

constexpr uint64_t kLongestBar = 40;

Json report_histogram(const Distribution& values, Text& text) {
  Json bins = Json::array();
  std::vector<Text::Row> rows;
  for (const auto& [low, high, count] : values.histogram) {
    bins.push_back({{"low", low}, {"high", high}, {"count", count}});
    rows.push_back({fmt::format("{:.4g} to {:.4g}", low, high), std::to_string(count),
                    std::string(kLongestBar * count / values.statistics.finite, '#')});
  }
  text.table(rows);
  return bins;
}

class InspectDataCommand final : public Command {
 public:
  Options options() override {
    return {option::path("PATH", "Saved inputs or outputs: an .npz, Polygraphy's JSON, or a folder",
                         &path_, PathRole::Read)
                .required(),
            option::flag("-a,--all", "Show every run, and not only the first", &shows_all_),
            option::flag("-s,--show-values", "Show the values", &shows_values_),
            option::flag("--histogram", "Show how the values are spread", &shows_histogram_),
            option::limit("-n,--num-items",
                          "How many values to show at each end of an axis, or -1 (default: 3)",
                          &layout_.edge_items),
            option::limit("--line-width", "Where to break lines of values, or -1 (default: 75)",
                          &layout_.line_width)};
  }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    Report report = {.document = {{"input", path_}, {"runners", Json::array()}}};
    for (const auto& [runner, samples] : load_saved_runs(path_)) {
      report.text.line(fmt::format("{} of {}", runner.empty() ? "Arrays" : "Outputs",
                                   count_of(samples.size(), "run")) +
                       (runner.empty() ? ":" : " on " + runner + ":"));
      Json runs = Json::array();
      for (const Sample& sample : std::span(samples).first(shows_all_ ? samples.size() : 1)) {
        if (samples.size() > 1) {
          report.text.line(fmt::format("Run {}:", runs.size()));
        }
        Json& arrays = runs.emplace_back(Json::array());
        for (const NamedTensor& array : sample) {
          arrays.push_back(report_array(array, report.text));
        }
      }
      report.document["runners"].push_back({{"name", runner.empty() ? Json() : Json(runner)},
                                            {"iterations", samples.size()},
                                            {"runs", std::move(runs)}});
    }
    return {std::move(report)};
  }

 private:
  Json report_array(const NamedTensor& array, Text& text) const {
    const auto& [name, tensor] = array;
    const Distribution values = distribution_of(tensor);
    const Statistics& counts = values.statistics;
    Json entry = {{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
    std::string line = name + "  " + format_tensor_type(tensor.dtype(), tensor.shape());
    for (const auto& [key, number] : {std::pair("min", counts.min),
                                      {"max", counts.max},
                                      {"mean", counts.mean},
                                      {"std", values.deviation},
                                      {"median", values.median},
                                      {"mean_magnitude", values.mean_magnitude}}) {
      entry[key] = values.histogram.empty() ? Json() : Json(number);
      line += values.histogram.empty() ? "" : fmt::format("  {} {:.5g}", key, number);
    }
    entry.update({{"nans", counts.nans}, {"infinities", counts.infinities}});
    if (counts.nans + counts.infinities != 0) {
      line += fmt::format("  {} NaN, {} infinite", counts.nans, counts.infinities);
    }
    Text own;
    own.line(line);
    if (shows_histogram_) {
      entry["histogram"] = report_histogram(values, own);
    }
    if (shows_values_) {
      const std::vector<std::string> rows = format_values(tensor, layout_);
      entry["values"] = rows;
      for (const std::string& row : rows) {
        own.line("  " + row);
      }
    }
    text.append(own, "  ");
    return entry;
  }

  std::string path_;
  bool shows_all_ = false;
  bool shows_values_ = false;
  bool shows_histogram_ = false;
  ValueLayout layout_;
};

class MergeDataCommand final : public Command {
 public:
  Options options() override {
    return {option::samples("PATHS", "Saved inputs and outputs, each of the same runs", &files_)
                .required(),
            option::path("-o,--output", "The inputs to write: .npz, .json or a folder", &output_,
                         PathRole::Written)
                .required()};
  }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    std::vector<Sample> merged;
    for (const auto& entry : files_.entries) {
      merge_samples(Samples{{entry}}.load(load_samples), merged);
    }
    save_inputs(merged, output_);
    Report report = {.document = {{"iterations", merged.size()}}};
    report_written("output", output_, report);
    return {std::move(report)};
  }

 private:
  Samples files_;
  std::string output_;
};

}  // namespace

void register_data(Registry& registry) {
  registry.add<InspectDataCommand>({.name = "inspect data",
                                    .summary = "Show saved inputs or outputs",
                                    .example = "graftwork inspect data samples.npz --histogram"});
  registry.add<MergeDataCommand>(
      {.name = "data merge",
       .summary = "Put the arrays of saved inputs and outputs together, as inputs",
       .example = "graftwork data merge samples.npz tokens.npz -o inputs.json",
       .polygraphy_spelling = "data to-input"});
}

}  // namespace graftwork::commands
