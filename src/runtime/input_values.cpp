#include "runtime/input_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "graftwork/graph/copy.h"
#include "graftwork/tensor/random.h"
#include "internal/base/text.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rope.h"
#include "internal/tensor/view.h"
#include "runtime/input_shapes.h"

namespace graftwork {
namespace {

constexpr uint64_t kMostValuesInASetting = 4;

/// How much of a padded sequence counts.
int64_t unpadded(int64_t size) { return size - (size + 2) / 4; }

/// The end of a batch's last row replaced by `value`. A wide trial pads more, and every row: that
/// also exercises a model in which a mask's ones are the padding.
Tensor padded(const Tensor& rows, double value, bool is_wide) {
  const Shape& shape = rows.shape();
  const size_t width = bits_of(rows.dtype()) / 8;
  if (shape.size() != 2 || shape[0] < (is_wide ? 1 : 2) || shape[1] < 2 || width == 0) {
    return rows;
  }
  const int64_t kept = is_wide ? unpadded(shape[1]) : shape[1] - 1;
  const Tensor padding = broadcast_tensor(
      Tensor::from_numbers(rows.dtype(), {}, std::vector{value}), {shape[1] - kept});
  const uint64_t row_bytes = width * shape[1];
  const uint64_t first = is_wide ? 0 : rows.byte_size() - row_bytes;
  Rope bytes;
  bytes.append(slice_source(rows.source(), 0, first));
  for (uint64_t start = first; start < rows.byte_size(); start += row_bytes) {
    bytes.append(slice_source(rows.source(), start, width * kept));
    bytes.append(padding.source());
  }
  return rows.with_source(std::move(bytes).finish());
}

Tensor random_in_range(const Value& input, const Shape& shape, ValueRange range, uint64_t seed,
                       const std::string& stream) {
  const auto [low, high] = range;
  const DType dtype = input.type.dtype;
  if (!is_integer(dtype) && dtype != DType::Bool) {
    const Uniform spread = {.center = low / 2 + high / 2, .radius = high / 2 - low / 2};
    return dtype == DType::Float64
               ? cast_tensor(random_tensor(DType::Float32, shape, spread, seed, stream), dtype)
               : random_tensor(dtype, shape, spread, seed, stream);
  }
  const double smallest = kind_of(dtype) == DTypeKind::Signed ? -largest_value(dtype) - 1 : 0;
  const double first = std::max(std::ceil(low), smallest);
  const double last = std::min({std::floor(high), largest_value(dtype), 0x1p62});
  if (first > last) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("has no {} value from {} to {}", name_of(dtype), low, high), {},
                describe("input", input.name()));
  }
  return cast_tensor(
      random_integers(shape, static_cast<int64_t>(first), static_cast<int64_t>(last), seed, stream),
      dtype);
}

}  // namespace

ValueChooser::ValueChooser(const Model& model, InputShapes shapes, const InputOptions& options)
    : model_(&model), shapes_(std::move(shapes)), options_(&options) {
  const auto has_integers = [](const auto& entry) { return is_integer(entry.first->type.dtype); };
  if (model.dialect != Dialect::Onnx || std::ranges::none_of(shapes_, has_integers)) {
    return;
  }
  const Model sized = copy_model(model);
  for (const auto& [input, shape] : shapes_) {
    sized.graph->find_value(input->name())->type.shape = ValueType::tensor({}, shape).shape;
  }
  Inference types(sized);
  types.run();
  for (const auto& [input, shape] : shapes_) {
    if (is_integer(input->type.dtype)) {
      uses_[input] = find_integer_uses(*sized.graph->find_value(input->name()), types);
    }
  }
}

IntegerUses ValueChooser::uses_of(const Value& input) const {
  return uses_.contains(&input) ? uses_.at(&input) : IntegerUses();
}

bool ValueChooser::is_length(const Value& input) const {
  const Shape& shape = shapes_.at(&input);
  const IntegerUses uses = uses_of(input);
  const bool is_a_column = shape.size() <= 1 || (shape.size() == 2 && shape[1] == 1);
  const bool is_named_so = mentions(input.name(), "length") || mentions(input.name(), "_len") ||
                           mentions(input.name(), "lens");
  return is_integer(input.type.dtype) && is_a_column && !uses.last_index &&
         (uses.is_length || is_named_so);
}

/// A few numbers beside the data, such as a speed or a temperature. Near zero they mute the model.
bool ValueChooser::is_setting(const Value& input) const {
  const auto is_few = [](const Value* each) {
    const std::optional<Shape> shape = each->type.fixed_shape();
    return shape && shape->size() <= 1 && count_elements(*shape) <= kMostValuesInASetting;
  };
  return is_few(&input) && !std::ranges::all_of(shapes_, is_few, &InputShapes::value_type::first);
}

