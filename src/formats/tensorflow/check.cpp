#include "graftwork/formats/tensorflow/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "graftwork/graph/verify.h"
#include "internal/base/parallel.h"
#include "internal/base/text.h"
#include "internal/formats/tensorflow/functions.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace {

using namespace tf;

Error fault(const Node& node, const std::string& cause) {
  const std::string& function = node.graph().name;
  return {ErrorCode::InvalidInput,
          cause,
          {},
          describe(node) + (function.empty() ? "" : " of " + describe("function", function))};
}

bool fits(Type given, Type wanted) {
  return given == Type::Invalid || given == wanted || base_of(given) == wanted;
}

void check_inputs(const Node& node, const std::vector<Type>& wanted, size_t first_slot = 0) {
  if (node.inputs().size() != first_slot + wanted.size()) {
    throw fault(node,
                fmt::format("has {}, where it takes {}", count_of(node.inputs().size(), "input"),
                            first_slot + wanted.size()));
  }
  for (size_t index = 0; index < wanted.size(); ++index) {
    const Value& input = *node.input(first_slot + index);
    if (const Type given = type_of(input);
        wanted[index] != Type::Invalid && !fits(given, wanted[index])) {
      throw fault(node, fmt::format("its input '{}' is {}, where it takes {}", input.name(),
                                    name_of(given), name_of(wanted[index])));
    }
  }
}

void check_ports(const Node& node) {
  const std::optional<std::vector<Type>> inputs = input_types(node);
  const std::optional<std::vector<Type>> outputs = output_types(node);
  const auto is_generic = [](const Attribute& each) { return !each.reference.empty(); };
  if (std::ranges::any_of(node.attributes(), is_generic)) {
    return;
  }
  if (!inputs || !outputs || std::ranges::count(*inputs, Type::Invalid) != 0 ||
      std::ranges::count(*outputs, Type::Invalid) != 0) {
    throw fault(node, "lacks an attribute that gives the type or the number of its ports");
  }
  check_inputs(node, *inputs);
  if (node.op.type == "Const") {
    const std::optional<Tensor> tensor = constant_value(node.output(0));
    if (!tensor || tensor->dtype() != to_dtype(outputs->front())) {
      throw fault(node, "has no value, or one of another type");
    }
  }
}

void check_functions_of(const Node& node, const Library& library) {
  for (const std::string& name : functions_used_by(node, library)) {
    const auto function = library.find(name);
    if (function == library.end()) {
      if (is_known_operator(name)) {
        continue;
      }
      throw fault(node, fmt::format("uses the function '{}', which the graph lacks", name));
    }
    const bool is_branch = is_any_of(node, {"If", "StatelessIf", "Case", "StatelessCase"});
    const bool takes_its_inputs = is_branch || is_any_of(node, {"While", "StatelessWhile"}) ||
                                  callee_of(node, library) == function->second;
    if (takes_its_inputs) {
      std::vector<Type> wanted;
      for (const Value* const input : function->second->body->inputs()) {
        wanted.push_back(argument_type(input->type));
      }
      check_inputs(node, wanted, is_branch ? 1 : 0);
    }
  }
}

void check_results(const Function& function) {
  const Graph& body = *function.body;
  for (size_t index = 0; index < body.outputs().size(); ++index) {
    const Type wanted = argument_type(body.output_type(index));
    if (wanted != Type::Invalid && !fits(type_of(*body.outputs()[index]), wanted)) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format("its result '{}' is not {}", body.outputs()[index]->name(), name_of(wanted)),
          {}, describe("function", function.id.type));
    }
  }
  control_outputs(function);
}

}  // namespace

std::vector<std::string> check_tensorflow_graph(const Model& model) {
  static const RE2 valid_name(R"([A-Za-z0-9._][A-Za-z0-9_./>-]*)");
  verify(model);
  const Library library = library_of(model);
  std::set<std::string> unknown;
  try {
    for (const Graph* const graph : all_graphs(model)) {
      for (const Node* const node : execution_order(*graph)) {
        if (!RE2::FullMatch(node->name(), valid_name)) {
          throw fault(*node, "has a name that TensorFlow does not allow");
        }
        if (is_known_operator(node->op.type)) {
          check_ports(*node);
        } else if (!library.contains(node->op.type)) {
          unknown.insert(node->op.type);
        }
        check_functions_of(*node, library);
      }
    }
    std::ranges::for_each(model.functions, check_results);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
  if (unknown.empty()) {
    return {};
  }
  return {fmt::format("TensorFlow 2.19 has no operator {}, so the graph needs a library that does",
                      fmt::join(unknown, ", "))};
}

std::vector<std::string> check_tensorflow(const Model& model, const Execution& execution) {
  std::vector<std::string> warnings = check_tensorflow_graph(model);
  const std::vector<ConstantSite> constants = all_constants(model);
  parallel_for(constants.size(), execution, [&](uint64_t index) {
    const Tensor& tensor = constants[index].constant->tensor;
    tensor.source()->read_string(0, std::min<uint64_t>(tensor.byte_size(), 1));
  });
  return warnings;
}

}  // namespace graftwork
