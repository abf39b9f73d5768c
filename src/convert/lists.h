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

bool is_fixed(const tf::PartialShape& shape);

/// The sizes that both have.
tf::PartialShape common_shape(const tf::PartialShape& left, const tf::PartialShape& right);

}  // namespace graftwork::convert
