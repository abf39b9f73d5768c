#include "graftwork/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <string_view>

#include "graftwork/base/error.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

/// Which bit patterns of a small float are not finite numbers.
enum class Specials : uint8_t { Ieee, TopIsNan, NegativeZeroIsNan, None };

struct Traits {
  std::string_view name;
  DTypeKind kind = DTypeKind::Unknown;
  unsigned bits = 0;
  // For floats under 32 bits:
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::Ieee;
};

using enum DTypeKind;

// Indexed by DType.
constexpr std::array<Traits, 29> kTraits = {{
    {"undefined"},
    {"float32", Float, 32},
    {"uint8", Unsigned, 8},
    {"int8", Signed, 8},
    {"uint16", Unsigned, 16},
    {"int16", Signed, 16},
    {"int32", Signed, 32},
    {"int64", Signed, 64},
    {"string", String},
    {"bool", Bool, 8},
    {"float16", Float, 16, 10, 15},
    {"float64", Float, 64},
    {"uint32", Unsigned, 32},
    {"uint64", Unsigned, 64},
    {"complex64", Complex, 64},
    {"complex128", Complex, 128},
    {"bfloat16", Float, 16, 7, 127},
    {"float8_e4m3fn", Float, 8, 3, 7, Specials::TopIsNan},
    {"float8_e4m3fnuz", Float, 8, 3, 8, Specials::NegativeZeroIsNan},
    {"float8_e5m2", Float, 8, 2, 15},
    {"float8_e5m2fnuz", Float, 8, 2, 16, Specials::NegativeZeroIsNan},
    {"uint4", Unsigned, 4},
    {"int4", Signed, 4},
    {"float4_e2m1fn", Float, 4, 1, 1, Specials::None},
    {"float8_e8m0fnu", Float, 8, 0, 127, Specials::TopIsNan},
    {"uint2", Unsigned, 2},
    {"int2", Signed, 2},
    {"float6_e2m3fn", Float, 6, 3, 1, Specials::None},
    {"float6_e3m2fn", Float, 6, 2, 3, Specials::None},
}};

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Traits traits_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < kTraits.size() ? kTraits[index] : Traits{};
}

uint64_t low_bits(unsigned count) { return ~uint64_t{0} >> (64 - count); }

Error not_a_number_type(DType dtype) {
  return {ErrorCode::Unsupported, name_of(dtype) + " elements are not real numbers"};
}

double decode_small_float(const Traits& type, uint64_t code) {
  const uint64_t magnitude = code & low_bits(type.bits - 1);
  const bool negative = magnitude != code;
  const auto exponent = static_cast<int>(magnitude >> type.mantissa_bits);
  const auto mantissa = static_cast<double>(magnitude & low_bits(type.mantissa_bits));
  const auto top_exponent = static_cast<int>(low_bits(type.bits - 1) >> type.mantissa_bits);

  if ((type.specials == Specials::TopIsNan && magnitude == low_bits(type.bits - 1)) ||
      (type.specials == Specials::NegativeZeroIsNan && negative && magnitude == 0)) {
    return kNan;
  }
  double value = 0;
  if (type.specials == Specials::Ieee && exponent == top_exponent) {
    value = mantissa == 0 ? std::numeric_limits<double>::infinity() : kNan;
  } else {
    const double leading_one = exponent == 0 ? 0 : std::ldexp(1.0, type.mantissa_bits);
    const int power = std::max(exponent, 1) - type.bias - type.mantissa_bits;
    value = std::ldexp(leading_one + mantissa, power);
  }
  return negative ? -value : value;
}

/// Positive codes rise with their values, and the finite ones come first.
uint64_t round_to_small_float(const Traits& type, double value, bool clamps) {
  const uint64_t top = low_bits(type.bits - 1);
  const uint64_t sign = std::signbit(value) ? top + 1 : 0;
  uint64_t largest = top;
  if (type.specials == Specials::Ieee || type.specials == Specials::TopIsNan) {
    largest -= type.specials == Specials::Ieee ? uint64_t{1} << type.mantissa_bits : 1;
  }
  const uint64_t nan = type.specials == Specials::NegativeZeroIsNan ? top + 1 : sign | top;
  if (std::isnan(value)) {
    return nan;
  }
  const double magnitude = std::min(std::abs(value), std::numeric_limits<double>::max());
  const int exponent = std::max(std::ilogb(magnitude), 1 - type.bias);
  const double steps = std::nearbyint(std::ldexp(magnitude, type.mantissa_bits - exponent));
  const uint64_t code = (static_cast<uint64_t>(exponent + type.bias - 1) << type.mantissa_bits) +
                        static_cast<uint64_t>(steps);
  if (code <= largest) {
    return code == 0 && type.specials == Specials::NegativeZeroIsNan ? 0 : sign | code;
  }
  if (clamps || type.specials == Specials::None) {
    return sign | largest;
  }
  return type.specials == Specials::Ieee ? sign | (largest + 1) : nan;
}

