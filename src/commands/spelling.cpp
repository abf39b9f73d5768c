#include "commands/spelling.h"

#include <algorithm>

namespace graftwork::commands {
namespace {

constexpr std::string_view kMentionStart = "the option `";

size_t end_of_clause(const std::string& text, size_t from) {
  return std::min(
      {text.find("; ", from), text.find(". ", from), text.find(" (", from), text.size()});
}

}  // namespace

std::string mention(const std::string& keyword) {
  return std::string(kMentionStart) + keyword + "`";
}

std::string Speller::spell(std::string text) const {
  for (size_t at = text.find(kMentionStart); at != std::string::npos;
       at = text.find(kMentionStart, at)) {
    const size_t start = at + kMentionStart.size();
    const size_t end = text.find('`', start);
    if (end == std::string::npos) {
      break;
    }
    const size_t sign = std::min(text.find('=', start), end);
    const std::string keyword = text.substr(start, sign - start);
    const std::string value = sign < end ? text.substr(sign + 1, end - sign - 1) : "";
    const auto option = std::ranges::find(*options_, keyword, &Option::keyword);
    const size_t clause = text.rfind("; ", at);
    if (option != options_->end()) {
      const bool is_flag = spelling_ == Spelling::Flag;
      const char* const separator = value.empty() ? "" : " ";
      std::string spelled = is_flag ? option->flag() + separator : keyword + "=";
      spelled += value;
      text.replace(at, end + 1 - at, spelled);
      at += spelled.size();
    } else if (others_ == Others::Drop && clause != std::string::npos &&
               end_of_clause(text, clause + 1) > at) {
      text.erase(clause, end_of_clause(text, end) - clause);
      at = clause;
    } else {
      at = end;
    }
  }
  return text;
}

Error Speller::spell(const Error& error) const {
  return {error.code(), spell(error.cause()), error.file(), error.subject()};
}

void Speller::spell(Report& report) const {
  for (std::vector<std::string>* const texts : {&report.text.lines(), &report.warnings}) {
    for (std::string& text : *texts) {
      text = spell(std::move(text));
    }
  }
  spell_reasons(report.document);
}

void Speller::spell_reasons(Json& document) const {
  if (!document.is_structured()) {
    return;
  }
  for (const char* const key : {"reason", "remedy"}) {
    if (const auto text = document.find(key); text != document.end() && text->is_string()) {
      *text = spell(text->get<std::string>());
    }
  }
  for (Json& part : document) {
    spell_reasons(part);
  }
}

}  // namespace graftwork::commands
