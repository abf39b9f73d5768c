#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/runtime/comparison.h"
#include "graftwork/runtime/inputs.h"
#include "graftwork/surgery/extract.h"
#include "internal/commands/command.h"

namespace graftwork::commands {

using Names = std::vector<std::string>;
using Shapes = std::map<std::string, std::vector<Dimension>>;

/// Throws unless every dimension has a size.
std::map<std::string, Shape> fixed_shapes(const Shapes& shapes);

/// Tensors with their types. Text is parsed once the model is known, as a name may hold colons.
struct Ports {
  std::vector<std::variant<Port, std::string>> entries;

  bool empty() const { return entries.empty(); }
  std::vector<Port> resolve(const Model& model) const;
};

/// Arrays by name for each of several runs, in memory or in files.
struct Samples {
  std::vector<std::variant<Sample, std::string>> entries;

  bool empty() const { return entries.empty(); }
  std::vector<Sample> load(std::vector<Sample> (*read)(const std::filesystem::path&)) const;
};

/// A path, or a model in memory.
struct ModelSource {
  std::string path;
  std::shared_ptr<const Model> model;

  std::string name() const { return model ? "the model" : path; }
  Json to_json() const { return model ? Json() : Json(path); }
};

/// The types of option. Each takes the flag's names, such as "-o,--output", its help, and the
/// variable that gets its value. That keeps its own value if the option is not given.
namespace option {

Option flag(const char* names, std::string help, bool* target);

/// A whole number from 0 up.
Option number(const char* names, std::string help, uint64_t* target);
Option number(const char* names, std::string help, std::optional<uint64_t>* target);

/// The same, or -1 for no limit.
Option limit(const char* names, std::string help, uint64_t* target);

/// Bytes, as a number or as "16K".
Option size(const char* names, std::string help, std::optional<uint64_t>* target);

/// A number from 0 up.
Option real(const char* names, std::string help, std::optional<double>* target);

Option text(const char* names, std::string help, std::string* target);
Option choice(const char* names, std::string help, std::string* target, Names choices);
Option names(const char* names, std::string help, Names* target);

/// A program and its arguments. On the command line, all the words that follow.
Option command(const char* names, std::string help, Names* target);

/// Names, globs or re:REGEX, as `NamePattern` reads them.
Option patterns(const char* names, std::string help, Names* target);

/// "x:[1,batch,-1]", where a word names a dimension and -1 leaves it unnamed.
Option shapes(const char* names, std::string help, Shapes* target);

/// The same, where a name that comes again starts another set.
Option shape_sets(const char* names, std::string help, std::vector<Shapes>* target);

// "x:[0,1]", "y:1e-3" and "y:mean". One without a name is under "".
Option ranges(const char* names, std::string help, std::map<std::string, ValueRange>* target);
Option tolerances(const char* names, std::string help, std::map<std::string, double>* target);
Option statistics(const char* names, std::string help,
                  std::map<std::string, ErrorStatistic>* target);

/// "k=1", "k=0.5", "k='text'" or "k=[1,2]".
Option attributes(const char* names, std::string help, std::vector<Attribute>* target);

/// "key=value", both text.
Option properties(const char* names, std::string help, std::map<std::string, std::string>* target);

/// "x", "x:float32" or "x:[1,3]:float32", where "auto" may stand for a shape or a type.
Option ports(const char* names, std::string help, Ports* target);

Option samples(const char* names, std::string help, Samples* target);

// These two are required. They have no role, because an output may replace its own input.
Option model(const char* names, std::string help, ModelSource* target);
Option checkpoint(const char* names, std::string help, ModelSource* target);

Option path(const char* names, std::string help, std::string* target, PathRole role);
Option paths(const char* names, std::string help, Names* target, PathRole role);

/// A flag that may be followed by a path inside the output's folder. Without one it gives "".
Option flag_or_path(const char* names, std::string help, std::optional<std::string>* target);

/// What `plan_steps` takes.
Option steps(const char* names, std::string help, Setting::List* target);

}  // namespace option

/// Gives each option its setting. Throws, naming `owner`, on an unknown keyword or a missing one.
/// Relative paths are taken to start at `folder`.
void apply_settings(const Settings& settings, Options& options, std::string_view owner,
                    Spelling spelling, const std::filesystem::path& folder = {});

/// Throws "the option `NAME` " + `cause` for the first of `sought` that is among the `given`.
void refuse_given(const Options& given, const Options& sought, std::string_view cause);

template <typename T, typename... More>
std::vector<T> concatenated(std::vector<T> first, const std::vector<T>& second,
                            const More&... more) {
  first.insert(first.end(), second.begin(), second.end());
  (first.insert(first.end(), more.begin(), more.end()), ...);
  return first;
}

inline Error misuse(std::string cause) { return {ErrorCode::InvalidArgument, std::move(cause)}; }

}  // namespace graftwork::commands
