#include "graftwork/inspect/diff.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <map>

#include "graftwork/quant/dequantize.h"
#include "inspect/inventory.h"
#include "internal/base/parallel.h"
#include "internal/quant/experts.h"
#include "internal/tensor/cast.h"

namespace graftwork {
namespace {

using Kind = Change::Kind;

constexpr size_t kLongestTrait = 100;
constexpr const char* kQuantizationTrait = "quantization";

std::string shortened(const std::string& text) {
  return text.size() <= kLongestTrait ? text : text.substr(0, kLongestTrait) + "...";
}

std::vector<std::string> changed_traits(const InventoryItem& before, const InventoryItem& after) {
  std::map<std::string, std::pair<std::string, std::string>> traits;
  for (const auto& [name, value] : before.traits) {
    traits[name] = {value, "none"};
  }
  for (const auto& [name, value] : after.traits) {
    traits.try_emplace(name, "none", "").first->second.second = value;
  }
  std::vector<std::string> changes;
  for (const auto& [name, values] : traits) {
    if (values.first != values.second ||
        before.traits.contains(name) != after.traits.contains(name)) {
      changes.push_back(fmt::format("{}{} -> {}", name == "value" ? "" : name + " ",
                                    shortened(values.first), shortened(values.second)));
    }
  }
  return changes;
}

bool are_comparable(const Tensor& left, const Tensor& right) {
  const bool are_numbers =
      can_cast(left.dtype(), DType::Float64) && can_cast(right.dtype(), DType::Float64);
  return !left.is_absent() && !right.is_absent() && left.shape() == right.shape() &&
         (are_numbers || left.dtype() == right.dtype());
}

std::optional<Change> compare_items(const InventoryItem& before, const InventoryItem& after,
                                    const Execution& execution) {
  std::vector<std::string> details = changed_traits(before, after);
  std::optional<Difference> values;
  std::optional<double> relative_error;
  if (before.tensor && after.tensor && are_comparable(*before.tensor, *after.tensor)) {
    values = compare_tensors(*before.tensor, *after.tensor, {}, execution);
    if (before.traits.contains(kQuantizationTrait) || after.traits.contains(kQuantizationTrait)) {
      const double usual = summarize_tensor(*before.tensor, execution).typical_magnitude;
      relative_error = usual > 0 ? std::sqrt(values->mean_square) / usual : 0;
    }
    if (values->differing != 0 && relative_error) {
      details.push_back(fmt::format("relative error {:.2f}%, and at most {:.3g} apart",
                                    100 * *relative_error, values->max_absolute));
    } else if (values->differing != 0) {
      details.push_back(fmt::format("{} of {} values differ, by up to {:.3g}", values->differing,
                                    values->compared, values->max_absolute));
    } else if (values->has_other_bits && before.tensor->dtype() == after.tensor->dtype()) {
      details.emplace_back("only the signs of zeros or the bits of NaNs differ");
    }
  }
  if (details.empty()) {
    return std::nullopt;
  }
  return Change{Kind::Changed, before.part,
                before.name,   fmt::format("{}", fmt::join(details, "; ")),
                values,        relative_error};
}

DiffReport diff_inventories(const Inventory& before, const Inventory& after,
                            const Execution& execution) {
  using Key = std::pair<std::string_view, std::string_view>;
  std::multimap<Key, size_t> unpaired;
  for (size_t index = 0; index < after.size(); ++index) {
    unpaired.emplace(Key(after[index].part, after[index].name), index);
  }
  const auto bytes_of_item = [](const InventoryItem& item) {
    return item.tensor ? item.tensor->byte_size() : 0;
  };
  uint64_t total_bytes = 0;
  for (const InventoryItem& item : before) {
    total_bytes += bytes_of_item(item);
  }
  ProgressMeter meter(execution, "comparing", total_bytes);

  DiffReport report;
  std::vector<bool> is_paired(after.size());
  for (const InventoryItem& item : before) {
    const auto [match, end] = unpaired.equal_range(Key(item.part, item.name));
    if (match == end) {
      report.changes.push_back({Kind::Removed, item.part, item.name, shortened(item.summary)});
      continue;
    }
    is_paired[match->second] = true;
    if (std::optional<Change> change = compare_items(item, after[match->second], execution)) {
      report.changes.push_back(std::move(*change));
    } else {
      report.same_nodes += item.part == "node" ? 1 : 0;
      report.same_tensors += item.part == "tensor" ? 1 : 0;
    }
    unpaired.erase(match);
    meter.advance(bytes_of_item(item));
  }
  for (size_t index = 0; index < after.size(); ++index) {
    if (const InventoryItem& item = after[index]; !is_paired[index]) {
      report.changes.push_back({Kind::Added, item.part, item.name, shortened(item.summary)});
    }
  }
  return report;
}

TextMap formats_in(const DequantizePlan& planned) {
  TextMap formats;
  for (const QuantizedWeight& weight : planned.report.weights) {
    formats.emplace(weight.name, weight.format);
  }
  return formats;
}

/// With the values that the quantized weights stand for, and with the experts apart as they have
/// them.
Inventory take_dense_inventory(DenseView view, const DequantizePlan& planned) {
  CheckpointJob& job = view;
  job = apply_plan(job, {planned.plan.edits});
  CheckpointPlan splits;
  for (const quant::FusedExperts& experts : quant::find_fused_experts(job.checkpoint)) {
    std::ranges::copy(quant::split_edits(experts), std::back_inserter(splits.edits));
  }
  job = apply_plan(job, splits);
  Inventory items = take_inventory(view);
  const TextMap formats = formats_in(planned);
  for (InventoryItem& item : items) {
    if (item.tensor && formats.contains(item.name)) {
      item.traits[kQuantizationTrait] = formats.at(item.name);
    }
  }
  return items;
}

}  // namespace

DiffReport diff_models(const Model& before, const Model& after, const Execution& execution) {
  if (before.dialect != after.dialect) {
    throw Error(ErrorCode::Unsupported,
                "an ONNX model and a TensorFlow graph have no nodes in common; `graftwork compare` "
                "runs both");
  }
  return diff_inventories(take_inventory(before), take_inventory(after), execution);
}

DiffReport diff_checkpoints(const DenseView& before, const DenseView& after,
                            const Execution& execution) {
  const std::array plans = {plan_dequantize_if_known(before), plan_dequantize_if_known(after)};
  if (formats_in(plans[0]) == formats_in(plans[1])) {
    return diff_inventories(take_inventory(before), take_inventory(after), execution);
  }
  return diff_inventories(take_dense_inventory(before, plans[0]),
                          take_dense_inventory(after, plans[1]), execution);
}

}  // namespace graftwork
