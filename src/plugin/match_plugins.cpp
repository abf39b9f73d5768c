#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/names.h"
#include "graftwork/plugin/plugins.h"
#include "internal/base/text.h"
#include "internal/graph/lookup.h"
#include "internal/rewrite/matching/search.h"
#include "plugin/graph_paths.h"
#include "plugin/scripts.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::error_code failure;
  std::vector<fs::path> entries(fs::directory_iterator(folder, failure), {});
  if (failure) {
    throw Error::from_errno(failure.value(), "list", folder);
  }
  std::ranges::sort(entries);
  return entries;
}

/// The native files if there are any, else the script, else nothing.
std::vector<fs::path> pattern_files(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> files =
      fs::is_directory(folder, ignored) ? sorted_entries(folder) : std::vector<fs::path>();
  std::erase_if(files, [](const fs::path& file) {
    return !file.filename().string().starts_with("pattern") ||
           lower_case_extension(file) != ".onnxtxt";
  });
  if (files.empty() && fs::exists(folder / "pattern.py", ignored)) {
    files.push_back(folder / "pattern.py");
  }
  return files;
}

Plugin load_plugin(const std::string& name, const std::vector<fs::path>& files) {
  Plugin plugin = {.name = name};
  for (const fs::path& file : files) {
    if (lower_case_extension(file) == ".py") {
      plugin.script = file;
    } else {
      std::ranges::copy(load_patterns(file), std::back_inserter(plugin.patterns));
    }
  }
  return plugin;
}

PluginInstance to_instance(const Match& match) {
  PluginInstance instance = {.graph = plugin::path_of(match.outputs.front()->graph())};
  for (const Value* const input : match.inputs) {
    instance.inputs.push_back(input->name());
  }
  for (const Value* const output : match.outputs) {
    instance.outputs.push_back(output->name());
  }
  std::vector<ConfigAttribute>& attributes = instance.attributes.emplace();
  for (const Attribute& attribute : match.attributes) {
    if (std::optional<ConfigAttribute> plain = ConfigAttribute::from(attribute)) {
      attributes.push_back(std::move(*plain));
    }
  }
  return instance;
}

/// One entry for each operator among the plugin's patterns.
void add_entries(const std::string& name, const std::vector<Match>& matches, PluginConfig& config) {
  const auto first = std::ssize(config);
  for (const Match& match : matches) {
    const std::string& op = match.pattern->function().id.type;
    auto entry = std::ranges::find(config.begin() + first, config.end(), op, &PluginEntry::op);
    if (entry == config.end()) {
      entry = config.insert(entry, {name, op});
    }
    entry->instances.push_back(to_instance(match));
  }
}

}  // namespace

std::vector<Plugin> load_plugins(const fs::path& folder, const std::vector<std::string>& include,
                                 const std::vector<std::string>& exclude) {
  std::vector<Plugin> plugins;
  std::vector<std::string> names;
  for (const fs::path& entry : sorted_entries(folder)) {
    const std::vector<fs::path> files = pattern_files(entry);
    const std::string name = entry.filename();
    if (files.empty() || name.starts_with('.')) {
      continue;
    }
    names.push_back(name);
    if ((include.empty() || std::ranges::count(include, name) != 0) &&
        std::ranges::count(exclude, name) == 0) {
      plugins.push_back(load_plugin(name, files));
    }
  }
  if (names.empty() && !pattern_files(folder).empty()) {
    throw Error(ErrorCode::InvalidInput, "is one plugin's folder; give the folder that holds it",
                folder);
  }
  for (const std::vector<std::string>* const list : {&include, &exclude}) {
    for (const std::string& name : *list) {
      if (std::ranges::count(names, name) == 0) {
        throw Error(ErrorCode::NotFound,
                    fmt::format("has no plugin '{}'{}", name, suggest_names(name, names)), folder);
      }
    }
  }
  return plugins;
}

PluginMatchReport match_plugins(Model& model, const std::vector<Plugin>& plugins,
                                const PluginOptions& options) {
  matching::SearchContext context(model, options.match.tolerance);
  std::map<std::string, PluginEntry> scripted = plugin::match_scripts(model, plugins, options);
  PluginMatchReport report;
  for (const Plugin& each : plugins) {
    if (each.script.empty()) {
      MatchReport found = matching::search_model(context, each.patterns, options.match.misses);
      add_entries(each.name, found.matches, report.config);
      report.plugins.push_back({each.name, found.matches.size(), std::move(found.misses)});
      continue;
    }
    PluginEntry& entry = scripted[each.name];
    report.plugins.push_back({each.name, entry.instances.size()});
    if (options.match.misses != 0) {
      report.warnings.push_back(
          fmt::format("'{}' is a Python pattern, whose misses cannot be explained", each.name));
    }
    if (!entry.instances.empty()) {
      report.config.push_back(std::move(entry));
    }
  }
  if (plugins.empty()) {
    report.warnings.emplace_back(
        "there is no plugin: each needs a subfolder with pattern.onnxtxt or pattern.py");
  }
  return report;
}

}  // namespace graftwork
