#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "graftwork/graph/names.h"
#include "graftwork/plugin/plugins.h"
#include "internal/analysis/type_guard.h"
#include "internal/formats/onnx/message.h"
#include "internal/graph/lookup.h"
#include "internal/rewrite/matching/constants.h"
#include "internal/rewrite/matching/search.h"
#include "plugin/graph_paths.h"
#include "plugin/replacer.h"
#include "plugin/scripts.h"

namespace graftwork {
namespace {

using namespace matching;
using namespace plugin;

/// One instance of the config, with what it belongs to.
struct Item {
  size_t entry = 0;
  const PluginInstance* instance = nullptr;
  const Plugin* plugin = nullptr;  ///< Null if the folder has none of that name.
};

/// An attribute may be added by hand, but not one whose name is nearly that of one left out.
void refuse_misspelt(const std::vector<Attribute>& given, const Match& match) {
  std::vector<std::string> missing;
  for (const Attribute& found : match.attributes) {
    if (std::ranges::count(given, found.name, &Attribute::name) == 0) {
      missing.push_back(found.name);
    }
  }
  for (const Attribute& attribute : given) {
    const std::string near =
        match.attribute(attribute.name) == nullptr ? suggest_names(attribute.name, missing) : "";
    if (!near.empty()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("the pattern has no attribute '{}'{}", attribute.name, near));
    }
  }
}

/// Turns the config's names into the model's values, and checks them.
class Resolver {
 public:
  Resolver(Model& model, const PluginConfig& config, const PluginOptions& options)
      : context_(model, options.match.tolerance), config_(&config), options_(&options) {
    for (Graph* const graph : graphs_within(*model.graph)) {
      graphs_.emplace(path_of(*graph), graph);
    }
  }

  const RegionIndex& regions() const { return context_.regions(); }
  bool has_seen_edits() const { return has_seen_edits_; }

  Replacement resolve(const Item& item) {
    const PluginEntry& entry = config_->at(item.entry);
    try {
      Replacement replacement = with_ports(*item.instance);
      replacement.op = {entry.op, kPluginDomain};
      for (const ConfigAttribute& attribute :
           item.instance->attributes.value_or(std::vector<ConfigAttribute>())) {
        replacement.attributes.push_back(attribute.to_attribute());
      }
      if (item.plugin == nullptr || item.plugin->patterns.empty()) {
        return replacement;
      }
      return with_pattern(std::move(replacement), item.plugin->patterns);
    } catch (const Error& error) {
      const std::string cause =
          error.subject().empty() ? error.cause() : error.subject() + " " + error.cause();
      throw Error(error.code(), cause, {},
                  fmt::format("instance {} of plugin '{}'",
                              item.instance - entry.instances.data() + 1, entry.name));
    }
  }

 private:
  const Graph& graph_of(const PluginInstance& instance) const {
    const auto named = graphs_.find(instance.graph);
    if (named == graphs_.end()) {
      throw Error(ErrorCode::NotFound, fmt::format("the model has no graph '{}'", instance.graph));
    }
    if (!instance.graph.empty() || instance.outputs.empty() ||
        named->second->find_value(instance.outputs.front()) != nullptr) {
      return *named->second;
    }
    std::vector<std::string> holders;
    for (const auto& [path, graph] : graphs_) {
      if (graph->find_value(instance.outputs.front()) != nullptr) {
        holders.push_back(path);
      }
    }
    if (holders.size() > 1) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("several subgraphs make '{}'; add `graph: {}` or the like",
                              instance.outputs.front(), holders.front()));
    }
    return holders.empty() ? *named->second : *graphs_.at(holders.front());
  }

  Replacement with_ports(const PluginInstance& instance) const {
    const Graph& graph = graph_of(instance);
    const auto find = [&](const std::string& name) {
      Value* const value = graph.resolve(name);
      return value != nullptr ? value : &require_value(context_.model(), name);
    };
    Replacement replacement;
    for (const std::string& name : instance.inputs) {
      replacement.inputs.push_back(name.empty() ? nullptr : find(name));
    }
    std::ranges::transform(instance.outputs, std::back_inserter(replacement.outputs), find);
    const Region region = regions().find(replacement.inputs, replacement.outputs);
    if (!region.fault.empty()) {
      throw Error(ErrorCode::InvalidInput, region.fault);
    }
    return replacement;
  }

  /// The config's attributes stand. Those that it cannot hold come from the match.
  std::vector<Attribute> merged(std::vector<Attribute> given, const Match& match, bool needs_all) {
    refuse_misspelt(given, match);
    for (const Attribute& found : match.attributes) {
      const auto own = std::ranges::find(given, found.name, &Attribute::name);
      if (own != given.end()) {
        own->value = in_kind(*own, found.value);
        has_seen_edits_ = has_seen_edits_ || !fits_attribute(found.value, own->value, 0);
      } else if (!ConfigAttribute::from(found) || needs_all) {
        given.push_back(found);
      }
      const auto merged_in = std::ranges::find(given, found.name, &Attribute::name);
      if (merged_in != given.end() && merged_in->value.index() != found.value.index() &&
          !found.name.starts_with("plugin_")) {
        throw Error(
            ErrorCode::InvalidInput,
            fmt::format("its attribute '{}' is of another kind than the pattern's", found.name));
      }
    }
    return given;
  }

  Replacement with_pattern(Replacement given, const std::vector<Pattern>& patterns) {
    Failure nearest = {.reason = "no variant has as many inputs and outputs"};
    for (const Pattern& pattern : patterns) {
      const Graph& body = *pattern.function().body;
      if (body.inputs().size() != given.inputs.size() ||
          body.outputs().size() != given.outputs.size() ||
          std::ranges::count(given.inputs, nullptr) != 0) {
        continue;
      }
      std::vector<SearchStep>& plan = plans_[&pattern];
      if (plan.empty()) {
        plan = plan_search(*body.outputs().front()->producer());
      }
      Attempt attempt(context_, pattern, plan);
      attempt.require_ports(given.inputs, given.outputs);
      if (std::optional<Match> match = attempt.run(*given.outputs.front()->producer())) {
        match->attributes = merged(given.attributes, *match, options_->fallback);
        Replacement replacement = as_plugin(*match, context_.model(), options_->fallback);
        replacement.op.type = given.op.type;
        if (replacement.body) {
          replacement.body =
              bodies_.try_emplace(to_bytes(*replacement.body), replacement.body).first->second;
        }
        return replacement;
      }
      if (nearest.node == nullptr || attempt.failure().matched_nodes > nearest.matched_nodes) {
        nearest = attempt.failure();
      }
    }
    if (options_->fallback) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format(
              "does not fit the pattern: {}{}; the option `no_fallback` replaces it all the same",
              nearest.node != nullptr ? "at " + describe(*nearest.node) + ", " : "",
              nearest.reason));
    }
    given.op.domain = patterns.front().function().id.domain;
    return given;
  }

  SearchContext context_;
  const PluginConfig* config_;
  const PluginOptions* options_;
  bool has_seen_edits_ = false;
  std::map<std::string, Graph*> graphs_;
  std::map<const Pattern*, std::vector<SearchStep>> plans_;
  std::map<std::string, std::shared_ptr<const Function>> bodies_;  ///< Most instances share one.
};

