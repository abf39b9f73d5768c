#pragma once

#include <string>
#include <vector>

#include "formats/onnx/external_data.h"
#include "formats/onnx/proto.h"
#include "formats/onnx/skeleton.h"

namespace graftwork::onnx_io {

/// Turns the stand-ins of a skeleton into lazy constants.
class TensorImporter {
 public:
  /// `path` names `file` in errors.
  TensorImporter(std::vector<CutTensor> tensors, SourcePtr file, std::filesystem::path path,
                 ExternalData external);

  Constant import(const onnx::TensorProto& stand_in);
  SparseConstantPtr import(onnx::SparseTensorProto& sparse);

  /// Throws if a stand-in was never imported, as it would be saved without its tensor.
  void require_all_imported() const;

 private:
  Tensor import_data(const CutTensor& cut, onnx::TensorProto& header, Constant& constant);
  SourcePtr import_external(onnx::TensorProto& header, DType dtype, const Shape& shape);

  std::vector<CutTensor> tensors_;
  size_t imported_ = 0;
  std::filesystem::path path_;
  SourcePtr file_;
  ExternalData external_;
};

}  // namespace graftwork::onnx_io
