#pragma once

#include "convert/tensorflow_builder.h"
#include "internal/formats/tensorflow/attributes.h"

namespace graftwork::convert {

/// What is known of a list's elements. Every state of one list shares it, so a write inside a loop
/// tells the reads after the loop.
struct ListInfo {
  DType dtype = DType::Undefined;

  /// What TensorFlow requires of every element.
  tf::PartialShape declared;

  /// What the elements written so far have in common; nothing before the first.
  std::optional<tf::PartialShape> written;

  bool has_placeholders = false;  ///< Whether it was made with zeros for elements of unknown shape.
  bool grows = false;             ///< Whether a write past its end makes it longer.
};

/// The list of a tensor's rows.
Expr unstack(const Expr& rows, const ListInfoPtr& info);

Expr stack(const Expr& list);

/// Whether it is a list whose elements have one known shape, so that a write needs no sequence.
bool is_one_tensor(const Expr& list);

bool is_fixed(const tf::PartialShape& shape);

/// The sizes that both have.
tf::PartialShape common_shape(const tf::PartialShape& left, const tf::PartialShape& right);

}  // namespace graftwork::convert
