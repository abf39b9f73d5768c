#pragma once

#include <string>

#include "formats/onnx/proto.h"
#include "graftwork/graph/value_type.h"

namespace graftwork::onnx_io {

/// Everything of the declaration but its name, which is cleared.
ValueType take_value_type(onnx::ValueInfoProto& declaration);

void put_value_info(const std::string& name, const ValueType& type,
                    onnx::ValueInfoProto& declaration);

}  // namespace graftwork::onnx_io
