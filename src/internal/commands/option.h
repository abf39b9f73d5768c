#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "internal/commands/setting.h"

namespace graftwork::commands {

/// How many words follow a flag.
enum class Arity : uint8_t { None, One, AtMostOne, Many, OneEachTime, Rest };

/// What a front end knows of an option.
struct OptionSpec {
  std::string names;  ///< "-o,--output", or "MODEL" for a positional one.
  std::string help;
  Arity arity = Arity::One;
  std::string value_name;   ///< In the program's help.
  std::string python_type;  ///< A built-in, or an alias in python/graftwork/_types.py.
  std::vector<std::string> choices;
  bool is_required = false;

  /// If set, Python also takes the option by position, under this name.
  std::string parameter;

  std::string flag() const;     ///< "--keep-fp32", or "MODEL".
  std::string keyword() const;  ///< "keep_fp32", or "model".
};

/// "keep_fp32" for "--keep-fp32" and for "keep-fp32".
std::string to_keyword(std::string_view name);

/// What a command does with a path. No command may write over what it reads or writes elsewhere.
enum class PathRole : uint8_t {
  None,
  Read,
  ReadWhole,  ///< A file, or all the files of a folder.
  Written,
  WrittenBesideOutput,  ///< It starts at the folder of the option `output`.
  Searched,             ///< A bare name is looked up, as a program is.
};

/// An option that is bound to a variable, which must outlive it. commands/options/types.h makes
/// them.
struct Option : OptionSpec {
  /// Throws an error whose cause goes on from the option's name: "takes a number".
  std::function<void(const Setting&)> assign;

  /// For an option of which only some values are paths. After `assign`, it makes them start at a
  /// folder, and lists them.
  std::function<std::vector<std::string>(const std::filesystem::path&)> locate_paths;

  PathRole role = PathRole::None;
  bool allows_empty = true;

  bool is_given = false;
  std::vector<std::string> paths;  ///< Those that were given, if it has a role.

  Option required() &&;
  Option shown_as(std::string name) &&;
  Option one_of(std::vector<std::string> allowed) &&;
  Option also_parameter(std::string name) &&;

  /// For a list whose absence means "all", and for a text that may be "".
  Option not_empty() &&;
  Option may_be_empty() &&;
};

using Options = std::vector<Option>;

}  // namespace graftwork::commands
