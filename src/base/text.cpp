#include "internal/base/text.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

#include "graftwork/base/error.h"

namespace graftwork {
namespace {

/// The length of the printable UTF-8 character at the start of `text`, or 0 if there is none.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {
    return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  }
  const size_t length = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) {
    return 0;
  }
  uint32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0) != 0x80) {
      return 0;
    }
    code = code << 6 | (byte & 0x3FU);
  }
  // Two-byte codes start after the C1 control characters.
  constexpr std::array<uint32_t, 3> kSmallestCode = {0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kSmallestCode[length - 2] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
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
    const auto suffix = static_cast<char>(std::toupper(static_cast<unsigned char>(*rest)));
    const size_t power = std::string_view("KMG").find(suffix);
    valid = power != std::string_view::npos && rest + 1 == last;
    amount = valid ? std::ldexp(amount, 10 * static_cast<int>(power + 1)) : 0;
  }
  const bool in_range = amount >= 0 && amount < std::ldexp(1.0, 63);
  if (!valid || !in_range) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("'{}' is not a size; write it like 1024, 16K, 4M or 1G", text));
  }
  return static_cast<uint64_t>(amount);
}

}  // namespace graftwork
