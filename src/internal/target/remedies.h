#pragma once

#include <map>
#include <string>
#include <string_view>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/target/optimize.h"

namespace graftwork {

inline constexpr std::string_view kOptimizeMendsIt =
    "`graftwork optimize` rewrites it for this target";

/// The way out for a node that TensorRT refuses, and that `optimize` leaves.
std::string remedy_on_tensorrt(const Node& node, const Inference& facts,
                               const OperatorTable& table);

/// Tries `optimize` on a copy of a sorted model, to tell truly which nodes that mends.
class RemedyFinder {
 public:
  /// The facts and the table must outlive it.
  RemedyFinder(const Model& model, const Inference& facts, const OperatorTable& table,
               const RuntimeOptions& runtime);

  /// For a node of the main graph.
  std::string remedy_for(const Node& node) const;

 private:
  const Inference* facts_;
  const OperatorTable* table_;

  /// By the name of a result: the form of each node that `optimize` leaves; empty if it is refused.
  std::map<std::string, std::string> forms_;
};

}  // namespace graftwork
