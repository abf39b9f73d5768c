#include "graftwork/runtime/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/tensor/measure.h"
#include "graftwork/tensor/random.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rope.h"
#include "internal/tensor/view.h"
#include "runtime/index_ranges.h"
#include "runtime/input_shapes.h"

namespace graftwork {
namespace {

Error bad_input(const std::string& name, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("input", name)};
}

/// A mask for a batch in which the last row, if there are several, is one shorter.
Tensor padding_mask(DType dtype, const Shape& shape) {
  Tensor ones = broadcast_tensor(Tensor::from_numbers(dtype, {}, std::vector{1.0}), shape);
  const size_t width = bits_of(dtype) / 8;
  if (shape.size() != 2 || shape[0] < 2 || shape[1] < 2 || width == 0) {
    return ones;
  }
  Rope bytes;
  bytes.append(slice_source(ones.source(), 0, ones.byte_size() - width));
  bytes.append(std::string(width, '\0'));
  return ones.with_source(std::move(bytes).finish());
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
    if (model.dialect != Dialect::Onnx) {
      return;
    }
    sort_nodes(model_);
    Inference types(model_);
    types.run();
    for (const Value* const input : model_.graph->inputs()) {
      if (is_integer(input->type.dtype)) {
        safe_ranges_[input] = safe_range(*input, types);
      }
    }
  }

  Sample make(uint64_t iteration) {
    const std::vector<Sample>& supplied = options_.supplied;
    std::map<const Value*, Tensor> tensors;
    ShapeChooser shapes(options_.free_sizes);
    for (const auto& [name, tensor] :
         supplied.empty() ? Sample() : supplied[iteration % supplied.size()]) {
      const Value& input = require_input(name);
      shapes.fix(input, tensor.shape());
      tensors[&input] = in_own_type(input, tensor);
      if (const auto asked = options_.shapes.find(input.name());
          asked != options_.shapes.end() && asked->second != tensor.shape()) {
        throw bad_input(name, "is supplied with another shape than --input-shapes gives it");
      }
    }
    for (const auto& [name, shape] : options_.shapes) {
      shapes.fix(require_input(name), shape);
    }
    for (const bool derived : {false, true}) {
      for (const Value* const input : model_.graph->inputs()) {
        if (!tensors.contains(input) && is_needed(*input) &&
            ShapeChooser::has_derived_size(*input) == derived) {
          tensors[input] = generate(*input, shapes, iteration);
        }
      }
    }
    Sample sample;
    for (const Value* const input : model_.graph->inputs()) {
      if (tensors.contains(input)) {
        sample.push_back({input->name(), tensors.at(input)});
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

  ValueRange range_for(const Value& input) const {
    const std::map<std::string, ValueRange>& ranges = options_.ranges;
    if (ranges.contains(input.name())) {
      return ranges.at(input.name());
    }
    const auto safe = safe_ranges_.find(&input);
    const std::optional<ValueRange> bound =
        safe != safe_ranges_.end() ? safe->second : std::nullopt;
    if (!ranges.contains("")) {
      return bound.value_or(ValueRange());
    }
    const ValueRange usual = ranges.at("");
    return !bound ? usual
                  : ValueRange{std::clamp(usual.low, bound->low, bound->high),
                               std::clamp(usual.high, bound->low, bound->high)};
  }

  Tensor generate(const Value& input, ShapeChooser& shapes, uint64_t iteration) {
    const std::string& name = input.name();
    const DType dtype = input.type.dtype;
    if (dtype == DType::Undefined) {
      throw bad_input(name, "is not a tensor of a known type, but " + format_type(input.type));
    }
    generated_.insert(name);
    const Shape shape =
        options_.shapes.contains(name) ? options_.shapes.at(name) : shapes.choose(input);
    const bool is_whole = is_integer(dtype) || dtype == DType::Bool;
    const bool is_mask = lower_case(name).find("mask") != std::string::npos &&
                         (is_whole || (kind_of(dtype) == DTypeKind::Float && shape.size() == 2));
    if (is_mask && !options_.ranges.contains(name)) {
      return padding_mask(dtype, shape);
    }
    const auto [low, high] = range_for(input);
    const std::string stream = fmt::format("{}/{}", iteration, name);
    if (!is_whole) {
      const Uniform spread = {.center = low / 2 + high / 2, .radius = high / 2 - low / 2};
      return dtype == DType::Float64
                 ? cast_tensor(random_tensor(DType::Float32, shape, spread, options_.seed, stream),
                               dtype)
                 : random_tensor(dtype, shape, spread, options_.seed, stream);
    }
    const double smallest = kind_of(dtype) == DTypeKind::Signed ? -largest_value(dtype) - 1 : 0;
    const double first = std::max(std::ceil(low), smallest);
    const double last = std::min({std::floor(high), largest_value(dtype), 0x1p62});
    if (first > last) {
      throw bad_input(name,
                      fmt::format("has no {} value from {} to {}", name_of(dtype), low, high));
    }
    return cast_tensor(random_integers(shape, static_cast<int64_t>(first),
                                       static_cast<int64_t>(last), options_.seed, stream),
                       dtype);
  }

  Model model_;
  InputOptions options_;
  std::map<const Value*, std::optional<ValueRange>> safe_ranges_;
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
