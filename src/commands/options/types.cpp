#include "commands/options/types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "commands/options/notation.h"
#include "internal/base/name_filter.h"
#include "internal/base/text.h"
#include "internal/commands/flags.h"

namespace graftwork::commands {
namespace {

template <typename T>
T expect(std::optional<T> value, std::string_view form, const Setting& given,
         const std::string& name = {}) {
  if (!value) {
    throw misuse(fmt::format("takes {}, not '{}'{}", form, describe_setting(given),
                             name.empty() ? "" : fmt::format(" for '{}'", name)));
  }
  return std::move(*value);
}

std::string expect_text(const Setting& setting) {
  std::string text = expect(as_text(setting), "a text", setting);
  if (text.find('\0') != std::string::npos) {
    throw misuse("takes no null character");
  }
  return text;
}

uint64_t expect_count(const Setting& setting) {
  return expect(as_count(setting), "a whole number from 0 up", setting);
}

std::optional<double> as_bound(const Setting& setting) {
  const std::optional<double> bound = as_real(setting);
  return bound >= 0 ? bound : std::nullopt;
}

enum class Unnamed : uint8_t { Refused, Allowed };

/// `read` gives nothing for a value that does not have the `form`.
template <typename Read>
auto read_map(const Setting::Map& entries, std::string_view form, Unnamed unnamed, Read read) {
  std::map<std::string, typename std::invoke_result_t<Read, Setting>::value_type> values;
  for (const auto& [name, setting] : entries) {
    const bool lacks_name = name.empty() && unnamed == Unnamed::Refused;
    auto value = expect(lacks_name ? std::nullopt : read(setting), form, setting, name);
    if (!values.emplace(name, std::move(value)).second) {
      throw misuse(name.empty() ? "takes only one value without a name"
                                : fmt::format("is given '{}' twice", name));
    }
  }
  return values;
}

Sample read_sample(const Setting::Map& arrays) {
  Sample sample;
  for (const auto& [name, array] : arrays) {
    const auto* const tensor = array.get<Tensor>();
    sample.push_back(
        {name, expect(tensor != nullptr ? std::optional(*tensor) : std::nullopt, "arrays", array)});
  }
  return sample;
}

struct Type {
  Arity arity;
  const char* value_name;
  const char* python_type;
};

Option make_option(const char* names, std::string help, const Type& type,
                   std::function<void(const Setting&)> assign) {
  Option option = {{names, std::move(help), type.arity, type.value_name, type.python_type},
                   std::move(assign)};
  option.allows_empty = type.arity == Arity::Many;
  return option;
}

Option with_role(Option option, PathRole role, const char* python_type) {
  option.role = role;
  option.python_type = python_type;
  return std::move(option).shown_as("FILE");
}

}  // namespace

std::map<std::string, Shape> fixed_shapes(const Shapes& shapes) {
  std::map<std::string, Shape> fixed;
  for (const auto& [name, dimensions] : shapes) {
    const std::optional<Shape> shape = ValueType{.shape = dimensions}.fixed_shape();
    if (!shape) {
      throw Error(ErrorCode::InvalidArgument, "needs a size for each dimension", {},
                  describe("input", name));
    }
    fixed.emplace(name, *shape);
  }
  return fixed;
}

std::vector<Sample> Samples::load(std::vector<Sample> (*read)(const std::filesystem::path&)) const {
  std::vector<Sample> samples;
  for (const auto& entry : entries) {
    const auto* const path = std::get_if<std::string>(&entry);
    samples =
        concatenated(std::move(samples),
                     path != nullptr ? read(*path) : std::vector<Sample>{std::get<Sample>(entry)});
  }
  return samples;
}

namespace option {

Option flag(const char* names, std::string help, bool* target) {
  return make_option(names, std::move(help), {Arity::None, "", "bool"}, [=](const Setting& given) {
    *target = expect(as_flag(given), "True or False", given);
  });
}

Option number(const char* names, std::string help, uint64_t* target) {
  return make_option(names, std::move(help), {Arity::One, "N", "int"},
                     [=](const Setting& given) { *target = expect_count(given); });
}

Option number(const char* names, std::string help, std::optional<uint64_t>* target) {
  return make_option(names, std::move(help), {Arity::One, "N", "int"},
                     [=](const Setting& given) { *target = expect_count(given); });
}

Option limit(const char* names, std::string help, uint64_t* target) {
  return make_option(names, std::move(help), {Arity::One, "N", "int"}, [=](const Setting& given) {
    *target = as_real(given) == -1 ? UINT64_MAX : expect_count(given);
  });
}

Option size(const char* names, std::string help, std::optional<uint64_t>* target) {
  return make_option(names, std::move(help), {Arity::One, "SIZE", "Size"},
                     [=](const Setting& given) {
                       try {
                         *target = parse_bytes(describe_setting(given));
                       } catch (const Error& error) {
                         throw misuse("takes bytes, and " + error.cause());
                       }
                     });
}

Option real(const char* names, std::string help, std::optional<double>* target) {
  return make_option(names, std::move(help), {Arity::One, "SHARE", "float"},
                     [=](const Setting& given) {
                       *target = expect(as_bound(given), "a number from 0 up, such as 1e-3", given);
                     });
}

Option text(const char* names, std::string help, std::string* target) {
  return make_option(names, std::move(help), {Arity::One, "NAME", "str"},
                     [=](const Setting& given) {
                       const Setting::List items = one_or_many(given);
                       *target = expect_text(items.size() == 1 ? items.front() : given);
                     });
}

Option choice(const char* names, std::string help, std::string* target, Names choices) {
  return text(names, std::move(help), target).one_of(std::move(choices));
}

Option names(const char* names, std::string help, Names* target) {
  return make_option(
      names, std::move(help), {Arity::Many, "NAME", "Names"}, [=](const Setting& given) {
        std::ranges::transform(one_or_many(given), std::back_inserter(*target), expect_text);
      });
}

Option command(const char* names, std::string help, Names* target) {
  const auto assign = [=](const Setting& given) {
    std::ranges::transform(one_or_many(given), std::back_inserter(*target), expect_text);
    if (std::error_code ignored;
        target->size() == 1 && !std::filesystem::exists(target->front(), ignored)) {
      *target = split_words(target->front());
    }
    if (target->empty()) {
      throw misuse("is empty");
    }
  };
  return make_option(names, std::move(help),
                     {Arity::Rest, "COMMAND", "StrPath | Sequence[StrPath]"}, assign);
}

Option patterns(const char* names, std::string help, Names* target) {
  return make_option(names, std::move(help), {Arity::Many, "PATTERN", "Names"},
                     [=](const Setting& given) {
                       for (const Setting& item : one_or_many(given)) {
                         try {
                           const NamePattern checked(target->emplace_back(expect_text(item)));
                         } catch (const Error& error) {
                           throw misuse(fmt::format("cannot take {}", error.what()));
                         }
                       }
                     });
}

Option shapes(const char* names, std::string help, Shapes* target) {
  static constexpr const char* kForm = "NAME:[SIZE,...]";
  return make_option(
      names, std::move(help), {Arity::Many, kForm, "Shapes"}, [=](const Setting& given) {
        *target = read_map(named_values(given, ':'), kForm, Unnamed::Refused, as_shape);
      });
}

Option shape_sets(const char* names, std::string help, std::vector<Shapes>* target) {
  static constexpr const char* kForm = "NAME:[SIZE,...]";
  const auto assign = [=](const Setting& given) {
    for (const Setting::Member& entry : named_values(given, ':')) {
      if (target->empty() || target->back().contains(entry.key)) {
        target->emplace_back();
      }
      target->back().merge(read_map({entry}, kForm, Unnamed::Refused, as_shape));
    }
  };
  return make_option(names, std::move(help), {Arity::Many, kForm, "Shapes"}, assign);
}

Option ranges(const char* names, std::string help, std::map<std::string, ValueRange>* target) {
  return make_option(names, std::move(help), {Arity::Many, "[NAME:][LOW,HIGH]", "Ranges"},
                     [=](const Setting& given) {
                       const Setting::List items = one_or_many(given);
                       const bool is_one_pair = !items.empty() && as_real(items.front());
                       *target = read_map(
                           is_one_pair ? Setting::Map{{"", given}} : named_values(given, ':'),
                           "[LOW,HIGH] or NAME:[LOW,HIGH]", Unnamed::Allowed, as_range);
                     });
}

Option tolerances(const char* names, std::string help, std::map<std::string, double>* target) {
  return make_option(names, std::move(help), {Arity::Many, "[NAME:]BOUND", "Bounds"},
                     [=](const Setting& given) {
                       *target = read_map(named_values(given, ':'), "a tolerance such as 1e-3",
                                          Unnamed::Allowed, as_bound);
                     });
}

Option statistics(const char* names, std::string help,
                  std::map<std::string, ErrorStatistic>* target) {
  const auto read = [](const Setting& value) -> std::optional<ErrorStatistic> {
    const auto* const found = std::ranges::find(kErrorStatisticNames, describe_setting(value));
    if (found == kErrorStatisticNames.end()) {
      return std::nullopt;
    }
    return static_cast<ErrorStatistic>(found - kErrorStatisticNames.begin());
  };
  const std::string form = fmt::format("one of {}", fmt::join(kErrorStatisticNames, ", "));
  return make_option(names, std::move(help),
                     {Arity::Many, "[NAME:]STATISTIC", "str | Mapping[str, str]"},
                     [=](const Setting& given) {
                       *target = read_map(named_values(given, ':'), form, Unnamed::Allowed, read);
                     });
}

Option attributes(const char* names, std::string help, std::vector<Attribute>* target) {
  static constexpr const char* kForm = "NAME=VALUE";
  return make_option(
      names, std::move(help), {Arity::Many, kForm, "Mapping[str, Any]"}, [=](const Setting& given) {
        for (const auto& [name, value] : named_values(given, '=')) {
          target->push_back({name, expect(name.empty() ? std::nullopt : as_attribute(value), kForm,
                                          value, name)});
        }
      });
}

Option properties(const char* names, std::string help, std::map<std::string, std::string>* target) {
  static constexpr const char* kForm = "KEY=VALUE";
  const auto read = [](const Setting& value) {
    const bool* const is_on = value.get<bool>();
    return as_text(is_on != nullptr ? Setting{int64_t{*is_on}} : value);
  };
  return make_option(names, std::move(help), {Arity::Many, kForm, "Mapping[str, Any]"},
                     [=](const Setting& given) {
                       *target = read_map(named_values(given, '='), kForm, Unnamed::Refused, read);
                     });
}

Option ports(const char* names, std::string help, Ports* target) {
  static constexpr const char* kForm = "NAME[:SHAPE:DTYPE]";
  const auto add = [=](const std::string& name, const Setting& type) {
    if (const auto* const text = type.get<std::string>()) {
      target->entries.emplace_back(name + ":" + *text);
    } else {
      target->entries.emplace_back(
          Port{name, {.shape = expect(as_shape(type), kForm, type, name)}});
    }
  };
  return make_option(names, std::move(help), {Arity::Many, kForm, "Ports"},
                     [=](const Setting& given) {
                       for (const Setting& item : one_or_many(given)) {
                         if (const auto* const map = item.get<Setting::Map>()) {
                           for (const auto& [name, type] : *map) {
                             add(name, type);
                           }
                         } else {
                           target->entries.emplace_back(expect_text(item));
                         }
                       }
                     });
}

Option samples(const char* names, std::string help, Samples* target) {
  const auto assign = [=](const Setting& given) {
    for (const Setting& item : one_or_many(given)) {
      if (const auto* const arrays = item.get<Setting::Map>()) {
        target->entries.emplace_back(read_sample(*arrays));
      } else {
        target->entries.emplace_back(expect_text(item));
      }
    }
  };
  return with_role(make_option(names, std::move(help), {Arity::Many, "", ""}, assign),
                   PathRole::ReadWhole, "Samples")
      .not_empty();
}

Option model(const char* names, std::string help, ModelSource* target) {
  const auto assign = [=](const Setting& given) {
    const auto* const held = given.get<std::shared_ptr<const Model>>();
    *target = held != nullptr ? ModelSource{.model = *held} : ModelSource{expect_text(given)};
  };
  return make_option(names, std::move(help), {Arity::One, "", "Source"}, assign).required();
}

Option checkpoint(const char* names, std::string help, ModelSource* target) {
  const auto assign = [=](const Setting& given) {
    if (given.get<std::shared_ptr<const Model>>() != nullptr) {
      throw misuse("takes the path of a checkpoint, and not a graph");
    }
    target->path = expect_text(given);
  };
  return make_option(names, std::move(help), {Arity::One, "", "StrPath"}, assign).required();
}

Option path(const char* names, std::string help, std::string* target, PathRole role) {
  return with_role(text(names, std::move(help), target), role, "StrPath");
}

Option paths(const char* names, std::string help, Names* target, PathRole role) {
  return with_role(option::names(names, std::move(help), target), role,
                   "StrPath | Sequence[StrPath]");
}

Option flag_or_path(const char* names, std::string help, std::optional<std::string>* target) {
  const auto assign = [=](const Setting& given) {
    if (const std::optional<bool> is_on = as_flag(given)) {
      *target = *is_on ? std::optional<std::string>("") : std::nullopt;
    } else {
      *target = expect_text(given);
    }
  };
  return make_option(names, std::move(help), {Arity::AtMostOne, "[PATH]", "bool | StrPath"}, assign)
      .may_be_empty();
}

Option steps(const char* names, std::string help, Setting::List* target) {
  return make_option(names, std::move(help), {Arity::OneEachTime, "'COMMAND FLAGS'", "Steps"},
                     [=](const Setting& given) { *target = one_or_many(given); });
}

}  // namespace option
}  // namespace graftwork::commands