/// The size of the axis, among the other inputs', that a length most likely measures.
int64_t ValueChooser::sequence_size(const Value& length) const {
  const auto& own = length.type.shape;
  const std::string batch = own && !own->empty() ? own->front().symbol : "";
  const auto disagrees = [&](const Dimension& dimension, std::string_view word) {
    return mentions(length.name(), word) != mentions(dimension.symbol, word);
  };
  // Among fixed axes the smallest is safest. The model's order of inputs settles a tie.
  using Rank = std::tuple<bool, bool, bool, bool, int64_t>;
  std::optional<Rank> best;
  int64_t size = options_->free_sizes.other;
  for (const Value* const input : model_->graph->inputs()) {
    const auto shape = shapes_.find(input);
    for (size_t axis = 0; shape != shapes_.end() && axis < shape->second.size(); ++axis) {
      const Dimension dimension = input->type.shape ? input->type.shape->at(axis) : Dimension();
      const int64_t actual = shape->second[axis];
      const bool is_batch = (axis == 0 && shape->second.size() > 1 && batch.empty()) ||
                            (!batch.empty() && dimension.symbol == batch);
      const Rank rank = {is_batch, dimension.is_fixed(), disagrees(dimension, "past"),
                         disagrees(dimension, "total"), dimension.is_fixed() ? actual : 0};
      const bool is_candidate =
          !is_length(*input) && !is_setting(*input) && !(dimension.is_fixed() && actual <= 1);
      if (is_candidate && (!best || rank < *best)) {
        best = rank;
        size = actual;
      }
    }
  }
  return size;
}

/// Whole sequences, but for the last of several.
Tensor ValueChooser::lengths(const Value& input) const {
  const Shape& shape = shapes_.at(&input);
  const int64_t size = std::max<int64_t>(uses_of(input).longest.value_or(sequence_size(input)), 0);
  std::vector<double> values(count_elements(shape), static_cast<double>(size));
  if (values.size() > 1) {
    values.back() = static_cast<double>(unpadded(size));
  }
  return Tensor::from_numbers(input.type.dtype, shape, values);
}

ValueRange ValueChooser::usual_range(const Value& input) const {
  const DType dtype = input.type.dtype;
  if (kind_of(dtype) == DTypeKind::Float && is_setting(input)) {
    return {0.5, 1};
  }
  if (!options_->wide || dtype == DType::Bool) {
    return {0, 1};
  }
  if (!is_integer(dtype)) {
    return {-2, 2};
  }
  return bits_of(dtype) <= 8 ? ValueRange{-128, 255} : ValueRange{0, 99};
}

ValueRange ValueChooser::range_for(const Value& input) const {
  const std::map<std::string, ValueRange>& ranges = options_->ranges;
  if (ranges.contains(input.name())) {
    return ranges.at(input.name());
  }
  const IntegerUses uses = uses_of(input);
  if (!uses.last_index && !uses.must_be_positive) {
    return ranges.contains("") ? ranges.at("") : usual_range(input);
  }
  const double high = std::max(uses.last_index.value_or(1), 0.0);
  const double low = uses.must_be_positive ? std::min(high, 1.0) : 0;
  const ValueRange asked = ranges.contains("") ? ranges.at("") : ValueRange{low, high};
  return {std::clamp(asked.low, low, high), std::clamp(asked.high, low, high)};
}

Tensor ValueChooser::choose(const Value& input, uint64_t iteration) const {
  const std::string& name = input.name();
  const DType dtype = input.type.dtype;
  const Shape& shape = shapes_.at(&input);
  if (!options_->ranges.contains(name)) {
    const bool is_whole = is_integer(dtype) || dtype == DType::Bool;
    if (mentions(name, "mask") &&
        (is_whole || (kind_of(dtype) == DTypeKind::Float && shape.size() == 2))) {
      const Tensor one = Tensor::from_numbers(dtype, {}, std::vector{1.0});
      return padded(broadcast_tensor(one, shape), 0, options_->wide);
    }
    if (is_length(input)) {
      return lengths(input);
    }
    if (dtype == DType::Bool && count_elements(shape) == 1 && !options_->ranges.contains("")) {
      const bool is_set = options_->flags != (iteration % 2 == 1);
      return Tensor::from_numbers(dtype, shape, std::vector{is_set ? 1.0 : 0.0});
    }
  }
  const ValueRange range = range_for(input);
  Tensor values =
      random_in_range(input, shape, range, options_->seed, fmt::format("{}/{}", iteration, name));
  const std::optional<double> special = uses_of(input).special_value;
  const bool pads = options_->wide && special && *special >= range.low && *special <= range.high;
  return pads ? padded(values, *special, /*is_wide=*/true) : values;
}

}  // namespace graftwork
