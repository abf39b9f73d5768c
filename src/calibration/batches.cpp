#include "internal/calibration/batches.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "graftwork/graph/names.h"
#include "graftwork/tensor/measure.h"
#include "internal/analysis/shapes.h"
#include "internal/base/name_filter.h"
#include "internal/base/text.h"
#include "internal/calibration/matrix.h"
#include "internal/graph/lookup.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/spill.h"

namespace graftwork::calibration {
namespace {

constexpr ptrdiff_t kHeldOutPart = 5;
constexpr const char* kUsualPaddingMasks =
    "re:(serving_default_)?(encoder_|decoder_)?(attention|input)_mask(:0)?$";

Error fault(const std::string& input, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("input", input)};
}

/// An input's values for all the samples of one set.
struct Column {
  std::string name;
  Tensor values;
  bool adds_axis = false;  ///< Whether the input has no axis for the samples.
  std::optional<int64_t> fixed_batch;
  bool is_input = true;  ///< A mask need not be one.
  bool is_mask = false;

  bool is_shared() const { return values.shape().empty(); }

  Tensor rows(int64_t first, int64_t count) const {
    if (is_shared()) {
      return values;
    }
    Shape shape = values.shape();
    const uint64_t row_bytes = values.byte_size() / shape[0];
    shape[0] = count;
    shape.erase(shape.begin(), shape.begin() + (adds_axis ? 1 : 0));
    return {values.dtype(), shape,
            slice_source(values.source(), first * row_bytes, count * row_bytes)};
  }
};

Column column_for(const Value& input, const Sample& set) {
  const Tensor* const given = find_tensor(set, input.name());
  if (given == nullptr) {
    throw fault(input.name(), "has no array among the samples");
  }
  const ValueType& type = input.type;
  Column column = {input.name(), *given};
  if (type.dtype == DType::BFloat16 && given->dtype() == DType::Float32) {
    column.values = cast_tensor(*given, type.dtype);  // NumPy has no such type.
  }
  Shape shape = given->shape();
  column.adds_axis = type.shape && shape.size() == type.shape->size() + 1;
  if (column.adds_axis) {
    column.fixed_batch = 1;
    shape.erase(shape.begin());
  } else if (type.shape && !type.shape->empty() && !shape.empty() &&
             type.shape->front().is_fixed()) {
    column.fixed_batch = shape[0] = type.shape->front().size.value_or(1);
  }
  if (column.values.dtype() != type.dtype || bits_of(type.dtype) < 8 || !type.admits(shape) ||
      column.fixed_batch == 0) {
    throw fault(input.name(), fmt::format("is {}, but its samples are {} {}", format_type(type),
                                          name_of(given->dtype()), format_shape(given->shape())));
  }
  require_finite(input.name(), *given);
  return column;
}

std::vector<Column> columns_for(const Model& model, const Sample& set,
                                const std::function<bool(const std::string&)>& is_mask) {
  std::vector<std::string> names;
  for (const Value* const input : model.graph->inputs()) {
    if (input->initializer() == nullptr) {
      names.push_back(input->name());
    }
  }
  for (const auto& [name, tensor] : set) {
    if (std::ranges::count(names, name) == 0 && !is_mask(name)) {
      throw fault(name,
                  "is among the samples, but the model has no such input, or has a default for it" +
                      suggest_names(name, names));
    }
  }
  std::vector<Column> columns;
  for (const std::string& name : names) {
    columns.push_back(column_for(*model.graph->find_value(name), set));
    columns.back().is_mask = is_mask(name);
  }
  for (const auto& [name, tensor] : set) {
    if (std::ranges::count(names, name) == 0) {
      columns.push_back({.name = name, .values = tensor, .is_input = false, .is_mask = true});
    }
  }
  return columns;
}

/// The number of samples, and the batch size if the model fixes it.
std::pair<int64_t, std::optional<int64_t>> measure(const std::vector<Column>& columns) {
  const auto first = std::ranges::find_if_not(columns, &Column::is_shared);
  const int64_t count = first == columns.end() ? 1 : first->values.shape()[0];
  std::optional<int64_t> fixed;
  for (const Column& column : columns) {
    if (!column.is_shared() && column.values.shape()[0] != count) {
      throw fault(column.name,
                  fmt::format("has {}, but '{}' has {}",
                              count_of(column.values.shape()[0], "sample"), first->name, count));
    }
    if (fixed && column.fixed_batch && fixed != column.fixed_batch) {
      throw fault(column.name,
                  "has another first size than the other inputs; give each array one more axis, "
                  "for the samples");
    }
    fixed = fixed ? fixed : column.fixed_batch;
  }
  return {count, fixed};
}

/// Perturbs the inputs that the mask covers. False if it has padding that it cannot place.
bool mark_padding(const NamedTensor& mask, const Sample& others, Batch& batch, TensorStore& store) {
  const Floats flags = floats_of(mask.tensor);
  if (std::ranges::any_of(flags, [](float flag) { return flag < 0; })) {
    return false;  // It is added to the scores, so a zero means the opposite.
  }
  const uint64_t padded = std::ranges::count(flags, 0.0F);
  bool is_placed = false;
  for (const NamedTensor& input : others) {
    if (covers(mask, input)) {
      batch.inputs[input.name] = with_perturbed_padding(input.tensor, flags, store);
      is_placed = true;
    }
  }
  if (is_placed && padded < flags.size()) {
    batch.masked_positions += flags.size();
    batch.padded_positions += padded;
  }
  return is_placed || padded == 0;
}

Batch cut_batch(const std::vector<Column>& columns, int64_t first, int64_t count,
                TensorStore& store, std::set<std::string>& unusable_masks) {
  Batch batch = {.samples = static_cast<uint64_t>(count)};
  Sample masks;
  Sample others;
  for (const Column& column : columns) {
    const Tensor rows = column.rows(first, count);
    (column.is_mask ? masks : others).push_back({column.name, rows});
    if (column.is_input) {
      batch.inputs[column.name] = {rows};
    }
  }
  for (const NamedTensor& mask : masks) {
    batch.masks.push_back(mask.tensor);
    if (!mark_padding(mask, others, batch, store)) {
      unusable_masks.insert(mask.name);
    }
  }
  return batch;
}

std::vector<Batch> cut_batches(const Model& model, const std::vector<Sample>& sets,
                               const CalibrationOptions& options, uint64_t batch_size,
                               std::vector<std::string>& warnings) {
  const bool has_own_masks = !options.padding_masks.empty();
  NameFilter masks(
      has_own_masks ? options.padding_masks : std::vector<std::string>{kUsualPaddingMasks}, {});
  const auto is_mask = [&](const std::string& name) {
    return !options.keeps_padding && masks.selects(name);
  };
  TensorStore store;
  std::set<std::string> unusable_masks;
  std::vector<Batch> batches;
  int64_t left_over = 0;
  for (const Sample& set : sets) {
    const std::vector<Column> columns = columns_for(model, set, is_mask);
    const auto [count, fixed] = measure(columns);
    const int64_t size = fixed.value_or(std::min<uint64_t>(batch_size, INT32_MAX));
    const int64_t end = fixed ? count / size * size : count;
    left_over += count - end;
    for (int64_t first = 0; first < end; first += size) {
      batches.push_back(
          cut_batch(columns, first, std::min(size, end - first), store, unusable_masks));
    }
  }
  if (batches.empty()) {
    throw Error(ErrorCode::InvalidInput, "the samples do not fill one batch");
  }
  if (left_over != 0) {
    warnings.push_back(count_of(left_over, "sample") +
                       " did not fill a batch of the model's size, and went unused");
  }
  if (const std::vector<std::string> unmatched = masks.unmatched_patterns();
      has_own_masks && !unmatched.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the padding mask '{}' is not among the samples", unmatched.front()));
  }
  for (const std::string& name : unusable_masks) {
    warnings.push_back(fmt::format(
        "the padding counts, as '{}' is not a 1 or a 0 for each position of another input", name));
  }
  return batches;
}

uint64_t total_of(const std::vector<Batch>& batches, uint64_t Batch::* field) {
  uint64_t count = 0;
  for (const Batch& batch : batches) {
    count += batch.*field;
  }
  return count;
}

}  // namespace

