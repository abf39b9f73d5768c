#include "graftwork/rewrite/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/graph/edit.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/onnx/schema.h"
#include "internal/rewrite/matching/search_plan.h"

namespace graftwork {
namespace {

// The search recurses once for each node.
constexpr size_t kMostNodes = 1000;

Error fault(const std::string& cause) { return {ErrorCode::InvalidInput, cause}; }

void check_node(const Node& node, const Function& function) {
  const auto node_fault = [&](const std::string& cause) {
    return fault(describe(node) + " " + cause);
  };
  if (!subgraphs_of(node).empty()) {
    throw node_fault("has a subgraph, which a pattern cannot have");
  }
  const std::optional<Schema> schema = Schema::find(node.op, function.opsets);
  if (!schema && is_default_domain(node.op.domain) && is_standard_operator(node.op)) {
    throw node_fault("is not in the opsets that the pattern imports");
  }
  for (const Attribute& attribute : node.attributes()) {
    if (schema && !names_a_plugin(node) && !schema->attribute_kind(attribute.name)) {
      throw node_fault(fmt::format("has no attribute '{}' in that opset", attribute.name));
    }
  }
  if (const std::string cause = schema && !names_a_plugin(node) ? schema->find_fault(node) : "";
      !cause.empty()) {
    throw node_fault("breaks its schema: " + cause +
                     " (a reference needs its type, as in `alpha: float = @alpha`)");
  }
  const bool has_value = constant_of(node) || (node.attributes().size() == 1 &&
                                               !node.attributes().front().reference.empty());
  if (node.is("Constant") &&
      (!has_value || node.output(0) == nullptr || is_graph_output(*node.output(0)))) {
    throw node_fault("must have one dense value, and must not be an output");
  }
}

void check_attributes(const Function& function) {
  std::set<std::string> captured;
  for (const Node& node : function.body->nodes()) {
    for (const Attribute& attribute : node.attributes()) {
      if (!attribute.reference.empty()) {
        captured.insert(attribute.reference);
      }
    }
  }
  for (const std::string& name : function.parameters) {
    if (captured.erase(name) == 0) {
      throw fault(
          fmt::format("nothing captures '{}'; refer to it as @{}, or give it a value", name, name));
    }
  }
  for (const Attribute& attribute : function.defaults) {
    captured.erase(attribute.name);
  }
  if (!captured.empty()) {
    throw fault(fmt::format("@{} is not among its attributes", *captured.begin()));
  }
}

void check_ports(const Graph& body) {
  if (body.outputs().empty()) {
    throw fault("has no output");
  }
  for (const Value* const input : body.inputs()) {
    if (input->uses().empty() || is_graph_output(*input)) {
      throw fault(fmt::format("its input '{}' must be read by a node, and not be an output",
                              input->name()));
    }
  }
  for (const Value* const output : body.outputs()) {
    if (std::ranges::count(body.outputs(), output) != 1) {
      throw fault(fmt::format("'{}' is an output twice", output->name()));
    }
  }
}

Function checked(Function function) {
  if (is_default_domain(function.id.domain)) {
    function.id.domain = kPluginDomain;
  }
  if (function.id.domain.starts_with("ai.onnx.") ||
      function.id.domain.starts_with("com.microsoft")) {
    throw fault(fmt::format("the domain '{}' belongs to ONNX or its runtime; use another",
                            function.id.domain));
  }
  Model holder;
  std::swap(holder.graph, function.body);
  sort_nodes(holder);
  std::swap(holder.graph, function.body);

  Graph& body = *function.body;
  check_ports(body);
  check_attributes(function);
  for (const Node& node : body.nodes()) {
    check_node(node, function);
    if (std::ranges::all_of(node.outputs(), [](const Value* each) {
          return each == nullptr || each->uses().empty();
        })) {
      throw fault(describe(node) + " leads to no output");
    }
  }
  if (body.node_count() > kMostNodes) {
    throw fault(fmt::format("has over {} nodes", kMostNodes));
  }
  if (matching::plan_search(*body.outputs().front()->producer()).size() !=
      matching::operators_of(body).size()) {
    throw fault("falls into parts that share no tensor");
  }
  return function;
}

}  // namespace

Pattern::Pattern(Function function) {
  const std::string subject = describe("pattern", function.id.type);
  try {
    function_ = std::make_shared<Function>(checked(std::move(function)));
  } catch (const Error& error) {
    throw Error(error.code(), error.what(), {}, subject);
  }
}

std::vector<Pattern> parse_patterns(const std::string& text) {
  std::vector<Pattern> patterns;
  for (Function& function : parse_onnx_functions(text)) {
    patterns.emplace_back(std::move(function));
  }
  if (patterns.empty()) {
    throw fault("holds no pattern");
  }
  return patterns;
}

std::vector<Pattern> load_patterns(const std::filesystem::path& path) {
  try {
    return parse_patterns(read_text_file(path));
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace graftwork
