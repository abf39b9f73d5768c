#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace graftwork {

/// An element type, numbered as in ONNX. Any other number is a type from a later ONNX, whose
/// tensors are carried through unread.
enum class DType : int32_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,
  Float6E3M2 = 28,
};

enum class DTypeKind : uint8_t { Unknown, Float, Signed, Unsigned, Bool, Complex, String };

DTypeKind kind_of(DType dtype);

/// The width of one element; 0 for strings and unknown types.
unsigned bits_of(DType dtype);

/// NumPy's name for the type, such as "float16".
std::string name_of(DType dtype);

/// The type with that name, or with ONNX's, such as "float" or "DOUBLE". Throws if there is none.
DType parse_dtype(std::string_view name);

bool is_integer(DType dtype);

/// A float, an integer or bool.
bool is_real(DType dtype);

/// The value of an element whose bits are `code`. For floats, integers and bool.
double decode_element(DType dtype, uint64_t code);

/// The bits of the finite element nearest to `value`. For floats, integers and bool.
uint64_t encode_element(DType dtype, double value);

/// What becomes of a value that is too large for a float type.
enum class Overflow : uint8_t {
  ToInfinity,   ///< Or NaN, in a type that has no infinity.
  ClampFinite,  ///< The largest value, unless it was infinite.
  Saturate,     ///< The largest value, even if it was infinite.
};

/// The bits of `value` in a float type with a sign, rounded to the nearest with ties to even.
uint64_t round_to_float(DType dtype, double value, Overflow overflow);

/// The largest finite value of a float, integer or bool type.
double largest_value(DType dtype);

}  // namespace graftwork
