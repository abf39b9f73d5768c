#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "internal/base/text.h"
#include "internal/quant/scheme.h"

namespace graftwork::quant {

std::span<const Scheme> all_schemes() {
  using Codes = kernels::CodeFormat;
  using Rule = kernels::ScaleRule;
  static constexpr std::array kSchemes = {
      Scheme{.name = "fp8-dynamic",
             .format = "float-quantized",
             .codes = Codes::Float8,
             .quantizes_inputs = true},
      Scheme{.name = "fp8-block",
             .format = "float-quantized",
             .codes = Codes::Float8,
             .group_size = kBlockSize,
             .has_blocks = true,
             .quantizes_inputs = true},
      Scheme{.name = "w8a8",
             .format = "int-quantized",
             .codes = Codes::Int8,
             .quantizes_inputs = true},
      Scheme{"w8a16", "pack-quantized", Codes::OffsetInt8, Rule::Symmetric, 128},
      Scheme{"w4a16", "pack-quantized", Codes::OffsetInt4, Rule::Symmetric, 128},
      Scheme{"w4a16-asym", "pack-quantized", Codes::OffsetInt4, Rule::Asymmetric, 128},
      Scheme{"nvfp4a16", "nvfp4-pack-quantized", Codes::Float4, Rule::Float8, 16},
      Scheme{"mxfp4", "mxfp4-pack-quantized", Codes::Float4, Rule::PowerOfTwo, 32, false, true},
      Scheme{"mxfp4a16", "mxfp4-pack-quantized", Codes::Float4, Rule::PowerOfTwo, 32},
  };
  return kSchemes;
}

std::string plain_scheme_name(std::string_view name) {
  std::string plain = lower_case(name);
  std::ranges::replace(plain, '_', '-');
  return plain;
}

Scheme find_scheme(std::string_view name) {
  const auto found = std::ranges::find(all_schemes(), plain_scheme_name(name), &Scheme::name);
  if (found == all_schemes().end()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("'{}' is none of the schemes {}", name,
                            fmt::join(std::views::transform(all_schemes(), &Scheme::name), ", ")));
  }
  return *found;
}

Scheme scheme_with_group(std::string_view name, std::optional<int64_t> group_size) {
  Scheme scheme = find_scheme(name);
  const int64_t size = group_size == -1 ? 0 : group_size.value_or(scheme.group_size);
  if (size != scheme.group_size && !scheme.takes_group_size()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} has a layout of its own, so the option `group_size` does not apply",
                            scheme.name));
  }
  if (size < 0 || size % kSmallestGroup != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the option `group_size` takes a multiple of {}, or -1 for whole rows",
                            kSmallestGroup));
  }
  scheme.group_size = size;
  return scheme;
}

int64_t width_unit(const Scheme& scheme) {
  const int64_t in_a_word = scheme.is_packed() ? 32 / bits_of(scheme.codes) : 1;
  return scheme.group_size != 0 ? scheme.group_size : in_a_word;
}

}  // namespace graftwork::quant
