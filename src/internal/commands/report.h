#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/base/error.h"

namespace graftwork::commands {

using Json = nlohmann::ordered_json;

/// What a command has to say, for people.
class Text {
 public:
  using Row = std::vector<std::string>;

  /// Control characters are escaped, so names from a model may be passed as they are.
  void line(std::string_view text = {});

  /// Indented rows with their columns lined up.
  void table(const std::vector<Row>& rows);

  /// The first `limit` rows, and a line that counts the others.
  void table(std::vector<Row> rows, size_t limit);

  /// A title and a table, or nothing if there are no rows.
  void section(std::string_view title, const std::vector<Row>& rows, size_t limit);

  void append(const Text& other, std::string_view indent = {});

  std::vector<std::string>& lines() { return lines_; }
  std::string str() const;

 private:
  std::vector<std::string> lines_;
};

/// What a command or a step did, for programs and for people.
struct Report {
  Json document = Json::object();
  Text text;
  std::vector<std::string> warnings;

  void warn(const std::vector<std::string>& more);
  void append(const Report& other);
};

/// "invalid_input" and so on.
std::string_view code_name(ErrorCode code);

/// ASCII only, so that no name in it can drive a terminal. Invalid UTF-8 becomes U+FFFD.
std::string serialize(const Json& document);

}  // namespace graftwork::commands
