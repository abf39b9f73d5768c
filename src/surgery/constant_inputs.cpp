#include "graftwork/surgery/constant_inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/literals.h"
#include "surgery/interface.h"

namespace graftwork {
namespace {

void replace_with_initializer(const std::string& name, const Tensor& tensor, Graph& graph,
                              NameSupply& names) {
  Value& old = *graph.find_value(name);
  graph.rename(old, names.fresh(name));
  old.replace_uses_with(graph.add_initializer(name, {.tensor = tensor}));
  graph.erase(old);
}

}  // namespace

TensorMap make_inputs_constant(Model& model, const TensorMap& values) {
  TensorMap constants;
  if (values.empty()) {
    return constants;
  }
  try {
    surgery::prepare_for_surgery(model);
    for (const auto& [name, literal] : values) {
      constants.emplace(name,
                        literal_for_input(literal, surgery::require_model_input(model, name)));
    }
    separate_initializers_from_inputs(model);
    TypeGuard guard(model);
    NameSupply names(model);
    for (const auto& [name, tensor] : constants) {
      replace_with_initializer(name, tensor, *model.graph, names);
    }
    guard.check();
    return constants;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

std::vector<std::string> warn_of_unused_inputs(const Model& model) {
  std::vector<std::string> warnings;
  for (const Value* const input : model.graph->inputs()) {
    if (is_unused(input) && input->initializer() == nullptr) {
      warnings.push_back(fmt::format(
          "nothing reads {}, but it is still an input; name it in the option `constant_inputs` too",
          describe("tensor", input->name())));
    }
  }
  return warnings;
}

VerifyReport verify_constant_inputs(const Model& original, const Model& changed,
                                    const TensorMap& constants, VerifyOptions options) {
  if (constants.empty()) {
    return verify_results(original, changed, options);
  }
  // Before IR version 4, an input that has an initializer cannot be fed.
  Model fed = copy_model(original);
  if (fed.dialect == Dialect::Onnx) {
    fed.format_version = std::max<int64_t>(fed.format_version, 4);
  }
  std::vector<Sample>& samples = options.inputs.supplied;
  const bool supplies_others = !samples.empty();
  samples.resize(std::max<size_t>(samples.size(), 1));
  for (const auto& [name, tensor] : constants) {
    if (ValueType& type = require_value(fed, name).type; !type.admits(tensor.shape())) {
      type.shape = ValueType::tensor(tensor.dtype(), tensor.shape()).shape;
      forget_inner_shapes(*fed.graph);
    }
    for (Sample& sample : samples) {
      std::erase_if(sample, [&key = name](const NamedTensor& each) { return each.name == key; });
      sample.push_back({name, tensor});
    }
  }
  VerifyReport report = verify_results(fed, changed, options);
  std::erase_if(report.warnings, [&](const std::string& warning) {
    return !supplies_others && warning.starts_with("no values were supplied");
  });
  return report;
}

}  // namespace graftwork
