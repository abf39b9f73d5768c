#include "graftwork/formats/onnx/check.h"

#include <fmt/format.h>
#include <onnx/checker.h>

#include <algorithm>

#include "formats/onnx/export.h"
#include "formats/onnx/fatal_attributes.h"
#include "formats/onnx/gate.h"
#include "graftwork/graph/edit.h"
#include "graftwork/graph/verify.h"
#include "internal/base/foreign_call.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/versions.h"

namespace graftwork {
namespace {

void run_checker(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      const Value* const input = node.input(0);
      onnx_io::refuse_fatal_attributes(node,
                                       input != nullptr ? declared_type(*input) : ValueType());
    }
  }
  // The checker walks a sparse tensor's indices, so those it must have, whatever their size.
  std::vector<const Constant*> sparse_indices;
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    sparse_indices.push_back(&sparse->indices);
  }
  std::ranges::sort(sparse_indices);

  const auto export_tensor = [&](const Constant& constant, const std::string& name,
                                 onnx::TensorProto& proto) {
    if (constant.tensor.is_readable() && std::ranges::binary_search(sparse_indices, &constant)) {
      onnx_io::export_whole(constant, name, proto);
    } else {
      onnx_io::export_for_inference(constant, name, proto);
    }
  };
  const onnx::ModelProto proto =
      onnx_io::export_model(model, onnx_io::NodeOrder::AsIs, export_tensor);
  try {
    const ForeignCall call("libonnx");
    onnx::checker::check_model(proto, /*full_check=*/true);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(ErrorCode::InvalidInput, single_line(error.what()));
  }
}

}  // namespace

void check_onnx(const Model& model) {
  try {
    require_known_versions(model);
    verify(model);
    onnx_io::verify_tensors(model);
    run_checker(model);
    if (const uint64_t stripped = count_stripped(model); stripped != 0) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("is sound but stripped of {}, so no runtime loads it; run "
                              "`graftwork reconstruct`",
                              count_of(stripped, "weight")));
    }
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
