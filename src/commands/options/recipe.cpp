#include "internal/commands/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "commands/options/types.h"
#include "commands/spelling.h"
#include "internal/base/text.h"
#include "internal/commands/flags.h"
#include "internal/formats/yaml.h"

namespace graftwork::commands {
namespace {

constexpr int kDeepestSetting = 16;

/// `room` counts down the bytes that a recipe may have, since an alias can repeat any part.
Setting read_setting(const YAML::Node& node, int depth, uint64_t& room) {
  const uint64_t bytes = 1 + node.Scalar().size();
  if (depth > kDeepestSetting || bytes > room) {
    throw Error(ErrorCode::LimitExceeded, "is too deeply nested, or its aliases repeat too much");
  }
  room -= bytes;
  Setting setting = {.is_plain = node.Tag() == "?", .line = node.Mark().line + 1};
  if (node.IsScalar()) {
    if (!setting.is_plain && node.Tag() != "!" && !node.Tag().starts_with("tag:yaml.org")) {
      throw fault_at(node.Mark(), "put a value that starts with ! in quotes");
    }
    setting.value = node.Scalar();
  } else if (node.IsSequence()) {
    auto& items = setting.value.emplace<Setting::List>();
    for (const YAML::Node& item : node) {
      items.push_back(read_setting(item, depth + 1, room));
    }
  } else if (node.IsMap()) {
    auto& entries = setting.value.emplace<Setting::Map>();
    for (const auto& entry : node) {
      const Setting key = read_setting(entry.first, depth + 1, room);
      entries.emplace_back(entry.first.Scalar(), read_setting(entry.second, depth + 1, room));
      entries.back().setting.line = key.line;
    }
  }
  return setting;
}

Setting read_document(const std::string& text) {
  try {
    std::vector<YAML::Node> documents = load_yaml_documents(text);
    Setting found;
    for (const YAML::Node& document : documents) {
      if (!document.IsNull() && !found.is_null()) {
        throw fault_at(document.Mark(), "a recipe is one YAML document, and this starts another");
      }
      uint64_t room = 2 * kRecipeBytes;
      found = document.IsNull() ? found : read_setting(document, 0, room);
    }
    return found;
  } catch (const YAML::Exception& error) {
    const bool is_glob = error.msg.find("anchor") != std::string::npos ||
                         error.msg.find("alias") != std::string::npos;
    const char* const advice =
        is_glob ? "put a pattern that starts with * in quotes"
                : "check the indentation, and look for tabs and pasted characters";
    throw fault_at(error.mark, fmt::format("is not YAML ({}); {}", error.msg, advice));
  }
}

Error malformed(const Setting& where, std::string cause) {
  return {ErrorCode::InvalidInput,
          std::move(cause),
          {},
          where.line == 0 ? "" : fmt::format("line {}", where.line)};
}

const Description& require_step(const std::string& name) {
  const Description* const found = find_command(name);
  if (found != nullptr && found->make_step) {
    return *found;
  }
  if (name == "convert" || name == "freeze") {
    throw misuse(name + " is not a step; a pipeline converts its input by itself");
  }
  std::vector<std::string_view> steps;
  for (const Description& command : all_commands()) {
    if (command.make_step) {
      steps.push_back(command.name);
    }
  }
  throw misuse(fmt::format("'{}' is not a step; those are {}", name, fmt::join(steps, ", ")));
}

/// A step's name, and its settings: null, a map, or the words of its flags.
struct Request {
  std::string name;
  Settings settings;
  Names words;
};

Request read_request(const Setting& entry) {
  if (const auto* const line = entry.get<std::string>()) {
    Names words = split_words(*line);
    words.resize(std::max<size_t>(words.size(), 1));
    const bool has_group = words.size() > 1 && find_command(words[0] + " " + words[1]) != nullptr;
    const auto rest = words.begin() + (has_group ? 2 : 1);
    return {fmt::format("{}", fmt::join(words.begin(), rest, " ")), {}, {rest, words.end()}};
  }
  const auto* const map = entry.get<Setting::Map>();
  if (map == nullptr || map->size() != 1) {
    throw misuse(
        "a step is a command line, or one name with its options below it and indented further");
  }
  const auto& [name, value] = map->front();
  if (name.find(" -") != std::string::npos) {
    throw misuse("put a command line that holds ': ' in quotes");
  }
  if (const auto* const flags = value.get<std::string>()) {
    return {name, {}, split_words(*flags)};
  }
  const auto* const settings = value.get<Setting::Map>();
  if (settings == nullptr && !value.is_null()) {
    throw misuse(fmt::format("the options of {} must be lines of `name: value`", name));
  }
  return {name, settings != nullptr ? *settings : Settings()};
}

void configure(PlannedStep& planned, const Request& request, Spelling spelling) {
  const Settings settings =
      request.words.empty()
          ? request.settings
          : parse_flags(request.words, {planned.options.begin(), planned.options.end()});
  for (const auto& [name, setting] : settings) {
    const std::string keyword = to_keyword(name);
    if (std::ranges::count(planned.options, keyword, &Option::keyword) == 0 &&
        std::ranges::count(options_of(*planned.description, spelling), keyword,
                           &OptionSpec::keyword) != 0) {
      throw misuse(fmt::format("give {} to the pipeline, and not to a step", mention(keyword)));
    }
  }
  apply_settings(settings, planned.options, planned.description->name, spelling,
                 planned.recipe.parent_path());
}

}  // namespace

Setting::List parse_recipe(const std::string& text) {
  if (text.size() > kRecipeBytes) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("is over the limit of {} for a recipe", format_bytes(kRecipeBytes)));
  }
  const Setting document = read_document(text);
  const Setting* steps = &document;
  if (const auto* const map = document.get<Setting::Map>()) {
    for (const auto& [key, value] : *map) {
      if (key != "steps" || steps != &document) {
        throw malformed(value, fmt::format("a recipe holds one list named steps, and so no '{}' "
                                           "here; the pipeline's own options go with the command",
                                           key));
      }
      steps = &value;
    }
  }
  const auto* const list = steps->get<Setting::List>();
  if (list == nullptr || list->empty()) {
    throw malformed(*steps, "expected a list of steps, each on a line that starts with '- '");
  }
  return *list;
}

std::vector<PlannedStep> plan_steps(const Setting::List& entries, Spelling spelling,
                                    const std::filesystem::path& recipe) {
  std::vector<PlannedStep> steps;
  for (const Setting& entry : entries) {
    try {
      const Request request = read_request(entry);
      PlannedStep& planned = steps.emplace_back(require_step(request.name));
      planned.number = steps.size();
      planned.recipe = recipe;
      planned.line = entry.line;
      planned.attempt(spelling, [&] { configure(planned, request, spelling); });
    } catch (const Error& error) {
      throw recipe.empty() ? error : error.located(recipe, fmt::format("line {}", entry.line));
    }
  }
  return steps;
}

}  // namespace graftwork::commands
