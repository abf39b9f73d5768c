#include "graftwork/weights/sparsity.h"

#include "internal/formats/onnx/weightless.h"
#include "weights/reports.h"

namespace graftwork {

SparsityReport measure_sparsity(const Model& model, const SparsityOptions& options) {
  weights::SparsityScan scan;
  for (const ConstantInfo& info : analyze_constants(model)) {
    if (info.is_weight) {
      scan.add(weights::verdict_on(info), info.tensor(),
               weightless_mark(*info.site.constant) == WeightlessMark::Sparse);
    }
  }
  return std::move(scan).finish(options.execution);
}

}  // namespace graftwork
