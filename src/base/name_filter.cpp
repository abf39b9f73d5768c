#include "internal/base/name_filter.h"

#include <re2/re2.h>

#include <utility>

#include "graftwork/base/error.h"

namespace graftwork {
namespace {

constexpr std::string_view kRegexPrefix = "re:";

std::string glob_to_regex(std::string_view glob) {
  std::string regex = "(?s)";
  for (const char character : glob) {
    if (character == '*') {
      regex += ".*";
    } else if (character == '?') {
      regex += '.';
    } else {
      regex += RE2::QuoteMeta(std::string(1, character));
    }
  }
  return regex + "\\z";
}

}  // namespace

struct NamePattern::Expression {
  explicit Expression(const std::string& source) : regex(source, RE2::Quiet) {}
  RE2 regex;
};

NamePattern::NamePattern(std::string text) : text_(std::move(text)) {
  if (text_.starts_with(kRegexPrefix)) {
    expression_ = std::make_shared<Expression>(text_.substr(kRegexPrefix.size()));
  } else if (text_.find_first_of("*?") != std::string::npos) {
    expression_ = std::make_shared<Expression>(glob_to_regex(text_));
  }
  if (expression_ && !expression_->regex.ok()) {
    throw Error(ErrorCode::InvalidArgument, expression_->regex.error(), {},
                describe("pattern", text_));
  }
}

bool NamePattern::matches(std::string_view name) const {
  if (name == text_) {
    return true;
  }
  return expression_ &&
         expression_->regex.Match(name, 0, name.size(), RE2::ANCHOR_START, nullptr, 0);
}

NameFilter::NameFilter(const std::vector<std::string>& include,
                       const std::vector<std::string>& exclude)
    : includes_all_(include.empty()) {
  for (const std::string& text : include) {
    rules_.push_back({.pattern = NamePattern(text), .includes = true});
  }
  for (const std::string& text : exclude) {
    rules_.push_back({.pattern = NamePattern(text), .includes = false});
  }
}

bool NameFilter::selects(std::string_view name, std::string_view alias) {
  bool selected = includes_all_;
  for (Rule& rule : rules_) {
    if (rule.pattern.matches(name) || (alias != name && rule.pattern.matches(alias))) {
      rule.matched = true;
      selected = rule.includes;  // The excluding rules come last, so they win.
    }
  }
  return selected;
}

std::vector<std::string> NameFilter::unmatched_patterns() const {
  std::vector<std::string> unmatched;
  for (const Rule& rule : rules_) {
    if (!rule.matched) {
      unmatched.push_back(rule.pattern.text());
    }
  }
  return unmatched;
}

}  // namespace graftwork
