#include "calibration/batches.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/calibration/prune.h"
#include "graftwork/graph/names.h"
#include "graftwork/tensor/measure.h"
#include "internal/base/text.h"
#include "internal/graph/lookup.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace calibration {
namespace {

Error fault(const std::string& input, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("input", input)};
}

void require_finite(const std::string& input, const Tensor& given) {
  if (const Statistics values = summarize_tensor(given); values.nans + values.infinities != 0) {
    throw fault(input, fmt::format("has {} NaN and {} infinite values among its samples",
                                   values.nans, values.infinities));
  }
}

/// An input's values for all the samples of one set.
struct Column {
  const Value* input;
  Tensor values;
  bool adds_axis = false;  ///< Whether the input has no axis for the samples.
  std::optional<int64_t> fixed_batch;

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
  Column column = {&input, *given};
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

std::vector<Column> columns_for(const Model& model, const Sample& set) {
  std::vector<std::string> names;
  for (const Value* const input : model.graph->inputs()) {
    if (input->initializer() == nullptr) {
      names.push_back(input->name());
    }
  }
  for (const auto& [name, tensor] : set) {
    if (std::ranges::count(names, name) == 0) {
      throw fault(name,
                  "is among the samples, but the model has no such input, or has a default for it" +
                      suggest_names(name, names));
    }
  }
  std::vector<Column> columns;
  for (const std::string& name : names) {
    columns.push_back(column_for(*model.graph->find_value(name), set));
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
      throw fault(column.input->name(), fmt::format("has {}, but '{}' has {}",
                                                    count_of(column.values.shape()[0], "sample"),
                                                    first->input->name(), count));
    }
    if (fixed && column.fixed_batch && fixed != column.fixed_batch) {
      throw fault(column.input->name(),
                  "has another first size than the other inputs; give each array one more axis, "
                  "for the samples");
    }
    fixed = fixed ? fixed : column.fixed_batch;
  }
  return {count, fixed};
}

}  // namespace

std::vector<Batch> make_batches(const Model& model, const std::vector<Sample>& sets,
                                uint64_t batch_size, std::vector<std::string>& warnings) {
  std::vector<Batch> batches;
  int64_t left_over = 0;
  for (const Sample& set : sets) {
    const std::vector<Column> columns = columns_for(model, set);
    const auto [count, fixed] = measure(columns);
    const int64_t size = fixed.value_or(std::min<uint64_t>(batch_size, INT32_MAX));
    const int64_t end = fixed ? count / size * size : count;
    left_over += count - end;
    for (int64_t first = 0; first < end; first += size) {
      const int64_t taken = std::min(size, end - first);
      Batch& batch = batches.emplace_back(Batch{.samples = static_cast<uint64_t>(taken)});
      for (const Column& column : columns) {
        batch.inputs.push_back({column.input->name(), column.rows(first, taken)});
      }
    }
  }
  if (batches.empty()) {
    throw Error(ErrorCode::InvalidInput, "the samples do not fill one batch");
  }
  if (left_over != 0) {
    warnings.push_back(count_of(left_over, "sample") +
                       " did not fill a batch of the model's size, and went unused");
  }
  return batches;
}

}  // namespace calibration

std::vector<Sample> load_calibration(const fs::path& path) {
  std::vector<fs::path> files;
  std::error_code not_a_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, not_a_folder)) {
    if (lower_case_extension(entry.path()) == ".npz" &&
        !entry.path().filename().string().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  if (not_a_folder) {
    files = {path};
  } else if (files.empty()) {
    throw Error(ErrorCode::NotFound, "holds no .npz file", path);
  }
  std::ranges::sort(files);
  TensorStore store;
  std::vector<Sample> sets;
  for (const fs::path& file : files) {
    for (Sample& set : load_samples(file)) {
      for (NamedTensor& array : set) {
        try {
          calibration::require_finite(array.name, array.tensor);
        } catch (const Error& error) {
          throw error.located(file);
        }
        array.tensor = store.keep(array.tensor);
      }
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

}  // namespace graftwork
