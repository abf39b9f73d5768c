#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graftwork/surgery/cast.h"
#include "surgery/casting/constant_ranges.h"
#include "surgery/casting/typed_model.h"

namespace graftwork::casting {

/// The type that an input which has the old type must have afterwards.
enum class Want : uint8_t { Old, New, Either };

/// Which nodes go from one float type to another.
struct PrecisionPlan {
  DType from = DType::Undefined;
  DType to = DType::Undefined;

  /// What each node wants of its inputs; its outputs of the old type take the new one. A node that
  /// is not here stays as it is. The results of a graph count as a node.
  std::unordered_map<const Node*, std::vector<Want>> nodes;

  /// The nodes that compute in the old type and go on doing so, in order, and why.
  std::vector<std::pair<const Node*, std::string>> kept;

  /// The inputs and outputs that keep the old type, though the others of their graph do not.
  std::unordered_set<const Value*> fixed_ports;

  uint64_t converted_nodes = 0;
  std::vector<std::string> warnings;

  /// The first opset that defines the new type for the nodes that are kept for want of it; else 0.
  int64_t wanted_opset = 0;

  /// The first node that is kept only because Graftwork cannot convert it, and the way out.
  std::string obstacle;

  Want want_of(const Use& use) const;
};

/// The attributes with which an operator picks the type of its result.
inline constexpr std::array kTypeAttributes = {"to", "dtype", "output_dtype", "output_datatype"};

/// `asked` holds the nodes that the user wants kept.
PrecisionPlan plan_precision(const TypedModel& types, DType from, DType to,
                             const CastOptions& options,
                             const std::unordered_set<const Node*>& asked,
                             ConstantRanges& constants);

}  // namespace graftwork::casting
