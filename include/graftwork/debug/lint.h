#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

struct LintOptions {
  RuntimeOptions runtime;
  InputOptions inputs;  ///< Only the first sample is used.
};

struct LintEntry {
  enum class Source : uint8_t { Loader, Checker, Graph, Runtime };

  bool is_error = false;
  Source source = Source::Loader;
  std::string message;
  std::string node;  ///< Empty if it is about the whole model.
  std::string op;
};

struct LintReport {
  std::vector<LintEntry> entries;

  /// Nodes of the main graph. One that follows a failing node cannot be run, and is in neither
  /// list. One without a name is called as in Polygraphy: "polygraphy_unnamed_node_7".
  std::vector<std::string> passing;
  std::vector<std::string> failing;
};

/// Finds every node that ONNX Runtime cannot load or run, what libonnx's checker has against the
/// model, nodes with one name, and the nodes and inputs that no output needs.
LintReport lint(const Model& model, const LintOptions& options = {});

}  // namespace graftwork
