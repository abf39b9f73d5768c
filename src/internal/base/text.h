#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graftwork {

/// `text` with control characters and invalid UTF-8 written as \xNN, so that a name from a model
/// cannot break a line or drive a terminal.
std::string printable(std::string_view text);

/// `text` with each run of white space made one space, and none at either end.
std::string single_line(std::string_view text);

/// "512 B", "1.5 KiB", "2.1 GiB".
std::string format_bytes(uint64_t bytes);

/// "1 weight", "2 weights".
std::string count_of(uint64_t count, std::string_view noun);

/// Nothing unless the whole text is a decimal `Number`. It does not depend on the locale.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const char* const end = std::to_address(text.end());
  const auto [rest, status] = std::from_chars(std::to_address(text.begin()), end, number);
  return status == std::errc() && rest == end ? std::optional(number) : std::nullopt;
}

/// Reads a byte count such as "1024", "16K" or "1.5G". The suffixes are binary.
uint64_t parse_bytes(std::string_view text);

/// ASCII letters only.
std::string lower_case(std::string_view text);

/// ".onnx" for "MODEL.ONNX".
std::string lower_case_extension(const std::filesystem::path& path);

// These throw on invalid text.
std::string to_utf8(std::u16string_view units);
std::string to_utf8(std::u32string_view letters);
std::u32string to_utf32(std::string_view text);

/// A text file's bytes as UTF-8. A byte-order mark is dropped; UTF-16 is converted.
std::string decode_text(std::string text);

/// The whole of a text file or pipe, decoded.
std::string read_text_file(const std::filesystem::path& path);

/// The non-blank lines of a text file, less the spaces around them. Any line ending will do.
std::vector<std::string> read_name_list(const std::filesystem::path& path);

}  // namespace graftwork
