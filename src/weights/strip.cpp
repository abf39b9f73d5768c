#include "graftwork/weights/strip.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "internal/analysis/weights.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/source_notes.h"
#include "internal/formats/onnx/weightless.h"
#include "internal/tensor/two_four.h"
#include "weights/dense_stand_ins.h"

namespace graftwork {
namespace {

/// What is left in lists of floats and in sparse tensors.
uint64_t unmarkable_bytes(const Model& model) {
  uint64_t bytes = 0;
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    bytes += sparse->values.tensor.byte_size() + sparse->indices.tensor.byte_size();
  }
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      for (const Attribute& attribute : node.attributes()) {
        const auto* const floats = attribute.get<std::vector<float>>();
        bytes += floats != nullptr ? floats->size() * sizeof(float) : 0;
      }
    }
  }
  return bytes;
}

/// For each weight, whether it is 2:4. One that cannot be read counts as dense.
std::vector<bool> find_two_four(const std::vector<const ConstantInfo*>& weights,
                                const Execution& execution, StripReport& report) {
  std::vector<ScanRequest> requests;
  std::vector<size_t> requested;
  uint64_t unread = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::optional<Reduction> groups = weights[index]->groups();
    if (groups && weights[index]->tensor().is_readable()) {
      requests.push_back({weights[index]->tensor(), groups->stride});
      requested.push_back(index);
    } else if (groups) {
      ++unread;
    }
  }
  if (unread != 0) {
    report.warnings.push_back(
        fmt::format("{} marked dense unseen, being in ignored external data or in sparse tensors",
                    count_of(unread, "weight")));
  }
  const std::vector<ScanResult> results = scan_tensors(requests, ScanDepth::PatternOnly, execution);
  std::vector<bool> is_two_four(weights.size());
  for (size_t index = 0; index < results.size(); ++index) {
    is_two_four[requested[index]] = results[index].is_two_four;
  }
  return is_two_four;
}

}  // namespace

StripReport strip(Model& model, const StripOptions& options) {
  const std::set<std::string> excluded(options.exclude.begin(), options.exclude.end());
  std::set<std::string> unmatched = excluded;
  const weights::DenseStandIns stand_ins(model);
  const std::vector<ConstantInfo> infos = analyze_constants(model);

  StripReport report = {.remaining_bytes = unmarkable_bytes(model)};
  std::vector<const ConstantInfo*> weights;
  for (const ConstantInfo& info : infos) {
    unmatched.erase(info.site.name);
    if (info.tensor().is_absent()) {
      ++report.already_stripped;
    } else if (info.is_weight && !excluded.contains(info.site.name)) {
      stand_ins.require_strippable(info.site);
      weights.push_back(&info);
    } else {
      report.remaining.push_back(label_of(info));
      report.remaining_bytes += info.tensor().byte_size();
    }
  }
  std::ranges::stable_sort(report.remaining, std::greater<>(), &TensorLabel::bytes);
  for (const std::string& name : unmatched) {
    report.warnings.push_back(fmt::format("the excluded name '{}' is not in the model", name));
  }

  const std::vector<bool> is_two_four = find_two_four(weights, options.execution, report);
  report.removed_notes = remove_source_notes(model);
  for (size_t index = 0; index < weights.size(); ++index) {
    Constant& constant = *weights[index]->site.constant;
    report.stripped.push_back({label_of(*weights[index]), is_two_four[index]});
    constant.tensor = constant.tensor.with_source(nullptr);
    constant.placement = Placement::Unspecified;
    set_weightless_mark(constant,
                        is_two_four[index] ? WeightlessMark::Sparse : WeightlessMark::Dense);
  }
  stand_ins.restore_unstripped();
  // The model's mark may have gone with its doc string.
  if (!weights.empty() || (report.already_stripped != 0 && model.doc.empty())) {
    set_weightless_mark(model, true);
  }
  return report;
}

}  // namespace graftwork
