#include "formats/json.h"

#include <fmt/format.h>

#include <set>
#include <vector>

#include "graftwork/base/error.h"
#include "internal/base/json_visitor.h"
#include "internal/base/limits.h"

namespace graftwork {
namespace {

/// Looks at the structure as it streams by, before anything is built from it.
class StructureCheck final : public JsonVisitor {
 public:
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) {
      throw Error(ErrorCode::InvalidInput, fmt::format("its JSON has the key '{}' twice", name));
    }
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    throw Error(ErrorCode::InvalidInput, fmt::format("its JSON is invalid at byte {}", position));
  }

 private:
  bool enter() {
    if (keys_.size() == limits::kJsonNesting) {
      throw Error(ErrorCode::LimitExceeded,
                  fmt::format("its JSON is nested more than {} deep", limits::kJsonNesting));
    }
    keys_.emplace_back();
    return true;
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

}  // namespace

void validate_json(std::string_view text) {
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw Error(ErrorCode::InvalidInput, fmt::format("its JSON is invalid at byte {}", nul + 1));
  }
  StructureCheck check;
  nlohmann::json::sax_parse(text, &check);
}

void validate_json_object(std::string_view text) {
  validate_json(text);
  if (text[text.find_first_not_of(" \t\r\n")] != '{') {
    throw Error(ErrorCode::InvalidInput, "its JSON is not an object");
  }
}

nlohmann::json parse_json_object(std::string_view text) {
  validate_json_object(text);
  return nlohmann::json::parse(text);
}

}  // namespace graftwork
