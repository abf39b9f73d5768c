#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "convert/import_builder.h"

namespace graftwork::convert {

struct ListInfo;
using ListInfoPtr = std::shared_ptr<ListInfo>;

/// A fixed lookup table: two vectors of one length.
struct Table {
  Tensor keys;
  Tensor values;
};

/// How a list was made of another.
struct ListWrite {
  Expr list;
  Expr index;  ///< Left out for an item that is appended.
  Expr item;
  size_t uses = 0;  ///< The list's uses that the write made.
};

/// What a value stands for in TensorFlow, beyond its type in ONNX.
struct Notes {
  // A TensorList or a TensorArray is an ONNX sequence.
  ListInfoPtr list;
  Expr rows;         ///< The same elements as one tensor, which makes the sequence needless.
  Expr blank_count;  ///< Its length, if nothing has been written to it.
  std::optional<ListWrite> write;

  Expr imaginary;  ///< A complex tensor's value is its real part.
  std::optional<Table> table;

  bool is_plain() const { return !list && !imaginary.is_given() && !table; }
};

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

  friend Notes& notes_of(const Expr& x);

 private:
  std::unordered_set<const Value*> named_;
  std::unordered_map<const Value*, Notes> notes_;
  std::vector<std::string> warnings_;
};

Notes& notes_of(const Expr& x);

/// What is known of a list's elements, and null for a tensor.
ListInfoPtr list_info(const Expr& x);

/// Notes that, unless it is null.
Expr as_list(const Expr& sequence, const ListInfoPtr& info);

/// The builder of an expression in a TensorFlow rule.
TensorFlowBuilder& builder_of(const Expr& x);

}  // namespace graftwork::convert
