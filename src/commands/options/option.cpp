#include "internal/commands/option.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "commands/options/notation.h"
#include "commands/spelling.h"
#include "internal/base/text.h"
#include "internal/graph/lookup.h"

namespace graftwork::commands {
namespace {

bool is_empty(const Setting& setting) {
  const auto* const list = setting.get<Setting::List>();
  const auto* const map = setting.get<Setting::Map>();
  return as_text(setting) == "" || (list != nullptr && list->empty()) ||
         (map != nullptr && map->empty());
}

/// Makes the paths in a setting start at `folder`, and notes them in the option.
void take_paths(Setting& setting, Option& option, const std::filesystem::path& folder) {
  if (auto* const list = std::get_if<Setting::List>(&setting.value)) {
    for (Setting& item : *list) {
      take_paths(item, option, folder);
    }
  } else if (auto* const path = std::get_if<std::string>(&setting.value)) {
    const bool is_searched =
        option.role == PathRole::Searched && path->find('/') == std::string::npos;
    if (!is_searched && option.role != PathRole::WrittenBesideOutput) {
      *path = (folder / *path).string();
    }
    option.paths.push_back(*path);
  }
}

void set(Option& option, Setting setting, const std::filesystem::path& folder) {
  if (std::exchange(option.is_given, true)) {
    throw misuse("is given twice");
  }
  // An unset variable in a script must not pass for an option that was left out.
  if (setting.is_null() || (!option.allows_empty && is_empty(setting))) {
    throw misuse("is empty");
  }
  for (const Setting& item : option.choices.empty() ? Setting::List() : one_or_many(setting)) {
    if (std::ranges::count(option.choices, describe_setting(item)) == 0) {
      throw misuse(fmt::format("takes one of {}, not '{}'", fmt::join(option.choices, ", "),
                               describe_setting(item)));
    }
  }
  if (option.role != PathRole::None && !option.locate_paths) {
    take_paths(setting, option, folder);
  }
  option.assign(setting);
  if (option.locate_paths) {
    option.paths = option.locate_paths(folder);
  }
}

Error unknown_option(const std::string& keyword, const Options& options, std::string_view owner,
                     Spelling spelling) {
  std::string name = keyword;
  Names known;
  if (spelling == Spelling::Flag) {
    std::ranges::replace(name, '_', '-');
    name.insert(0, "--");
  }
  std::ranges::transform(options, std::back_inserter(known),
                         spelling == Spelling::Flag ? &Option::flag : &Option::keyword);
  return misuse(fmt::format("{} has no option '{}'{}", owner, name, suggest_names(name, known)));
}

}  // namespace

std::string to_keyword(std::string_view name) {
  std::string keyword(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  std::ranges::replace_if(keyword, [](char letter) { return letter == '-' || letter == ' '; }, '_');
  return keyword;
}

std::string OptionSpec::flag() const {
  const size_t start = names.starts_with('-') ? names.find("--") : 0;
  return names.substr(start, names.find(',', start) - start);
}

std::string OptionSpec::keyword() const { return lower_case(to_keyword(flag())); }

Option Option::required() && {
  is_required = true;
  return std::move(*this);
}

Option Option::shown_as(std::string name) && {
  value_name = std::move(name);
  return std::move(*this);
}

Option Option::one_of(std::vector<std::string> allowed) && {
  value_name = fmt::format("{{{}}}", fmt::join(allowed, ","));
  choices = std::move(allowed);
  return std::move(*this);
}

Option Option::also_parameter(std::string name) && {
  parameter = std::move(name);
  return std::move(*this);
}

Option Option::not_empty() && {
  allows_empty = false;
  return std::move(*this);
}

Option Option::may_be_empty() && {
  allows_empty = true;
  return std::move(*this);
}

void apply_settings(const Settings& settings, Options& options, std::string_view owner,
                    Spelling spelling, const std::filesystem::path& folder) {
  for (const auto& [name, setting] : settings) {
    const std::string line = setting.line == 0 ? "" : fmt::format("line {}", setting.line);
    const std::string keyword = to_keyword(name);
    const auto option = std::ranges::find(options, keyword, &Option::keyword);
    if (option == options.end()) {
      throw unknown_option(keyword, options, owner, spelling).located({}, line);
    }
    try {
      set(*option, setting, folder);
    } catch (const Error& error) {
      throw misuse(fmt::format("{} {}", mention(keyword), error.cause())).located({}, line);
    }
  }
  for (const Option& option : options) {
    if (option.is_required && !option.is_given) {
      throw misuse(fmt::format("{} needs {}", owner, mention(option.keyword())));
    }
  }
}

void refuse_given(const Options& given, const Options& sought, std::string_view cause) {
  for (const Option& option : given) {
    if (option.is_given && std::ranges::count(sought, option.names, &Option::names) != 0) {
      throw misuse(fmt::format("{} {}", mention(option.keyword()), cause));
    }
  }
}

}  // namespace graftwork::commands
