#pragma once

#include <onnx/defs/schema.h>

#include "internal/formats/onnx/schema.h"

namespace graftwork {

struct SchemaAccess {
  static const onnx::OpSchema& of(const Schema& schema) {
    return *static_cast<const onnx::OpSchema*>(schema.schema_);
  }
};

}  // namespace graftwork
