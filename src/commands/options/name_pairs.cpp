#include "commands/options/name_pairs.h"

#include <fmt/format.h>

#include "commands/options/notation.h"

namespace graftwork::commands {
namespace {

NamePair split_pair(const std::string& text, const std::function<bool(const NamePair&)>& is_known) {
  NamePair pair;
  for (size_t at = text.size(); at-- > 0;) {
    if (text[at] != '=') {
      continue;
    }
    pair = {text.substr(0, at), text.substr(at + 1)};
    if (is_known(pair)) {
      break;
    }
  }
  return pair;
}

}  // namespace

std::vector<NamePair> NamePairs::resolve(
    const std::function<bool(const NamePair&)>& is_known) const {
  std::vector<NamePair> pairs;
  for (const auto& entry : entries) {
    const auto* const text = std::get_if<std::string>(&entry);
    pairs.push_back(text != nullptr ? split_pair(*text, is_known) : std::get<NamePair>(entry));
  }
  return pairs;
}

Option option::name_pairs(const char* names, std::string help, const char* form,
                          NamePairs* target) {
  const auto expect_name = [=](const Setting& setting, bool is_a_pair) {
    const std::string text = as_text(setting).value_or("");
    if (text.empty() || text.find('\0') != std::string::npos ||
        (is_a_pair && text.find('=') == std::string::npos)) {
      throw misuse(fmt::format("takes {}, not '{}'", form, describe_setting(setting)));
    }
    return text;
  };
  const auto assign = [=](const Setting& given) {
    for (const Setting& item : one_or_many(given)) {
      if (const auto* const map = item.get<Setting::Map>()) {
        for (const auto& [name, other] : *map) {
          target->entries.emplace_back(NamePair(name, expect_name(other, false)));
        }
      } else {
        target->entries.emplace_back(expect_name(item, true));
      }
    }
  };
  return Option{{names, std::move(help), Arity::Many, form, "Mapping[str, str] | Names"}, assign}
      .not_empty();
}

void report_new_names(const TextMap& names, const char* key, std::string_view title,
                      size_t row_limit, Report& report) {
  report.document[key] = names;
  std::vector<Text::Row> rows;
  for (const auto& [old_name, name] : names) {
    rows.push_back({old_name, "->", name});
  }
  report.text.section(title, rows, row_limit);
}

}  // namespace graftwork::commands
