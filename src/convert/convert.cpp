#include "graftwork/convert/convert.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "convert/exact_tails.h"
#include "convert/layout.h"
#include "convert/walk.h"
#include "graftwork/convert/keras.h"
#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/fold.h"
#include "internal/base/text.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/surgery/free_sizes.h"
#include "internal/target/kernels.h"

namespace graftwork {
namespace {

using namespace convert;

constexpr size_t kMostNamedNodes = 20;

void check_opset(int64_t opset) {
  if (opset < kFirstOpset || opset > kLastOpset) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the option `opset` takes {} to {}", kFirstOpset, kLastOpset));
  }
}

Value& require_input(const Model& model, const std::string& name) {
  Value& value = require_value(model, name);
  if (!value.is_input()) {
    throw Error(ErrorCode::InvalidInput, "is not an input; the option `inputs` makes it one", {},
                describe("tensor", name));
  }
  return value;
}

std::string port_name(const Model& model, const Value& value) {
  const std::string key = tf::signature_key_of(model, value);
  return key.empty() ? value.name() : key;
}

using NamedTypes = std::map<std::string, ValueType>;

void require_freed(Model& converted, const NamedTypes& old_types, const ConvertOptions& options) {
  std::vector<TypedValue> before;
  for (const auto& [name, type] : old_types) {
    before.push_back({find_value(converted, name), type});
  }
  require_free_sizes(converted, before, options.runtime);
}

NamedTypes input_types_of(const Model& model) {
  NamedTypes types;
  for (const Value* const input : model.graph->inputs()) {
    types.emplace(input->name(), input->type);
  }
  return types;
}

/// Returns the types that those inputs had, by their names in ONNX.
NamedTypes set_shapes(Model& model, const ConvertOptions& options) {
  NamedTypes before;
  for (const auto& [name, shape] : options.input_shapes) {
    Value& input = require_input(model, name);
    ValueType& type = input.type;
    before.emplace(port_name(model, input), type);
    if (type.shape && type.shape->size() != shape.size()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("is {}, of another rank than the option `input_shapes` gives",
                              format_type(type)),
                  {}, describe("input", name));
    }
    type.shape = shape;
  }
  return before;
}

Expr add_input(const Value& input, const std::string& name, TensorFlowBuilder& builder) {
  ValueType type = input.type;
  if (!type.shape || !type.other.empty()) {
    throw Error(ErrorCode::InvalidInput,
                type.other.empty()
                    ? "has no declared rank; give it one with the option `input_shapes`"
                    : fmt::format("is a {}, which ONNX has no input for", type.other),
                {}, describe("input", name));
  }
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    if (Dimension& dimension = type.shape->at(axis);
        !dimension.is_fixed() && dimension.symbol.empty()) {
      dimension = {.symbol = fmt::format("{}_dim{}", name.substr(0, name.find(':')), axis)};
    }
  }
  try {
    return builder.input(name, type);
  } catch (const Error& error) {
    throw error.located({}, describe("input", name));
  }
}

void require_no_failures(const Walk& walk) {
  std::vector<std::string> groups;
  size_t count = 0;
  for (const auto& [kind, nodes] : walk.failures()) {
    std::vector<std::string> names(nodes.begin(), nodes.end());
    names.resize(std::min(names.size(), kMostNamedNodes));
    const size_t more = nodes.size() - names.size();
    groups.push_back(fmt::format("{} {} ('{}'{})", kind.first, kind.second,
                                 fmt::join(names, "', '"),
                                 more == 0 ? "" : fmt::format(" and {} more", more)));
    count += nodes.size();
  }
  if (count != 0) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("{} cannot be converted: {}; the option `inputs` and the option "
                            "`outputs` can cut around them",
                            count_of(count, "node"), fmt::join(groups, "; ")));
  }
}

void add_outputs(const Graph& source, const Exprs& results, const std::vector<std::string>& names,
                 TensorFlowBuilder& builder) {
  for (size_t index = 0; index < results.size(); ++index) {
    const Expr& result = results[index];
    if (!result.is_given() || !notes_of(result).is_plain()) {
      throw Error(ErrorCode::Unsupported, "has no counterpart among ONNX's tensors", {},
                  describe("output", names[index]));
    }
    if (const tf::PartialShape stated = tf::to_partial_shape(source.output_type(index));
        stated && !result.has_rank()) {
      with_shape(result, Shape(stated->size(), -1));
    }
    if (!result.has_rank()) {
      builder.warn(
          fmt::format("the rank of output '{}' depends on the data; ONNX Runtime takes that, and "
                      "onnx's checker does not",
                      names[index]));
    }
    builder.output(result, names[index]);
  }
}

