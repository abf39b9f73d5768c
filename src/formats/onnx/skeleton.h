#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/wire_list.h"

// A skeleton is a serialized ModelProto in which each TensorProto is a stand-in whose only content
// is one dimension: the tensor's index in a table. It is small, so libprotobuf can handle it.
namespace graftwork::onnx_io {

// The fields of TensorProto that hold data.
inline constexpr uint32_t kFloatDataField = 4;
inline constexpr uint32_t kInt32DataField = 5;
inline constexpr uint32_t kStringDataField = 6;
inline constexpr uint32_t kInt64DataField = 7;
inline constexpr uint32_t kRawDataField = 9;
inline constexpr uint32_t kDoubleDataField = 10;
inline constexpr uint32_t kUInt64DataField = 11;

/// Whether a field of a TensorProto is one of the typed data fields. With the wrong wire type it
/// is an unknown field to protobuf, and so to us.
bool is_typed_data(const wire::Field& field);

struct CutTensor {
  std::string header;  ///< The serialized TensorProto less its data.
  std::optional<wire::Range> raw;
  wire::ListFields typed;  ///< Such as float_data.
};

struct Skeleton {
  std::string bytes;
  std::vector<CutTensor> tensors;
};

/// Walks a model file, noting where the tensors' data is without reading it.
Skeleton cut_skeleton(const ByteSource& file);

/// The model file for a skeleton, with each stand-in replaced by `tensor_message(index)`.
SourcePtr splice_skeleton(const ByteSource& skeleton,
                          const std::function<Rope(uint64_t)>& tensor_message);

}  // namespace graftwork::onnx_io
