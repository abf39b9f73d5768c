#include "internal/base/text.h"

#include <fmt/format.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

#include "graftwork/base/error.h"

namespace graftwork {
namespace {

void require_converted(const simdutf::result& result, std::string_view encoding) {
  if (result.is_err()) {
    throw Error(ErrorCode::InvalidInput, fmt::format("has text that is not valid {}", encoding));
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  const auto escape = [&](size_t count) {
    for (const char byte : text.substr(0, count)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(std::min(count, text.size()));
  };
  while (!text.empty()) {
    const size_t rest =
        text.size() - simdutf::validate_utf8_with_errors(text.data(), text.size()).count;
    while (text.size() > rest) {
      if (text >= "\xC2\x80" && text < "\xC2\xA0") {  // The C1 control characters.
        escape(2);
      } else if (text < " " || text.front() == '\x7F') {
        escape(1);
      } else {
        result += text.front();
        text.remove_prefix(1);
      }
    }
    escape(1);
  }
  return result;
}

std::string to_utf8(std::u16string_view units) {
  std::string text(simdutf::utf8_length_from_utf16(units.data(), units.size()), '\0');
  require_converted(
      simdutf::convert_utf16_to_utf8_with_errors(units.data(), units.size(), text.data()),
      "UTF-16");
  return text;
}

std::string to_utf8(std::u32string_view letters) {
  std::string text(simdutf::utf8_length_from_utf32(letters.data(), letters.size()), '\0');
  require_converted(
      simdutf::convert_utf32_to_utf8_with_errors(letters.data(), letters.size(), text.data()),
      "UTF-32");
  return text;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string letters(simdutf::utf32_length_from_utf8(text.data(), text.size()), 0);
  require_converted(
      simdutf::convert_utf8_to_utf32_with_errors(text.data(), text.size(), letters.data()),
      "UTF-8");
  return letters;
}

std::string lower_case_extension(const std::filesystem::path& path) {
  return lower_case(path.extension().string());
}

std::string lower_case(std::string_view text) {
  std::string result;
  for (const char character : text) {
    result += static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  }
  return result;
}

std::string single_line(std::string_view text) {
  std::string result;
  bool after_space = false;
  for (const char character : text) {
    if (std::isspace(static_cast<unsigned char>(character)) != 0) {
      after_space = true;
      continue;
    }
    if (after_space && !result.empty()) {
      result += ' ';
    }
    result += character;
    after_space = false;
  }
  return result;
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) {
    return fmt::format("{} B", bytes);
  }
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  while (amount >= 1024) {
    amount /= 1024;
    ++unit;
  }
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

uint64_t parse_bytes(std::string_view text) {
  double amount = 0;
  const char* const last = std::to_address(text.end());
  const auto [rest, status] = std::from_chars(std::to_address(text.begin()), last, amount);
  bool valid = status == std::errc();
  if (valid && rest != last) {
    const std::string unit = lower_case({rest, last});
    const size_t power = std::string_view("kmg").find(unit.front()) + 1;
    const bool is_decimal = unit.substr(1) == "b";  // As transformers reads "5GB".
    valid = power != 0 && (unit.size() == 1 || is_decimal || unit.substr(1) == "ib");
    amount *= std::pow(is_decimal ? 1000.0 : 1024.0, power);
  }
  const bool in_range = amount >= 0 && amount < std::ldexp(1.0, 63);
  if (!valid || !in_range) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("'{}' is not a size; write it like 1024, 16K, 4M or 1G", text));
  }
  return static_cast<uint64_t>(amount);
}

}  // namespace graftwork