Conversion translate(const Model& frozen, const ConvertOptions& options) {
  const Graph& graph = *frozen.graph;
  Conversion conversion = {.model = empty_model("converted", options.opset)};
  TensorFlowBuilder builder(conversion.model, options.runtime);
  Scope scope;
  for (const Value* const input : graph.inputs()) {
    scope.bind(input, add_input(*input, builder.reserve(port_name(frozen, *input)), builder));
  }
  std::vector<std::string> names;
  for (const Value* const output : graph.outputs()) {
    names.push_back(
        builder.reserve(tf::output_key_of(frozen, names.size()).value_or(output->name())));
  }
  Walk walk(frozen, builder);
  const Exprs results = walk.convert({graph.outputs().begin(), graph.outputs().end()}, scope);
  require_no_failures(walk);
  add_outputs(graph, results, names, builder);
  conversion.warnings = builder.warnings();
  // To the ONNX model these are files of another kind, and no reason to have external data.
  Origin& origin = conversion.model.origin;
  origin = {.model_file = frozen.origin.model_file, .other_inputs = frozen.origin.data_files};
  if (origin.model_file) {
    origin.other_inputs.push_back(origin.model_file);
  }
  return conversion;
}

/// Folding first shows the layout pass the constants, and folding again fuses what it has joined.
void optimize_converted(Conversion& conversion, const ConvertOptions& options) {
  Model& model = conversion.model;
  FoldOptions folding = {.duplicates = false,
                         .affine = false,
                         .types = {.runtime = options.runtime},
                         .execution = options.execution};
  fold(model, folding);
  for (const std::string& name : conversion.inputs_as_nchw) {
    take_channels_first(model, require_input(model, name));
  }
  cancel_transposes(model);
  make_tails_exact(model);
  folding.affine = true;
  folding.duplicates = true;
  std::ranges::move(fold(model, folding).warnings, std::back_inserter(conversion.warnings));
  const bool has_tables = std::ranges::any_of(all_graphs(model), [](const Graph* graph) {
    return std::ranges::any_of(
        graph->nodes(), [](const Node& node) { return node.op.domain == kMachineLearningDomain; });
  });
  std::erase_if(model.opsets, [&](const Opset& opset) {
    return opset.domain == kMachineLearningDomain && !has_tables;
  });
}

Conversion in_a_fitting_opset(ConvertOptions options,
                              const std::function<Conversion(const ConvertOptions&)>& convert) {
  check_opset(options.opset);
  try {
    return convert(options);
  } catch (const Error& error) {
    if (!options.may_raise_opset || options.opset >= kLaterOpset ||
        error.cause().find(kNeedsLaterOpset) == std::string::npos) {
      throw;
    }
  }
  options.opset = kLaterOpset;
  return convert(options);
}

Conversion from_tensorflow(const Model& model, const ConvertOptions& options) {
  try {
    Model frozen = copy_model(model);
    const FreezeReport freezing = freeze(frozen, {.keeps_compiled_calls = false});
    const NamedTypes old_types = set_shapes(frozen, options);
    Conversion conversion = translate(frozen, options);
    require_freed(conversion.model, old_types, options);
    conversion.warnings.insert(conversion.warnings.begin(), freezing.warnings.begin(),
                               freezing.warnings.end());
    for (const std::string& name : options.inputs_as_nchw) {
      conversion.inputs_as_nchw.push_back(port_name(frozen, require_input(frozen, name)));
    }
    optimize_converted(conversion, options);
    return conversion;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

Conversion from_keras(const std::filesystem::path& path, const ConvertOptions& options) {
  try {
    Conversion conversion = {keras::lower(path, options.opset, options.input_shapes),
                             options.inputs_as_nchw};
    if (!options.input_shapes.empty()) {
      fold(conversion.model,
           {.input_shapes = options.input_shapes, .types = {.runtime = options.runtime}});
      require_freed(conversion.model, input_types_of(keras::lower(path, options.opset)), options);
    }
    optimize_converted(conversion, options);
    return conversion;
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace

Conversion convert_tensorflow(const Model& model, const ConvertOptions& options) {
  return in_a_fitting_opset(options, std::bind_front(from_tensorflow, std::cref(model)));
}

Conversion convert_keras(const std::filesystem::path& path, const ConvertOptions& options) {
  return in_a_fitting_opset(options, std::bind_front(from_keras, path));
}

std::vector<SupportedFamily> supported_operators() {
  std::vector<SupportedFamily> all = {{"Graphs and control flow", Walk::control_operators()}};
  for (const auto& [name, rules] : families()) {
    all.push_back({name});
    for (const auto& [type, rule] : rules) {
      all.back().members.emplace_back(type);
    }
  }
  return all;
}

std::vector<SupportedFamily> supported_layers() {
  std::vector<SupportedFamily> all;
  for (const auto& [name, layers] : keras::supported_layers()) {
    all.push_back({name, layers});
  }
  return all;
}

}  // namespace graftwork
