#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <future>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/paths.h"
#include "commands/registry.h"
#include "graftwork/plugin/plugins.h"
#include "internal/graph/guards.h"

namespace graftwork::commands {
namespace {

constexpr size_t kMissesShown = 5;
constexpr size_t kMissesShownVerbosely = 100;
constexpr std::chrono::milliseconds kOrdinaryParsing(30);
constexpr const char* kUsualConfig = "config.yaml";

class PluginSettings {
 public:
  std::string folder;

  Options options() {
    return {option::path("--plugin-dir", "The folder with a subfolder for each plugin", &folder,
                         PathRole::Read)
                .shown_as("DIR")
                .required(),
            option::real("--tolerance", "How far a float may be from a pattern's (default: 1e-3)",
                         &tolerance_),
            option::path("--python", "The Python that runs pattern.py files (default: python3)",
                         &python_, PathRole::Searched)
                .shown_as("PROGRAM"),
            option::flag("--shape-inference,--do-shape-inference",
                         "Show pattern.py files inferred types too", &infers_shapes_)};
  }

  PluginOptions for_library(const Context& context) const {
    PluginOptions options = {.python = python_.empty() ? context.python : python_,
                             .infer_shapes = infers_shapes_};
    options.match.tolerance = tolerance_.value_or(options.match.tolerance);
    return options;
  }

 private:
  std::optional<double> tolerance_;
  std::string python_;
  bool infers_shapes_ = false;
};

void report_misses(const PluginMatchReport& result, Report& report) {
  report.document["misses"] = Json::array();
  for (const auto& [name, instances, misses] : result.plugins) {
    std::vector<Text::Row> rows;
    for (const Miss& miss : misses) {
      report.document["misses"].push_back({{"plugin", name},
                                           {"matched_nodes", miss.matched_nodes},
                                           {"total_nodes", miss.total_nodes},
                                           {"node", miss.node},
                                           {"reason", miss.reason}});
      rows.push_back({fmt::format("{} of {} nodes", miss.matched_nodes, miss.total_nodes),
                      fmt::format("at {}: {}", miss.node, miss.reason)});
    }
    report.text.section(fmt::format("Nearest misses of {}:", name), rows, SIZE_MAX);
    if (rows.empty() && instances == 0) {
      report.text.line(fmt::format("No near miss of {}", name));
    }
  }
}

/// `plugin list`, and `plugin match`, which also saves what it finds.
class PluginFindCommand final : public Command {
 public:
  explicit PluginFindCommand(bool saves) : saves_(saves) {}

  Options options() override {
    Options own = {option::names("--include", "Use only these plugins", &include_).not_empty(),
                   option::names("--exclude", "Use all plugins but these", &exclude_),
                   option::flag("--explain", "Show the nearest misses: where each failed, and why",
                                &explains_)};
    if (saves_) {
      own.push_back(option::path("-o,--output", "Default: config.yaml beside the model", &output_,
                                 PathRole::Written));
    }
    return concatenated(input_.options(), settings_.options(), own);
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    if (!include_.empty() && !exclude_.empty()) {
      throw misuse("the option `include` and the option `exclude` rule each other out");
    }
    PluginOptions options = settings_.for_library(context);
    if (explains_) {
      options.match.misses = context.verbose ? kMissesShownVerbosely : kMissesShown;
    }
    const std::vector<Plugin> plugins = load_plugins(settings_.folder, include_, exclude_);
    Model model = input_.load();
    if (saves_) {
      choose_output(model);
    }
    const PluginMatchReport result = match_plugins(model, plugins, options);

    Report report = input_.start_report();
    report.document["plugins"] = Json::object();
    std::vector<std::string> counts;
    for (const auto& [name, instances, misses] : result.plugins) {
      report.document["plugins"][name] = instances;
      counts.push_back(fmt::format("'{}': {}", name, instances));
    }
    report.text.line(
        fmt::format("{{{}}}", fmt::join(counts, ", ")));  // Scripts look for this form.
    if (explains_) {
      report_misses(result, report);
    }
    if (saves_) {
      save_plugin_config(result.config, output_);
      report_written("output", output_, report);
    }
    report.warnings = result.warnings;
    return {std::move(report)};
  }

 private:
  void choose_output(const Model& model) {
    if (output_.empty() && input_.source.model) {
      throw misuse("needs an output, since the model has no folder");
    }
    if (output_.empty()) {
      output_ = std::filesystem::path(input_.source.path).parent_path() / kUsualConfig;
    }
    require_not_an_input(output_, model.origin);
    require_fitting_extension(output_, ".yaml");
  }

