#include "internal/formats/python_json.h"

#include <re2/re2.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "internal/base/json_visitor.h"

// nlohmann reads and writes a stand-in for each number that it cannot hold. The real texts travel
// beside the document, by the number's place among all its numbers.
namespace graftwork {
namespace {

using WideNumbers = std::map<size_t, std::string>;
using NumberRewrite = std::function<std::string(size_t place, std::string_view number)>;

std::string rewrite_numbers(std::string_view text, const NumberRewrite& rewrite) {
  static const RE2 string_or_number(R"re((?s)"(?:[^"\\]|\\.)*"?|-?[0-9NI][\w.+-]*)re", RE2::Latin1);
  std::string result;
  size_t place = 0;
  absl::string_view token;
  while (string_or_number.Match(text, 0, text.size(), RE2::UNANCHORED, &token, 1)) {
    const auto start = static_cast<size_t>(token.data() - text.data());
    result += text.substr(0, start);
    result += token.front() == '"' ? std::string(token) : rewrite(place++, token);
    text.remove_prefix(start + token.size());
  }
  return result.append(text);
}

std::string take_out_non_finite(std::string_view text, WideNumbers& taken) {
  return rewrite_numbers(text, [&](size_t place, std::string_view number) {
    if (number != "NaN" && number != "Infinity" && number != "-Infinity") {
      return std::string(number);
    }
    taken.emplace(place, number);
    return "0." + std::string(number.size() - 2, '0');
  });
}

/// Appends members without looking for their keys. nlohmann's own builder looks, which takes
/// seconds for a classifier's 20,000 labels.
class OrderedBuilder final : public JsonVisitor {
 public:
  OrderedBuilder(PythonJson& root, WideNumbers wide) : next_(&root), wide_(std::move(wide)) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool number_integer(number_integer_t value) override { return add_number(value); }
  bool number_unsigned(number_unsigned_t value) override { return add_number(value); }

  bool number_float(number_float_t value, const string_t& text) override {
    if (text.find_first_not_of("-0123456789") == string_t::npos) {
      wide_.emplace(numbers_, text);
    }
    return add_number(value);
  }

  bool key(string_t& name) override {
    next_ = &open_.back()->get_ref<PythonJson::object_t&>().emplace_back(name, nullptr).second;
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(PythonJson::object()); }
  bool start_array(size_t /*size*/) override { return open(PythonJson::array()); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

 private:
  bool add(PythonJson value) {
    if (!open_.empty() && open_.back()->is_array()) {
      next_ = &open_.back()->emplace_back();
    }
    *next_ = std::move(value);
    return true;
  }

  bool add_number(PythonJson value) {
    const auto wide = wide_.find(numbers_++);
    return add(wide == wide_.end() ? std::move(value)
                                   : PythonJson::binary(std::vector<uint8_t>(wide->second.begin(),
                                                                             wide->second.end())));
  }

  bool open(PythonJson container) {
    add(std::move(container));
    open_.push_back(next_);
    return true;
  }

  std::vector<PythonJson*> open_;
  PythonJson* next_;
  WideNumbers wide_;
  size_t numbers_ = 0;
};

void take_out_wide(PythonJson& json, size_t& place, WideNumbers& taken) {
  if (const std::optional<std::string> text = wide_number_in(json)) {
    taken.emplace(place, *text);
    json = 0;
  }
  place += json.is_number() ? 1 : 0;
  if (json.is_structured()) {
    for (PythonJson& item : json) {
      take_out_wide(item, place, taken);
    }
  }
}

}  // namespace

PythonJson parse_python_json(std::string_view text) {
  WideNumbers wide;
  const std::string strict = take_out_non_finite(text, wide);
  validate_json_object(strict);
  PythonJson json;
  OrderedBuilder builder(json, std::move(wide));
  nlohmann::json::sax_parse(strict, &builder);
  return json;
}

std::string dump_python_json(PythonJson json, bool ensure_ascii) {
  WideNumbers wide;
  size_t count = 0;
  take_out_wide(json, count, wide);
  return rewrite_numbers(json.dump(2, ' ', ensure_ascii),
                         [&](size_t place, std::string_view number) {
                           return wide.contains(place) ? wide.at(place) : std::string(number);
                         });
}

std::optional<std::string> wide_number_in(const PythonJson& value) {
  if (!value.is_binary()) {
    return std::nullopt;
  }
  return std::string(value.get_binary().begin(), value.get_binary().end());
}

std::string zero_non_finite(std::string_view text) {
  WideNumbers ignored;
  return take_out_non_finite(text, ignored);
}

}  // namespace graftwork
