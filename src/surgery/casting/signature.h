#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"

namespace graftwork::casting {

using Side = Schema::Side;

struct RuntimeSignature;

/// Which ports of an operator share a type, and which float types they take: from ONNX's schema,
/// or from ONNX Runtime's for its own operators. Copies are cheap.
class Signature {
 public:
  /// Nothing for a plugin, a call of a function, or an operator that neither defines.
  static std::optional<Signature> find(const Node& node, std::span<const Opset> opsets);

  /// Ports with the same variable have the same type. Empty if the operator has no such port.
  std::string_view type_variable(Side side, size_t slot) const;

  /// For float32, float16 and bfloat16.
  bool allows(Side side, size_t slot, DType dtype) const;

 private:
  std::optional<Schema> schema_;
  const RuntimeSignature* runtime_ = nullptr;
};

/// An input or an output of a node.
struct Port {
  Side side = Side::Input;
  size_t slot = 0;
  const Value* value = nullptr;
};

/// The inputs and then the outputs, less those that are left out.
std::vector<Port> ports_of(const Node& node);

}  // namespace graftwork::casting