  bool saves_;
  ModelInput input_{ModelInput::Formats::Onnx};
  PluginSettings settings_;
  Names include_;
  Names exclude_;
  std::string output_;
  bool explains_ = false;
};

Report report_replaced(const PluginReplaceReport& result, const Context& context) {
  Report report;
  std::map<std::string, uint64_t> counts;
  for (const auto& [plugin, replaced] : result.plugins) {
    counts[plugin] += replaced;
    report.text.line(fmt::format("Replaced {} of {}", count_of(replaced, "instance"), plugin));
  }
  report.document["replaced"] = counts;
  report.document["skipped"] = Json::array();
  std::vector<Text::Row> rows;
  for (const auto& [instance, reason] : result.skipped) {
    report.document["skipped"].push_back({{"instance", instance}, {"reason", reason}});
    rows.push_back({fmt::format("{}: {}", instance, reason)});
  }
  report.text.section(fmt::format("Skipped {}:", count_of(rows.size(), "instance")), rows,
                      context.row_limit());
  report.warnings = result.warnings;
  return report;
}

class PluginReplaceStep final : public Step {
 public:
  Options options() override {
    return concatenated(
        settings_.options(),
        {option::path("--config", "Default: config.yaml beside the model", &config_path_,
                      PathRole::Read),
         option::flag("--no-fallback",
                      "Leave out the local functions that let other runtimes run the model",
                      &no_fallback_)});
  }

  bool skips_load_check() const override { return no_fallback_; }

  void prepare(const StepContext& context) override {
    if (no_fallback_ && context.verifies) {
      throw misuse(
          "the option `verify` runs the fallbacks, which the option `no_fallback` leaves out");
    }
    plugins_ = load_plugins(settings_.folder);
    if (config_path_.empty() && context.model_folder) {
      config_path_ = *context.model_folder / kUsualConfig;
      if (std::error_code ignored; !std::filesystem::exists(config_path_, ignored)) {
        throw Error(
            ErrorCode::NotFound,
            "is missing; `graftwork plugin match` writes it, or the option `config` names another",
            config_path_);
      }
    }
    if (!config_path_.empty()) {
      // An ordinary one shows its faults here. A long one is parsed while its model loads.
      parsed_ = std::async(std::launch::async, load_plugin_config, config_path_);
      if (parsed_.wait_for(kOrdinaryParsing) == std::future_status::ready) {
        config_ = parsed_.get();
      }
    }
  }

  Report apply(Model& model, const StepContext& context) override {
    PluginOptions options = settings_.for_library(context);
    options.fallback = !no_fallback_;
    const std::string& origin = config_path_.empty() ? settings_.folder : config_path_;
    if (parsed_.valid()) {
      config_ = parsed_.get();
    } else if (config_path_.empty()) {
      config_ = match_plugins(model, plugins_, options).config;
    }
    Report report;
    try {
      report = report_replaced(replace_plugins(model, plugins_, config_, options), context);
    } catch (const Error& error) {
      throw error.located(origin);
    }
    if (config_.empty()) {
      report.warnings.push_back(origin +
                                " has no plugin with an instance, so nothing was replaced");
    }
    return report;
  }

 private:
  PluginSettings settings_;
  std::string config_path_;
  bool no_fallback_ = false;
  std::vector<Plugin> plugins_;
  std::future<PluginConfig> parsed_;
  PluginConfig config_;
};

}  // namespace

void register_plugin(Registry& registry) {
  registry.add<PluginFindCommand>(
      {.name = "plugin list",
       .summary = "Count the places where each plugin's pattern matches",
       .example = "graftwork plugin list model.onnx --plugin-dir plugins --explain"},
      /*saves=*/false);
  registry.add<PluginFindCommand>(
      {.name = "plugin match",
       .summary = "Find the plugins' subgraphs, and save them in a config.yaml to edit",
       .example = "graftwork plugin match model.onnx --plugin-dir plugins -o config.yaml"},
      /*saves=*/true);
  registry.add_step<PluginReplaceStep>(
      {.name = "plugin replace",
       .summary = "Replace the subgraphs in a config.yaml with plugin nodes",
       .example = "graftwork plugin replace model.onnx --plugin-dir plugins --verify",
       .python_note = "For a loaded model with no config, it replaces all that match."},
      {.keeps_results = true, .needs_load_check = true, .usual_output = "replaced.onnx"});
}

}  // namespace graftwork::commands
