#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/paths.h"
#include "cli/running.h"
#include "graftwork/plugin/plugins.h"
#include "internal/graph/guards.h"

namespace graftwork::cli {
namespace {

constexpr size_t kMissesShown = 5;
constexpr size_t kMissesShownVerbosely = 100;

std::string beside(const std::string& model, const char* name) {
  return std::filesystem::path(model).parent_path() / name;
}

class PluginFlags {
 public:
  std::vector<Argument> arguments() {
    return {{"--plugin-dir", "DIR", "The folder with a subfolder for each plugin", &folder_,
             /*required=*/true},
            {"--tolerance", "SHARE", "How far a float may be from a pattern's (default: 1e-3)",
             &tolerance_},
            {"--python", "PROGRAM", "The Python that runs pattern.py files (default: python3)",
             &options_.python},
            {"--shape-inference,--do-shape-inference", "",
             "Show pattern.py files inferred types too", &options_.infer_shapes}};
  }

  const std::string& folder() const { return folder_; }

  PluginOptions options() const {
    PluginOptions options = options_;
    if (!tolerance_.empty()) {
      options.match.tolerance = parse_tolerance(tolerance_);
    }
    return options;
  }

 private:
  std::string folder_;
  std::string tolerance_;
  PluginOptions options_;
};

/// `plugin list`, and `plugin match`, which also saves what it finds.
class FindCommand final : public ReadingCommand {
 public:
  FindCommand(Console& console, bool saves) : ReadingCommand(console), saves_(saves) {}

  Description describe() const override {
    if (saves_) {
      return {"plugin match", "Find the plugins' subgraphs, and save them in a config.yaml to edit",
              "graftwork plugin match model.onnx --plugin-dir plugins -o config.yaml"};
    }
    return {"plugin list", "Count the places where each plugin's pattern matches",
            "graftwork plugin list model.onnx --plugin-dir plugins --explain"};
  }

  std::vector<Argument> arguments() override {
    std::vector<Argument> own = {
        {"--include", "NAME", "Use only these plugins", &include_},
        {"--exclude", "NAME", "Use all plugins but these", &exclude_},
        {"--explain", "", "Show the nearest misses: where each failed, and why", &explain_}};
    if (saves_) {
      own.push_back({"-o,--output", "FILE", "Default: config.yaml beside the model", &output_});
    }
    return concatenated(concatenated(ReadingCommand::arguments(), flags_.arguments()), own);
  }

  void run() override {
    if (!include_.empty() && !exclude_.empty()) {
      throw Error(ErrorCode::InvalidArgument, "--include and --exclude rule each other out");
    }
    PluginOptions options = flags_.options();
    if (explain_) {
      options.match.misses = console().is_verbose() ? kMissesShownVerbosely : kMissesShown;
    }
    const std::vector<Plugin> plugins = load_plugins(flags_.folder(), include_, exclude_);
    Model model = load();
    const std::string path = output_.empty() ? beside(input(), "config.yaml") : output_;
    if (saves_ && output_.empty() && console().held_model(input()) != nullptr) {
      throw Error(ErrorCode::InvalidArgument, "needs an output, since the model has no folder");
    }
    if (saves_) {
      require_not_an_input(path, model.origin);
      require_fitting_extension(path, ".yaml");
    }
    const PluginMatchReport result = match_plugins(model, plugins, options);

    Report report = {.document = {{"input", input()}, {"plugins", Json::object()}}};
    std::vector<std::string> counts;
    for (const auto& [name, instances, misses] : result.plugins) {
      report.document["plugins"][name] = instances;
      counts.push_back(fmt::format("'{}': {}", name, instances));
    }
    report.text.line(
        fmt::format("{{{}}}", fmt::join(counts, ", ")));  // Scripts look for this form.
    if (explain_) {
      explain(result, report);
    }
    if (saves_) {
      save_plugin_config(result.config, path);
      report.document["output"] = {{"path", path}};
      report.text.line("Wrote " + path);
    }
    console().report(std::move(report.document), report.text, result.warnings);
  }

 private:
  static void explain(const PluginMatchReport& result, Report& report) {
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

  bool saves_;
  PluginFlags flags_;
  Words include_;
  Words exclude_;
  std::string output_;
  bool explain_ = false;
};

class ReplaceCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"plugin replace", "Replace the subgraphs in a config.yaml with plugin nodes",
            "graftwork plugin replace model.onnx --plugin-dir plugins --verify"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        concatenated(VerifiedCommand::arguments(), flags_.arguments()),
        {{"--config", "FILE", "Default: config.yaml beside the model", &config_},
         {"--no-fallback", "",
          "Leave out the local functions that let other runtimes run the model", &no_fallback_}});
  }

 private:
  const char* usual_output() const override { return "replaced.onnx"; }

  std::string find_config() const {
    std::string path = config_.empty() ? beside(input(), "config.yaml") : config_;
    if (std::error_code ignored; config_.empty() && !std::filesystem::exists(path, ignored)) {
      throw Error(ErrorCode::NotFound,
                  "is missing; `graftwork plugin match` writes it, or --config names another",
                  path);
    }
    return path;
  }

  void change(Model& model, Report& report) override {
    PluginOptions options = flags_.options();
    options.fallback = !no_fallback_;
    if (no_fallback_ && verifies()) {
      throw Error(ErrorCode::InvalidArgument,
                  "--verify runs the fallbacks, which --no-fallback leaves out");
    }
    const std::vector<Plugin> plugins = load_plugins(flags_.folder());
    const bool takes_all = config_.empty() && console().held_model(input()) != nullptr;
    const std::string path = takes_all ? flags_.folder() : find_config();
    const PluginConfig config =
        takes_all ? match_plugins(model, plugins, options).config : load_plugin_config(path);
    PluginReplaceReport result;
    try {
      result = replace_plugins(model, plugins, config, options);
    } catch (const Error& error) {
      throw error.located(path);
    }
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
                        console().row_limit());
    report.warnings = result.warnings;
    if (config.empty()) {
      report.warnings.push_back(path + " has no plugin with an instance, so nothing was replaced");
    }
    if (!no_fallback_) {
      check_loading(model, report);
    }
  }

  PluginFlags flags_;
  std::string config_;
  bool no_fallback_ = false;
};

}  // namespace

std::unique_ptr<Command> make_plugin_list_command(Console& console) {
  return std::make_unique<FindCommand>(console, false);
}

std::unique_ptr<Command> make_plugin_match_command(Console& console) {
  return std::make_unique<FindCommand>(console, true);
}

std::unique_ptr<Command> make_plugin_replace_command(Console& console) {
  return std::make_unique<ReplaceCommand>(console);
}

}  // namespace graftwork::cli
