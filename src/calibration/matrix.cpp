#include "internal/calibration/matrix.h"

#include <dlfcn.h>

#include <algorithm>

#include "graftwork/base/error.h"
#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "internal/tensor/cast.h"

namespace graftwork::calibration {
namespace {

// CBLAS's enumerations.
constexpr int kRowMajor = 101;
constexpr int kAsItIs = 111;
constexpr int kTransposed = 112;
constexpr int kUpper = 121;

struct Blas {
  int (*get_threads)();
  void (*set_threads)(int);
  void (*gemm)(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
               float*, int);
  void (*syrk)(int, int, int, int, int, float, const float*, int, float, float*, int);

  // LAPACK's are Fortran: by columns, by reference, and with each text's length at the end.
  void (*potrf)(const char*, const int*, float*, const int*, int*, size_t);
  void (*trtri)(const char*, const char*, const int*, float*, const int*, int*, size_t, size_t);
};

Blas load_blas() {
  void* const handle = ::dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  const auto bind = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(handle != nullptr ? ::dlsym(handle, name) : nullptr);
    if (function == nullptr) {
      const char* const cause = ::dlerror();
      throw Error(ErrorCode::NotFound,
                  std::string("cannot load OpenBLAS, which calibration needs: ") +
                      (cause != nullptr ? cause : name));
    }
  };
  Blas blas = {};
  bind(blas.get_threads, "openblas_get_num_threads");
  bind(blas.set_threads, "openblas_set_num_threads");
  bind(blas.gemm, "cblas_sgemm");
  bind(blas.syrk, "cblas_ssyrk");
  bind(blas.potrf, "spotrf_");
  bind(blas.trtri, "strtri_");
  return blas;
}

const Blas& blas() {
  static const Blas loaded = load_blas();
  return loaded;
}

int narrow(int64_t size) {
  if (size > INT32_MAX) {
    throw Error(ErrorCode::LimitExceeded, "a batch is too large; lower the option `batch_size`");
  }
  return static_cast<int>(size);
}

}  // namespace

Floats floats_of(const Tensor& tensor) {
  Floats values(tensor.element_count());
  cast_tensor(tensor, DType::Float32).source()->read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

Tensor tensor_of(Floats values, const Shape& shape) {
  const auto owner = std::make_shared<const Floats>(std::move(values));
  return {DType::Float32, shape, borrowed_source(std::as_bytes(std::span(*owner)), owner)};
}

void for_each_row(int64_t rows, const Execution& execution,
                  const std::function<void(int64_t)>& work) {
  constexpr int64_t kRowsAtOnce = 256;
  parallel_for(divide_up(rows, kRowsAtOnce), execution, [&](uint64_t part) {
    const auto first = static_cast<int64_t>(part) * kRowsAtOnce;
    for (int64_t row = first; row < std::min(rows, first + kRowsAtOnce); ++row) {
      work(row);
    }
  });
}

BlasThreads::BlasThreads(unsigned count) : set_(blas().set_threads), before_(blas().get_threads()) {
  set_(static_cast<int>(count));
}

void multiply(float factor, const Block& left, const Block& right, float keep,
              const Block& result) {
  blas().gemm(kRowMajor, kAsItIs, kAsItIs, narrow(left.rows), narrow(right.columns),
              narrow(left.columns), factor, left.data, narrow(left.stride), right.data,
              narrow(right.stride), keep, result.data, narrow(result.stride));
}

void multiply_by_transpose(const Block& left, const Block& right, const Block& result) {
  blas().gemm(kRowMajor, kAsItIs, kTransposed, narrow(left.rows), narrow(right.rows),
              narrow(left.columns), 1, left.data, narrow(left.stride), right.data,
              narrow(right.stride), 0, result.data, narrow(result.stride));
}

void add_outer_products(const Block& x, bool rows_are_features, const Block& sum) {
  blas().syrk(kRowMajor, kUpper, rows_are_features ? kAsItIs : kTransposed, narrow(sum.rows),
              narrow(rows_are_features ? x.columns : x.rows), 1, x.data, narrow(x.stride), 1,
              sum.data, narrow(sum.stride));
}

bool factor_inverse(const Block& square) {
  // With both axes reversed, H's Cholesky factor is the inverse of U. That saves forming
  // inverse(H), and half the digits.
  const std::span<float> all(square.data, square.rows * square.columns);
  const int size = narrow(square.rows);
  int fault = 0;
  std::ranges::reverse(all);
  blas().potrf("U", &size, all.data(), &size, &fault, 1);
  if (fault == 0) {
    blas().trtri("U", "N", &size, all.data(), &size, &fault, 1, 1);
  }
  std::ranges::reverse(all);
  return fault == 0;
}

}  // namespace graftwork::calibration
