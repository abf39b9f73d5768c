#include "graftwork/weights/sparsity.h"

#include "graftwork/formats/onnx/weightless.h"
#include "graftwork/tensor/two_four.h"

namespace graftwork {

SparsityReport measure_sparsity(const Model& model, const SparsityOptions& options) {
  SparsityReport report;
  std::vector<ScanRequest> requests;
  std::vector<size_t> requested_rows;
  for (const ConstantInfo& info : analyze_constants(model)) {
    if (!info.is_weight) {
      continue;
    }
    SparsityReport::Weight weight = {
        .tensor = label_of(info), .obstacle = info.obstacle, .reason = info.reason};
    const Reduction groups = info.groups().value_or(Reduction{.stride = 0});
    weight.axis = groups.axis;
    if (info.tensor().is_absent()) {
      weight.is_two_four = weightless_mark(*info.site.constant) == WeightlessMark::Sparse;
    } else if (element_format_of(info.tensor().dtype())) {
      requests.push_back({info.tensor(), groups.stride});
      requested_rows.push_back(report.weights.size());
    }
    report.weights.push_back(std::move(weight));
  }

  const std::vector<ScanResult> results =
      scan_tensors(requests, ScanDepth::CountZeros, options.execution);
  for (size_t index = 0; index < results.size(); ++index) {
    SparsityReport::Weight& weight = report.weights[requested_rows[index]];
    weight.is_two_four = results[index].is_two_four;
    weight.zero_share = static_cast<double>(results[index].zeros) /
                        static_cast<double>(requests[index].tensor.element_count());
  }
  for (SparsityReport::Weight& weight : report.weights) {
    if (weight.is_two_four) {
      weight.obstacle = Obstacle::None;
      weight.reason.clear();
    }
  }
  return report;
}

}  // namespace graftwork
