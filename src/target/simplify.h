#pragma once

#include <set>

#include "target/rule_runner.h"

namespace graftwork::target {

/// Cleans up and fuses a folded model and its functions, in the forms that the target takes.
/// Returns the later opsets whose operators would fuse more.
std::set<int64_t> simplify(Model& model, RuleRunner& runner);

std::vector<std::string> names_of_simplifications();

}  // namespace graftwork::target
