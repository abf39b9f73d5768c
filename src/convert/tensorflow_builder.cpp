#include "convert/tensorflow_builder.h"

#include <algorithm>

namespace graftwork::convert {

void TensorFlowBuilder::give_name(const Expr& x, const std::string& name) {
  if (x.is_given() && !x.value()->is_input() && named_.insert(x.value()).second) {
    x.value()->graph().rename(*x.value(), reserve(name));
  }
}

ValueType TensorFlowBuilder::sequence_type(DType dtype) {
  const Expr empty =
      add({.type = "SequenceEmpty"}, {}, {{"dtype", static_cast<int64_t>(dtype)}}).front();
  ValueType type = empty.type();
  graph().erase(*empty.value()->producer());
  return type;
}

void TensorFlowBuilder::warn(const std::string& warning) {
  if (std::ranges::find(warnings_, warning) == warnings_.end()) {
    warnings_.push_back(warning);
  }
}

TensorFlowBuilder& builder_of(const Expr& x) {
  return dynamic_cast<TensorFlowBuilder&>(x.builder());
}

Notes& notes_of(const Expr& x) { return builder_of(x).notes_[x.value()]; }

ListInfoPtr list_info(const Expr& x) { return notes_of(x).list; }

Expr as_list(const Expr& sequence, const ListInfoPtr& info) {
  if (info) {
    notes_of(sequence).list = info;
  }
  return sequence;
}

}  // namespace graftwork::convert