void require_finite(const std::string& input, const Tensor& given) {
  if (const Statistics values = summarize_tensor(given); values.nans + values.infinities != 0) {
    throw fault(input, fmt::format("has {} NaN and {} infinite values among its samples",
                                   values.nans, values.infinities));
  }
}

CalibrationReport Batches::report() const {
  const uint64_t masked = std::max<uint64_t>(total_of(calibrating, &Batch::masked_positions), 1);
  return {.samples = total_of(calibrating, &Batch::samples),
          .held_out_samples = total_of(held_out, &Batch::samples),
          .padding_share = static_cast<double>(total_of(calibrating, &Batch::padded_positions)) /
                           static_cast<double>(masked)};
}

Batches make_batches(const Model& model, const CalibrationOptions& options, bool holds_out,
                     std::vector<std::string>& warnings) {
  if (options.batch_size == 0 || !(options.max_error.value_or(0) >= 0)) {
    throw Error(ErrorCode::InvalidArgument,
                "the batch size must be over 0, and the error 0 or more");
  }
  if (options.keeps_padding && !options.padding_masks.empty()) {
    throw Error(ErrorCode::InvalidArgument, "a padding mask is of no use if the padding is kept");
  }
  std::vector<Batch> all =
      cut_batches(model, options.samples, options, options.batch_size, warnings);
  if (!options.held_out.empty()) {
    return {std::move(all),
            cut_batches(model, options.held_out, options, options.batch_size, warnings)};
  }
  if (!holds_out) {
    return {std::move(all)};
  }
  if (std::vector<std::string> repeated; all.size() == 1) {
    all = cut_batches(model, options.samples, options, 1, repeated);
  }
  if (all.size() == 1) {
    throw Error(
        ErrorCode::InvalidArgument,
        "one batch leaves nothing to hold out; give more samples, or the option `held_out`");
  }
  const auto kept = all.end() - std::max<ptrdiff_t>(std::ssize(all) / kHeldOutPart, 1);
  return {{all.begin(), kept}, {kept, all.end()}};
}

std::unique_ptr<Inference> infer_at(const Batch& batch, const Model& model) {
  std::vector<std::pair<Value*, ValueType>> declared;
  for (const auto& [name, given] : batch.inputs) {
    const Tensor& tensor = given.values;
    Value* const input = model.graph->find_value(name);
    declared.emplace_back(
        input, std::exchange(input->type, ValueType::tensor(tensor.dtype(), tensor.shape())));
  }
  std::unique_ptr<Inference> facts = infer_shapes(model);
  for (auto& [input, type] : declared) {
    input->type = std::move(type);
  }
  return facts;
}

}  // namespace graftwork::calibration