class ReplacePass {
 public:
  ReplacePass(Model& model, const PluginConfig& config, const PluginOptions& options)
      : model_(&model), config_(&config), options_(&options) {}

  PluginReplaceReport run(const std::vector<Plugin>& plugins) && {
    list_items(plugins);
    resolve_items();
    if (std::ranges::any_of(plugins, may_replace_itself)) {
      run_scripts();
    }
    std::vector<std::string> labels;
    for (const Replacement& replacement : replacements_) {
      labels.push_back(describe(replacement));
    }
    // An attribute that was edited goes into the fallback, and may change shapes there.
    std::optional<TypeGuard> guard;
    if (has_edited_attributes_ && options_->fallback) {
      guard.emplace(*model_);
    }
    const ReplaceReport result = replace_regions(*model_, replacements_);
    if (guard) {
      const auto has_body = [](const Replacement& each) { return each.body != nullptr; };
      std::ranges::all_of(replacements_, has_body) ? guard->refresh() : guard->check();
    }
    for (const Item& item : items_) {
      ++report_.plugins[item.entry].replaced;
    }
    for (const auto& [index, reason] : result.skipped) {
      --report_.plugins[items_[index].entry].replaced;
      report_.skipped.push_back({labels[index], reason});
    }
    std::ranges::copy(result.warnings, std::back_inserter(report_.warnings));
    return std::move(report_);
  }

 private:
  void list_items(const std::vector<Plugin>& plugins) {
    for (const PluginEntry& entry : *config_) {
      const auto found = std::ranges::find(plugins, entry.name, &Plugin::name);
      if (found == plugins.end()) {
        report_.warnings.push_back(
            fmt::format("no plugin folder is called '{}', so its nodes get no fallback and no "
                        "replacer of its own",
                        entry.name));
      }
      for (const PluginInstance& instance : entry.instances) {
        items_.push_back(
            {report_.plugins.size(), &instance, found == plugins.end() ? nullptr : &*found});
      }
      report_.plugins.push_back({entry.name});
    }
  }

  void resolve_items() {
    Resolver resolver(*model_, *config_, *options_);
    replacements_.clear();
    for (const Item& item : items_) {
      replacements_.push_back(resolver.resolve(item));
    }
    has_edited_attributes_ = resolver.has_seen_edits();
  }

  /// Leaves the items that are still to be replaced.
  void run_scripts() {
    const std::vector<std::string> conflicts =
        resolve_conflicts(RegionIndex(*model_), replacements_).reasons;
    std::vector<Item> winners;
    std::vector<std::string> labels;
    std::vector<ScriptCall> calls;
    for (size_t index = 0; index < items_.size(); ++index) {
      const Item& item = items_[index];
      if (!conflicts[index].empty()) {
        report_.skipped.push_back({describe(replacements_[index]), conflicts[index]});
        continue;
      }
      winners.push_back(item);
      labels.push_back(describe(replacements_[index]));
      calls.push_back({item.plugin != nullptr ? item.plugin->script : "",
                       config_->at(item.entry).op, item.instance});
    }
    const std::vector<ScriptOutcome> outcomes = replace_by_scripts(*model_, calls, *options_);
    items_.clear();
    for (size_t index = 0; index < winners.size(); ++index) {
      if (outcomes[index] == ScriptOutcome::NoReplacer) {
        items_.push_back(winners[index]);
      } else if (outcomes[index] == ScriptOutcome::Replaced) {
        ++report_.plugins[winners[index].entry].replaced;
      } else {
        report_.skipped.push_back({labels[index], "its replace_with_plugin returned nothing"});
      }
    }
    resolve_items();
  }

  Model* model_;
  const PluginConfig* config_;
  const PluginOptions* options_;
  std::vector<Item> items_;
  std::vector<Replacement> replacements_;  ///< One for each item.
  bool has_edited_attributes_ = false;
  PluginReplaceReport report_;
};

}  // namespace

PluginReplaceReport replace_plugins(Model& model, const std::vector<Plugin>& plugins,
                                    const PluginConfig& config, const PluginOptions& options) {
  return ReplacePass(model, config, options).run(plugins);
}

}  // namespace graftwork
