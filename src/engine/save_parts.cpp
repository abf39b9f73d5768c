#include "engine/save_parts.h"

#include "engine/numbered_folder.h"
#include "graftwork/formats/onnx/save.h"
#include "internal/analysis/shapes.h"
#include "internal/surgery/part.h"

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

}  // namespace

Model engine::model_of_part(const Model& model, const Partition::Part& part,
                            const Inference& facts) {
  return copy_part(model, part.nodes, with_types(part.inputs, facts),
                   with_types(part.outputs, facts));
}

void save_parts(const Model& model, const Partition& partition, const std::filesystem::path& folder,
                const Execution& execution) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  engine::NumberedFolder output(folder, R"((segment|host)-\d+\.onnx(\.data)?)", model.origin);
  try {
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
