#pragma once

#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "commands/options/types.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork::commands {

using NamePair = std::pair<std::string, std::string>;

/// "a=b". Text is split once the model is known, as a name may hold '='.
struct NamePairs {
  std::vector<std::variant<NamePair, std::string>> entries;

  /// Splits each text at the last '=' that gives a pair which `is_known`, or else at the first.
  std::vector<NamePair> resolve(const std::function<bool(const NamePair&)>& is_known) const;
};

namespace option {

/// `form` is such as "OLD=NEW".
Option name_pairs(const char* names, std::string help, const char* form, NamePairs* target);

}  // namespace option

/// Adds new names by old ones under `key`, and a section with that title.
void report_new_names(const TextMap& names, const char* key, std::string_view title,
                      size_t row_limit, Report& report);

}  // namespace graftwork::commands
