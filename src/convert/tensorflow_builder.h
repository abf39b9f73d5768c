#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "convert/import_builder.h"

namespace graftwork::convert {

struct ListInfo;
using ListInfoPtr = std::shared_ptr<ListInfo>;

/// Also keeps what the conversion of a TensorFlow graph knows beyond ONNX's types.
class TensorFlowBuilder final : public ImportBuilder {
 public:
  using ImportBuilder::ImportBuilder;

  /// Gives a value the name of its tensor in TensorFlow, unless it has one.
  void give_name(const Expr& x, const std::string& name);

  /// The type of a sequence of such tensors, of any shapes.
  ValueType sequence_type(DType dtype);

  void warn(const std::string& warning);
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// A TensorList or a TensorArray is an ONNX sequence. Gives what is known of its elements, and
  /// null for a tensor.
  friend ListInfoPtr list_info(const Expr& x);

  /// Notes that, unless it is null.
  friend Expr as_list(const Expr& sequence, const ListInfoPtr& info);

 private:
  std::unordered_set<const Value*> named_;
  std::unordered_map<const Value*, ListInfoPtr> lists_;
  std::vector<std::string> warnings_;
};

ListInfoPtr list_info(const Expr& x);
Expr as_list(const Expr& sequence, const ListInfoPtr& info);

/// The builder of an expression in a TensorFlow rule.
TensorFlowBuilder& builder_of(const Expr& x);

}  // namespace graftwork::convert
