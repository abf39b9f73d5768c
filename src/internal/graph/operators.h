#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "graftwork/graph/node.h"

namespace graftwork {

/// Whether the node is of ONNX or ONNX Runtime, and has one of these types.
inline bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op.type) != types.end() &&
         (is_default_domain(node.op.domain) || node.op.domain == "com.microsoft");
}

}  // namespace graftwork
