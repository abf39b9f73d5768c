#pragma once

#include "convert/import_builder.h"

namespace graftwork::convert {

/// Rows of different lengths.
struct Ragged {
  Expr values;  ///< A vector.
  Expr splits;  ///< Where each row starts, and then where the last ends.
};

/// From the row of each value, in order, and the number of rows.
Expr splits_of(const Expr& row_ids, const Expr& count);

/// A matrix, cut or padded to `width`. Without one it is as wide as the longest row.
Expr to_dense(const Ragged& rows, const Expr& filler, std::optional<int64_t> width);

/// Int64 of [rows, size]: how often each row has each integer below `size`.
Expr count_in_each_row(const Ragged& rows, const Expr& size);

}  // namespace graftwork::convert
