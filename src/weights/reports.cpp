#include "weights/reports.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::weights {
namespace {

// What NVIDIA's engineers give as the size from which sparse kernels win, in TensorRT's issues
// 3849 and 4065. A kernel's positions count as input channels.
constexpr uint64_t kFewestChannels = 256;

/// Why TensorRT would not run it faster if it were 2:4; empty if it likely would.
std::string find_hindrance(const Verdict& verdict) {
  const TensorLabel& label = verdict.label;
  if (verdict.fan_in == 0) {
    return "no matrix product or convolution sums over it";
  }
  if (verdict.is_in_grouped_convolution) {
    return "grouped convolutions get no sparse kernel";
  }
  const uint64_t outputs = count_elements(label.shape) / verdict.fan_in;
  if (std::min(verdict.fan_in, outputs) < kFewestChannels) {
    return fmt::format("it has {} inputs and {} outputs, and dense kernels win below {}",
                       verdict.fan_in, outputs, kFewestChannels);
  }
  const unsigned bits = bits_of(label.dtype);
  if (!verdict.is_narrowed && bits != 8 && bits != 16) {
    return fmt::format("it is {}, and sparse kernels pay in 16 and 8 bits", name_of(label.dtype));
  }
  return "";
}

}  // namespace

Verdict verdict_on(const ConstantInfo& info) {
  return {label_of(info),  info.groups(), info.obstacle,
          info.reason,     info.fan_in,   info.is_in_grouped_convolution,
          info.is_narrowed};
}

std::optional<Reduction> record_pruning(const Verdict& verdict, bool selected,
                                        PruneReport& report) {
  if (verdict.obstacle == Obstacle::NotAMatrix) {
    return std::nullopt;
  }
  if (!selected) {
    report.skipped.push_back({verdict.label, Obstacle::None, "the patterns leave it out"});
    return std::nullopt;
  }
  if (verdict.obstacle != Obstacle::None || !verdict.groups) {
    report.skipped.push_back({verdict.label, verdict.obstacle, verdict.reason});
    return std::nullopt;
  }
  report.pruned.push_back({verdict.label, verdict.groups->axis});
  return verdict.groups;
}

void add_pruning_warnings(const NameFilter& filter, PruneReport& report) {
  for (const std::string& pattern : filter.unmatched_patterns()) {
    report.warnings.push_back(fmt::format("the pattern '{}' matches no tensor", pattern));
  }
  if (report.pruned.empty()) {
    report.warnings.emplace_back("no weight was pruned");
  }
}

void SparsityScan::add(const Verdict& verdict, const Tensor& tensor, bool marked_two_four) {
  const Reduction groups = verdict.groups.value_or(Reduction{.stride = 0});
  if (!tensor.is_absent() && tensor.element_count() != 0 && element_format_of(tensor.dtype())) {
    requests_.push_back({tensor, groups.stride});
    requested_rows_.push_back(report_.weights.size());
  }
  report_.weights.push_back({.tensor = verdict.label,
                             .axis = groups.axis,
                             .is_two_four = marked_two_four,
                             .obstacle = verdict.obstacle,
                             .reason = verdict.reason,
                             .hindrance = find_hindrance(verdict)});
}

SparsityReport SparsityScan::finish(const Execution& execution) && {
  const std::vector<ScanResult> results = scan_tensors(requests_, ScanDepth::CountZeros, execution);
  for (size_t index = 0; index < results.size(); ++index) {
    SparsityReport::Weight& weight = report_.weights[requested_rows_[index]];
    weight.is_two_four = results[index].is_two_four;
    weight.zero_share = static_cast<double>(results[index].zeros) /
                        static_cast<double>(requests_[index].tensor.element_count());
  }
  for (SparsityReport::Weight& weight : report_.weights) {
    if (weight.is_two_four) {
      weight.obstacle = Obstacle::None;
      weight.reason.clear();
    } else if (weight.hindrance.empty()) {
      weight.hindrance = "it is not 2:4";
    }
  }
  return std::move(report_);
}

}  // namespace graftwork::weights
