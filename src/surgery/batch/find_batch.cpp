#include <algorithm>

#include "internal/base/text.h"
#include "surgery/batch/batch.h"

namespace graftwork::surgery {
namespace {

struct ChangedAxis {
  const Value* input = nullptr;
  size_t axis = 0;
  int64_t before = 0;
  Dimension after;

  bool is_called_batch() const {
    return lower_case(after.symbol).find("batch") != std::string::npos;
  }

  bool goes_with(const ChangedAxis& other) const {
    return before == other.before && after.symbol == other.after.symbol &&
           (!after.symbol.empty() || (axis == other.axis && after.size == other.after.size));
  }
};

std::vector<ChangedAxis> list_changed_axes(const Model& model, const InputShapes& shapes) {
  std::vector<ChangedAxis> changed;
  for (const Value* const input : model.graph->inputs()) {
    const auto given = shapes.find(input->name());
    const std::vector<Dimension> old = input->type.shape.value_or(std::vector<Dimension>());
    if (given == shapes.end() || old.size() != given->second.size()) {
      continue;
    }
    for (size_t axis = 0; axis < old.size(); ++axis) {
      if (const int64_t before = old[axis].size.value_or(0);
          before > 0 && given->second[axis].size != before) {
        changed.push_back({input, axis, before, given->second[axis]});
      }
    }
  }
  return changed;
}

}  // namespace

std::optional<Batch> find_batch(const Model& model, const InputShapes& shapes) {
  const std::vector<ChangedAxis> changed = list_changed_axes(model, shapes);
  auto first = std::ranges::find_if(changed, &ChangedAxis::is_called_batch);
  first = first != changed.end() ? first : std::ranges::find(changed, 0, &ChangedAxis::axis);
  if (first == changed.end()) {
    return std::nullopt;
  }
  const bool is_one_sample = first->before == 1 && shapes.at(first->input->name()).size() > 1;
  Batch batch = {.size = first->before, .is_certain = first->is_called_batch() || is_one_sample};
  for (const ChangedAxis& each : changed) {
    const std::string& name = each.input->name();
    if (each.goes_with(*first) && batch.axes.emplace(name, each.axis).second) {
      batch.free_shapes[name] = each.input->type.shape.value_or(std::vector<Dimension>());
      batch.free_shapes[name][each.axis] = {.symbol = "batch"};
    }
  }
  return batch;
}

}  // namespace graftwork::surgery
