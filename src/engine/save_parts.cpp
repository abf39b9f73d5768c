#include "engine/save_parts.h"

#include <algorithm>

#include "graftwork/formats/onnx/save.h"
#include "internal/analysis/shapes.h"
#include "internal/formats/numbered_folder.h"
#include "internal/surgery/part.h"
#include "internal/surgery/port_types.h"

namespace graftwork {
namespace {

std::vector<TypedValue> with_types(const std::vector<Value*>& values, const Inference& facts) {
  std::vector<TypedValue> typed;
  for (Value* const value : values) {
    const ValueType inferred = declarable(facts.fact(value).type);
    const bool is_declared =
        (value->is_input() || is_graph_output(*value)) && declared_type(*value).is_known();
    const ValueType& type = is_declared ? declared_type(*value) : inferred;
    if (type.dtype == DType::Undefined && type.other.empty()) {
      throw Error(ErrorCode::Unsupported,
                  "passes between two parts, and its type is not known; declare it", {},
                  describe("tensor", value->name()));
    }
    typed.push_back({value, type});
  }
  return typed;
}

/// ONNX wants a rank on each input and output. Where inference finds none, the model is run once.
std::map<std::string, ValueType> find_missing_ranks(const Model& model, const Partition& partition,
                                                    const Inference& facts) {
  std::vector<Value*> values;
  for (const Partition::Part& part : partition.parts) {
    std::ranges::copy_if(part.outputs, std::back_inserter(values), [&](const Value* value) {
      const ValueType& type = facts.fact(value).type;
      return !type.shape && type.other.empty() && !is_graph_output(*value);
    });
  }
  std::string failure;
  const std::vector<ValueType> types =
      values.empty() ? std::vector<ValueType>() : surgery::find_types(model, values, {}, failure);
  std::map<std::string, ValueType> found;
  for (size_t index = 0; index < values.size(); ++index) {
    if (!types[index].shape && types[index].other.empty()) {
      throw Error(ErrorCode::Unsupported,
                  "passes between two parts, and its rank is not known; declare it. " + failure, {},
                  describe("tensor", values[index]->name()));
    }
    found.emplace(values[index]->name(), types[index]);
  }
  return found;
}

}  // namespace

Model engine::model_of_part(const Model& model, const Partition::Part& part,
                            const Inference& facts) {
  return copy_part(model, part.nodes, with_types(part.inputs, facts),
                   with_types(part.outputs, facts));
}

void save_parts(const Model& model, const Partition& partition, const std::filesystem::path& folder,
                const Execution& execution) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  NumberedFolder output(folder, R"((segment|host)-\d+\.onnx(\.data)?)", model.origin);
  try {
    for (const auto& [name, type] : find_missing_ranks(model, partition, *facts)) {
      facts->assume(*model.graph->find_value(name), type);
    }
    for (const Partition::Part& part : partition.parts) {
      save_onnx(engine::model_of_part(model, part, *facts),
                output.staging() / (part.name + ".onnx"), {.execution = execution});
    }
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
  output.commit();
}

}  // namespace graftwork
