#pragma once

#include <functional>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Row-major float32 matrices, on OpenBLAS, which is loaded when it is first needed.
namespace graftwork::calibration {

using Floats = std::vector<float>;

/// Part of a matrix that something else owns.
struct Block {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;

  float* row(int64_t index) const { return data + index * stride; }
  Block part(int64_t first_row, int64_t first_column, int64_t height, int64_t width) const {
    return {row(first_row) + first_column, height, width, stride};
  }
};

inline Block as_block(Floats& values, int64_t columns) {
  return {values.data(), std::ssize(values) / columns, columns, columns};
}

Floats floats_of(const Tensor& tensor);
Tensor tensor_of(Floats values, const Shape& shape);

/// On all threads.
void for_each_row(int64_t rows, const Execution& execution,
                  const std::function<void(int64_t)>& work);

/// Sets OpenBLAS's number of threads while it lives. The host may share that library, and PyTorch
/// hangs if the number stays changed. Throws if the library cannot be loaded.
class BlasThreads {
 public:
  explicit BlasThreads(unsigned count);
  ~BlasThreads() { set_(before_); }
  BlasThreads(const BlasThreads&) = delete;
  BlasThreads& operator=(const BlasThreads&) = delete;

 private:
  void (*set_)(int);
  int before_;
};

/// result = keep * result + factor * left * right.
void multiply(float factor, const Block& left, const Block& right, float keep, const Block& result);

/// result = left * right'.
void multiply_by_transpose(const Block& left, const Block& right, const Block& result);

/// Adds x' x to the upper triangle of `sum`, or x x' if the rows of x are the features.
void add_outer_products(const Block& x, bool rows_are_features, const Block& sum);

/// Replaces the upper triangle of a symmetric H with the U for which inverse(H) = U' U. Returns
/// false, and leaves rubbish, unless H is positive definite.
bool factor_inverse(const Block& square);

}  // namespace graftwork::calibration
