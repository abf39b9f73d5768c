#include "graftwork/formats/onnx/check.h"

#include <fmt/format.h>
#include <onnx/checker.h>

#include <algorithm>

#include "formats/onnx/export.h"
#include "formats/onnx/gate.h"
#include "graftwork/base/text.h"
#include "graftwork/graph/verify.h"

namespace graftwork {
namespace {

constexpr uint64_t kSmallTensorBytes = 1024;
constexpr uint64_t kSmallIntegerListBytes = uint64_t{1} << 20;

/// Shape inference reads the values of shapes, axes and scales, and of nothing large.
bool inference_may_read(const Tensor& tensor) {
  const bool integer_list = tensor.shape().size() <= 1 &&
                            (tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32);
  return tensor.byte_size() <= (integer_list ? kSmallIntegerListBytes : kSmallTensorBytes);
}

void embed_data(const Tensor& tensor, onnx::TensorProto& proto) {
  if (tensor.dtype() != DType::String) {
    proto.set_raw_data(tensor.source()->read_string(0, tensor.byte_size()));
    return;
  }
  for (std::string& text : tensor.leading_strings(tensor.element_count())) {
    proto.add_string_data(std::move(text));
  }
}

void run_checker(const Model& model) {
  // The checker walks a sparse tensor's indices, so those it must have, whatever their size.
  std::vector<const Constant*> sparse_indices;
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    sparse_indices.push_back(&sparse->indices);
  }
  std::ranges::sort(sparse_indices);

  const auto export_tensor = [&](const Constant& constant, const std::string& name,
                                 onnx::TensorProto& proto) {
    onnx_io::export_tensor_header(constant, name, proto);
    const Tensor& tensor = constant.tensor;
    const bool needed =
        inference_may_read(tensor) || std::ranges::binary_search(sparse_indices, &constant);
    if (tensor.is_readable() && needed) {
      embed_data(tensor, proto);
    } else {
      // To libonnx, a location that starts with '#' is data held elsewhere in memory.
      onnx_io::set_external_range("#elsewhere", 0, tensor.byte_size(), proto);
    }
  };
  const onnx::ModelProto proto =
      onnx_io::export_model(model, onnx_io::NodeOrder::AsIs, export_tensor);
  try {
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
