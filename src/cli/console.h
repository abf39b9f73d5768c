#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "graftwork/base/error.h"
#include "graftwork/base/execution.h"
#include "graftwork/formats/arrays/samples.h"
#include "graftwork/jobs/tasks.h"

namespace graftwork {
struct Model;
}

namespace graftwork::cli {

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

  const std::string& str() const { return text_; }

 private:
  std::string text_;
};

/// What a command talks to: the terminal, or a program that has models in memory.
class Console {
 public:
  Console() = default;
  virtual ~Console() = default;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  Argument threads_argument();
  Argument verbose_argument();
  bool is_verbose() const { return verbose_; }

  /// How many rows of a long list a summary shows.
  size_t row_limit() const { return verbose_ ? SIZE_MAX : 8; }

  Execution execution();

  /// The outcome, for programs and for people.
  virtual void report(Json document, const Text& text,
                      const std::vector<std::string>& warnings) = 0;

  /// After a report: says why what it tells of is a failure.
  virtual void fail(std::string_view cause) = 0;

  // What a word stands for, if it is not the name of a file.
  virtual const Model* held_model(const std::string& /*word*/) const { return nullptr; }
  virtual const std::vector<Sample>* held_samples(const std::string& /*word*/) const {
    return nullptr;
  }

  /// Whether a command may be given no output, and then hands its result to `keep`.
  virtual bool keeps_results() const { return false; }
  virtual void keep(const Model& /*result*/) {}
  virtual void keep(const Sample& /*outputs*/) {}

  /// Where a checkpoint's shards are to be worked on. By default here.
  virtual TaskRunner task_runner() { return {}; }

 private:
  virtual void show_progress(const Progress& progress) = 0;

  bool verbose_ = false;
  uint64_t threads_ = 0;
};

/// "invalid_input" and so on.
std::string_view code_name(ErrorCode code);

/// ASCII only, so that no name in it can drive a terminal. Invalid UTF-8 becomes U+FFFD.
std::string serialize(const Json& document);

}  // namespace graftwork::cli
