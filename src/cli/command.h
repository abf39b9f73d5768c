#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace graftwork::cli {

class Console;

/// What a number starts as, where 0 is a value that could be given.
inline constexpr uint64_t kNotGiven = UINT64_MAX;

/// One argument of a command. Only parser.cpp knows the parsing library, which is slow to compile.
struct Argument {
  /// Where the value goes. A `bool` is a flag; an `optional` is a flag that may have a value.
  using Target = std::variant<bool*, uint64_t*, std::string*, std::optional<std::string>*,
                              std::vector<std::string>*>;

  std::string names;  ///< "-o,--output", or "MODEL" for a positional one.
  std::string value_name;
  std::string help;
  Target target;
  bool required = false;
  std::vector<std::string> choices;
};

struct Description {
  std::string name;  ///< One word, or a group's and its own: "plugin list".
  std::string summary;
  std::string example;
  std::vector<std::string> polygraphy_spelling;  ///< Such as {"surgeon", "prune"}.
};

/// A command translates its arguments into one library call, and that call's report into text.
class Command {
 public:
  Command() = default;
  virtual ~Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  virtual Description describe() const = 0;

  /// The targets point into the command.
  virtual std::vector<Argument> arguments() = 0;

  /// Once the arguments have their values.
  void execute();

  /// What `execute` does after checking the paths.
  virtual void run() = 0;
};

template <typename T, typename... More>
std::vector<T> concatenated(std::vector<T> first, const std::vector<T>& second,
                            const More&... more) {
  first.insert(first.end(), second.begin(), second.end());
  (first.insert(first.end(), more.begin(), more.end()), ...);
  return first;
}

using CommandList = std::vector<std::unique_ptr<Command>>;

CommandList make_commands(Console& console);

std::unique_ptr<Command> make_inspect_command(Console& console);
std::unique_ptr<Command> make_check_command(Console& console);
std::unique_ptr<Command> make_convert_command(Console& console);
std::unique_ptr<Command> make_freeze_command(Console& console);
std::unique_ptr<Command> make_operators_command(Console& console);
std::unique_ptr<Command> make_sparsity_command(Console& console);
std::unique_ptr<Command> make_prune_command(Console& console);
std::unique_ptr<Command> make_strip_command(Console& console);
std::unique_ptr<Command> make_reconstruct_command(Console& console);
std::unique_ptr<Command> make_compress_command(Console& console);
std::unique_ptr<Command> make_decompress_command(Console& console);
std::unique_ptr<Command> make_fold_command(Console& console);
std::unique_ptr<Command> make_sanitize_command(Console& console);
std::unique_ptr<Command> make_cast_command(Console& console);
std::unique_ptr<Command> make_extract_command(Console& console);
std::unique_ptr<Command> make_insert_command(Console& console);
std::unique_ptr<Command> make_run_command(Console& console);
std::unique_ptr<Command> make_compare_command(Console& console);
std::unique_ptr<Command> make_diff_command(Console& console);
std::unique_ptr<Command> make_draw_command(Console& console);
std::unique_ptr<Command> make_partition_command(Console& console);
std::unique_ptr<Command> make_engine_build_command(Console& console);
std::unique_ptr<Command> make_engine_extract_command(Console& console);
std::unique_ptr<Command> make_plugin_list_command(Console& console);
std::unique_ptr<Command> make_plugin_match_command(Console& console);
std::unique_ptr<Command> make_plugin_replace_command(Console& console);

}  // namespace graftwork::cli