uint64_t encode_power_of_two(double value) {
  const double magnitude = std::clamp(std::abs(value), 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(magnitude);
  return static_cast<uint64_t>(std::nearbyint(exponent + 126 + std::ldexp(magnitude, -exponent)));
}

uint64_t encode_integer(DType dtype, double value) {
  const unsigned bits = bits_of(dtype);
  const double largest = largest_value(dtype);
  if (kind_of(dtype) == Signed) {
    const double smallest = -std::ldexp(1.0, static_cast<int>(bits) - 1);
    const double rounded = std::clamp(std::nearbyint(value), smallest, largest);
    return static_cast<uint64_t>(static_cast<int64_t>(rounded)) & low_bits(bits);
  }
  return static_cast<uint64_t>(std::clamp(std::nearbyint(value), 0.0, largest));
}

}  // namespace

DTypeKind kind_of(DType dtype) { return traits_of(dtype).kind; }

unsigned bits_of(DType dtype) { return traits_of(dtype).bits; }

std::string name_of(DType dtype) {
  const std::string_view name = traits_of(dtype).name;
  return name.empty() ? "dtype_" + std::to_string(static_cast<int32_t>(dtype)) : std::string(name);
}

DType parse_dtype(std::string_view name) {
  const std::string wanted = lower_case(name);
  if (wanted == "float" || wanted == "double") {
    return wanted == "float" ? DType::Float32 : DType::Float64;
  }
  const auto* const found = std::ranges::find(kTraits, wanted, &Traits::name);
  if (found == kTraits.end() || found->kind == Unknown) {
    throw Error(ErrorCode::InvalidArgument,
                "'" + std::string(name) + "' is not a type such as float32 or int64");
  }
  return static_cast<DType>(found - kTraits.begin());
}

bool is_real(DType dtype) {
  return kind_of(dtype) == DTypeKind::Float || is_integer(dtype) || dtype == DType::Bool;
}

bool is_integer(DType dtype) { return kind_of(dtype) == Signed || kind_of(dtype) == Unsigned; }

double decode_element(DType dtype, uint64_t code) {
  const Traits type = traits_of(dtype);
  if (dtype == DType::Float32) {
    return std::bit_cast<float>(static_cast<uint32_t>(code));
  }
  if (dtype == DType::Float64) {
    return std::bit_cast<double>(code);
  }
  if (dtype == DType::Float8E8M0) {
    return code == 0xFF ? kNan : std::ldexp(1.0, static_cast<int>(code) - type.bias);
  }
  switch (type.kind) {
    case Float:
      return decode_small_float(type, code);
    case Signed:
      return static_cast<double>(static_cast<int64_t>(code << (64 - type.bits)) >>
                                 (64 - type.bits));
    case Unsigned:
    case Bool:
      return static_cast<double>(code);
    default:
      throw not_a_number_type(dtype);
  }
}

uint64_t encode_element(DType dtype, double value) {
  if (std::isnan(value)) {
    value = 0;
  }
  if (kind_of(dtype) != Float) {
    return encode_integer(dtype, value);
  }
  if (dtype == DType::Float8E8M0) {
    return encode_power_of_two(value);
  }
  const uint64_t code = round_to_float(dtype, value, Overflow::Saturate);
  return bits_of(dtype) < 32 && decode_element(dtype, code) == 0 ? 0 : code;
}

uint64_t round_to_float(DType dtype, double value, Overflow overflow) {
  const bool clamps =
      overflow == Overflow::Saturate || (overflow == Overflow::ClampFinite && std::isfinite(value));
  if (dtype != DType::Float32 && dtype != DType::Float64) {
    return round_to_small_float(traits_of(dtype), value, clamps);
  }
  value = clamps ? std::clamp(value, -largest_value(dtype), largest_value(dtype)) : value;
  return dtype == DType::Float64 ? std::bit_cast<uint64_t>(value)
                                 : std::bit_cast<uint32_t>(static_cast<float>(value));
}

double largest_value(DType dtype) {
  const Traits type = traits_of(dtype);
  if (dtype == DType::Float32) {
    return std::numeric_limits<float>::max();
  }
  if (dtype == DType::Float64) {
    return std::numeric_limits<double>::max();
  }
  switch (type.kind) {
    case Float:
      return decode_element(dtype, encode_element(dtype, std::numeric_limits<double>::max()));
    case Signed:
    case Unsigned: {
      // Rounded down, since a double cannot hold the largest 64-bit integers.
      const int value_bits = static_cast<int>(type.bits) - (type.kind == Signed ? 1 : 0);
      return std::floor(std::nextafter(std::ldexp(1.0, value_bits), 0.0));
    }
    case Bool:
      return 1;
    default:
      throw not_a_number_type(dtype);
  }
}

}  // namespace graftwork
