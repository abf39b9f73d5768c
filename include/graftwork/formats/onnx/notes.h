#pragma once

#include <map>
#include <string>

#include "graftwork/graph/model.h"

// What the IR carries along for people and other tools, such as doc strings, in words.
namespace graftwork {

using Notes = std::map<std::string, std::string>;

Notes notes_of(const Model& model);
Notes notes_of(const Graph& graph);
Notes notes_of(const Node& node);

}  // namespace graftwork
