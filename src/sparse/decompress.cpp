#include "graftwork/sparse/decompress.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/name_filter.h"
#include "internal/sparse/transforms.h"
#include "sparse/names.h"

namespace graftwork {

DecompressPlan plan_decompress(const DenseView& input, const DecompressOptions& options) {
  DecompressPlan result;
  NameFilter filter({}, options.skip);
  for (const auto& [name, tensor] : input.checkpoint.tensors) {
    const std::string_view parameter =
        sparse::is_full_tensor_name(name) ? name : last_component(name);
    if (!filter.selects(name, parameter)) {
      result.plan.edits.push_back(sparse::skip_edit(name));
      result.report.skipped.push_back(name);
    }
  }
  for (const CompressedTensor& tensor : input.compressed) {
    if (!std::ranges::binary_search(result.report.skipped, tensor.name)) {
      result.report.decompressed.push_back(tensor);
    }
  }
  for (const std::string& pattern : filter.unmatched_patterns()) {
    result.report.warnings.push_back(fmt::format(
        "the pattern '{0}' matches no whole name; '*{0}*' would match a part", pattern));
  }
  if (input.compressed.empty()) {
    result.report.warnings.emplace_back("no tensor is stored in a sparse format");
  }
  return result;
}

}  // namespace graftwork
