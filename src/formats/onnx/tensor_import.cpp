#include "formats/onnx/tensor_import.h"

#include <fmt/format.h>

#include "formats/onnx/typed_data.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/weightless.h"

namespace graftwork::onnx_io {
namespace {

Error misplaced_tensor() {
  return {ErrorCode::InvalidInput,
          "an attribute holds a tensor or graph twice, or one that its type does not allow"};
}

uint64_t parse_count(const Property& entry) {
  const std::optional<uint64_t> count = to_number<uint64_t>(entry.value);
  if (!count) {
    throw Error(
        ErrorCode::InvalidInput,
        fmt::format("its external data {} '{}' is not a byte count", entry.key, entry.value));
  }
  return *count;
}

}  // namespace

TensorImporter::TensorImporter(std::vector<CutTensor> tensors, SourcePtr file,
                               std::filesystem::path path, ExternalData external)
    : tensors_(std::move(tensors)),
      path_(std::move(path)),
      file_(std::move(file)),
      external_(std::move(external)) {}

Constant TensorImporter::import(const onnx::TensorProto& stand_in) {
  if (stand_in.dims_size() != 1) {
    throw misplaced_tensor();
  }
  const CutTensor& cut = tensors_.at(static_cast<size_t>(stand_in.dims(0)));
  ++imported_;

  onnx::TensorProto header;
  parse_into(header, cut.header);
  Constant constant;
  constant.name = GRAFTWORK_TAKE_STRING(header, name);
  constant.doc = GRAFTWORK_TAKE_STRING(header, doc_string);
  constant.metadata = take_properties(*header.mutable_metadata_props());
  try {
    constant.tensor = import_data(cut, header, constant);
  } catch (const Error& error) {
    throw error.located(path_, describe("tensor", constant.name));
  }
  header.clear_dims();
  header.clear_data_type();
  constant.unmodelled = header.SerializeAsString();
  return constant;
}

Tensor TensorImporter::import_data(const CutTensor& cut, onnx::TensorProto& header,
                                   Constant& constant) {
  const auto dtype = static_cast<DType>(header.data_type());
  const Shape shape(header.dims().begin(), header.dims().end());
  const bool external = header.data_location() == onnx::TensorProto::EXTERNAL;
  const bool raw = cut.raw && cut.raw->size() != 0;
  const bool typed = cut.typed.number != 0;
  if (dtype == DType::Undefined) {
    throw Error(ErrorCode::InvalidInput, "has no data type");
  }
  if ((raw && typed) || (external && (raw || typed))) {
    throw Error(ErrorCode::InvalidInput, "holds its data in two places at once");
  }
  if (dtype == DType::String && (raw || external)) {
    throw Error(ErrorCode::InvalidInput, "holds strings outside the string_data field");
  }
  if (external) {
    constant.placement = Placement::External;
    return {dtype, shape, import_external(header, dtype, shape)};
  }
  if (!raw && !typed && count_elements(shape) != 0) {
    if (weightless_mark(constant) == WeightlessMark::None) {
      throw Error(ErrorCode::InvalidInput, "has no data, and is not marked as stripped");
    }
    return {dtype, shape, nullptr};
  }
  constant.placement = Placement::Inline;
  if (cut.raw && !typed) {
    return {dtype, shape, slice_source(file_, cut.raw->begin, cut.raw->size())};
  }
  TypedDataSource::Label label = {path_, describe("tensor", constant.name)};
  return {dtype, shape, typed_data_source(file_, cut.typed, dtype, shape, std::move(label))};
}

SourcePtr TensorImporter::import_external(onnx::TensorProto& header, DType dtype,
                                          const Shape& shape) {
  ExternalRange range;
  // Other keys, such as the checksum, describe the old file and go with it.
  for (const Property& entry : take_properties(*header.mutable_external_data())) {
    if (entry.key == "location") {
      range.location = entry.value;
    } else if (entry.key == "offset") {
      range.offset = parse_count(entry);
    } else if (entry.key == "length" && parse_count(entry) != 0) {
      range.length = parse_count(entry);
    }
  }
  header.clear_data_location();
  if (!range.length && bits_of(dtype) != 0) {
    range.length = dense_byte_size(dtype, shape);
  }
  return external_.open(range);
}

SparseConstantPtr TensorImporter::import(onnx::SparseTensorProto& sparse) {
  if (!sparse.has_values()) {
    throw Error(ErrorCode::InvalidInput, "a sparse tensor has no values");
  }
  SparseConstant constant;
  constant.values = import(sparse.values());
  // With no values, the indices may be left out.
  constant.indices = sparse.has_indices()
                         ? import(sparse.indices())
                         : Constant{.tensor = Tensor(DType::Int64, {0}, memory_source(""))};
  constant.shape.assign(sparse.dims().begin(), sparse.dims().end());
  sparse.clear_values();
  sparse.clear_indices();
  sparse.clear_dims();
  constant.unmodelled = sparse.SerializeAsString();
  return std::make_shared<SparseConstant>(std::move(constant));
}

void TensorImporter::require_all_imported() const {
  if (imported_ != tensors_.size()) {
    throw misplaced_tensor();
  }
}

}  // namespace graftwork::onnx_io
