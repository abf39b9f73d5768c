#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "graftwork/base/error.h"

namespace graftwork {

/// An error whose subject is the line.
Error fault_at(const YAML::Mark& mark, const std::string& cause);

/// Throws `YAML::Exception` or `Error` on text that is not YAML.
std::vector<YAML::Node> load_yaml_documents(const std::string& text);

}  // namespace graftwork
