#include "graftwork/runtime/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/tensor/measure.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/tensor/cast.h"
#include "runtime/input_shapes.h"
#include "runtime/input_values.h"

namespace graftwork {
namespace {

Error bad_input(const std::string& name, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("input", name)};
}

class InputMaker {
 public:
  InputMaker(const Model& model, const InputOptions& options)
      : model_(copy_model(model)), options_(options) {
    if (model.dialect == Dialect::TensorFlow) {
      tf::choose_outputs(model, {});  // Without outputs there are no inputs, and this says why.
    }
    options_.shapes = by_own_names(options.shapes);
    options_.ranges = by_own_names(options.ranges);
    if (model.dialect == Dialect::Onnx) {
      sort_nodes(model_);
    }
  }

  Sample make(uint64_t iteration) {
    const std::map<const Value*, Tensor> supplied = supplied_tensors(iteration);
    const InputShapes shapes = choose_shapes(supplied);
    Sample sample;
    for (const Value* const input : model_.graph->inputs()) {
      if (supplied.contains(input)) {
        sample.push_back({input->name(), supplied.at(input)});
      } else if (shapes.contains(input)) {
        if (!values_ || values_->shapes() != shapes) {
          values_.emplace(model_, shapes, options_);
        }
        generated_.insert(input->name());
        sample.push_back({input->name(), values_->choose(*input, iteration)});
      }
    }
    return sample;
  }

  const std::set<std::string>& generated() const { return generated_; }

 private:
  template <typename Setting>
  std::map<std::string, Setting> by_own_names(const std::map<std::string, Setting>& given) const {
    std::map<std::string, Setting> settings;
    for (const auto& [name, setting] : given) {
      settings.emplace(name.empty() ? name : require_input(name).name(), setting);
    }
    return settings;
  }

  const Value& require_input(const std::string& name) const {
    const Value* const value = find_value(model_, name);
    if (value != nullptr && value->is_input() && !fixed_tensor(*value, model_)) {
      return *value;
    }
    std::vector<std::string> names;
    for (const Value* const input : model_.graph->inputs()) {
      if (input->initializer() == nullptr) {
        names.push_back(input->name());
      }
    }
    throw Error(ErrorCode::NotFound,
                fmt::format("has no input '{}'; it has '{}'", name, fmt::join(names, "', '")));
  }

  bool is_needed(const Value& input) const {
    const bool has_default =
        input.initializer() != nullptr || input.type.other.starts_with("optional");
    return !has_default || options_.shapes.contains(input.name()) ||
           options_.ranges.contains(input.name());
  }

  /// Floats may be rounded, as NumPy makes float64 unasked. Integers must stay what they are.
  static Tensor in_own_type(const Value& input, const Tensor& tensor) {
    const DType dtype = input.type.dtype;
    if (dtype == tensor.dtype()) {
      return tensor;
    }
    if (can_cast(tensor.dtype(), dtype)) {
      Tensor cast = cast_tensor(tensor, dtype);
      if (kind_of(dtype) == DTypeKind::Float || compare_tensors(tensor, cast).differing == 0) {
        return cast;
      }
    }
    throw bad_input(input.name(), fmt::format("is {}, which cannot hold the {} values supplied",
                                              format_type(input.type), name_of(tensor.dtype())));
  }

  std::map<const Value*, Tensor> supplied_tensors(uint64_t iteration) const {
    const std::vector<Sample>& supplied = options_.supplied;
    std::map<const Value*, Tensor> tensors;
    for (const auto& [name, tensor] :
         supplied.empty() ? Sample() : supplied[iteration % supplied.size()]) {
      const Value& input = require_input(name);
      if (const auto asked = options_.shapes.find(input.name());
          asked != options_.shapes.end() && asked->second != tensor.shape()) {
        throw bad_input(name,
                        "is supplied with another shape than the option `input_shapes` gives it");
      }
      tensors[&input] = in_own_type(input, tensor);
    }
    return tensors;
  }

  InputShapes choose_shapes(const std::map<const Value*, Tensor>& supplied) const {
    ShapeChooser chooser(options_.free_sizes);
    InputShapes shapes;
    for (const Value* const input : model_.graph->inputs()) {
      if (supplied.contains(input)) {
        chooser.fix(*input, shapes[input] = supplied.at(input).shape());
      }
    }
    for (const auto& [name, shape] : options_.shapes) {
      const Value& input = require_input(name);
      chooser.fix(input, shapes[&input] = shape);
    }
    for (const bool derived : {false, true}) {
      for (const Value* const input : model_.graph->inputs()) {
        if (supplied.contains(input) || !is_needed(*input)) {
          continue;
        }
        if (input->type.dtype == DType::Undefined) {
          throw bad_input(input->name(),
                          "is not a tensor of a known type, but " + format_type(input->type));
        }
        if (!shapes.contains(input) && ShapeChooser::has_derived_size(*input) == derived) {
          shapes[input] = chooser.choose(*input);
        }
      }
    }
    return shapes;
  }

  Model model_;
  InputOptions options_;
  std::optional<ValueChooser> values_;
  std::set<std::string> generated_;
};

}  // namespace

Inputs make_inputs(const Model& model, const InputOptions& options) {
  try {
    InputMaker maker(model, options);
    Inputs inputs;
    const uint64_t count =
        options.iterations != 0 ? options.iterations : std::max<size_t>(options.supplied.size(), 1);
    for (uint64_t iteration = 0; iteration < count; ++iteration) {
      inputs.samples.push_back(maker.make(iteration));
    }
    if (!options.supplied.empty() && !maker.generated().empty()) {
      inputs.warnings.push_back(fmt::format("no values were supplied for '{}', so they are made up",
                                            fmt::join(maker.generated(), "', '")));
    }
    return inputs;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
