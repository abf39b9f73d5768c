#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

#include "graftwork/base/error.h"
#include "internal/base/file.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

std::string read_to_end(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) {
    throw Error::from_errno(errno, "open", path);
  }
  std::string content;
  std::array<char, 16384> block{};
  while (content.size() <= limits::kTextFileBytes) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) {
      return content;
    }
    if (count > 0) {
      content.append(block.data(), static_cast<size_t>(count));
    } else if (errno != EINTR) {
      throw Error::from_errno(errno, "read", path);
    }
  }
  throw Error(ErrorCode::LimitExceeded,
              "is over the limit of " + format_bytes(limits::kTextFileBytes) + " for a text file",
              path);
}

void append_utf8(uint32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>(0xFF80U >> trailing | code >> (6 * trailing));
  for (int index = trailing - 1; index >= 0; --index) {
    text += static_cast<char>(0x80U | (code >> (6 * index) & 0x3FU));
  }
}

std::string utf16_to_utf8(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](size_t offset) -> uint32_t {
    const uint32_t first = static_cast<unsigned char>(bytes[offset]);
    const uint32_t second = static_cast<unsigned char>(bytes[offset + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t offset = 0; offset + 1 < bytes.size(); offset += 2) {
    uint32_t code = unit_at(offset);
    if ((code & 0xFC00) == 0xD800 && offset + 3 < bytes.size()) {
      offset += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(offset) & 0x3FF));
    }
    append_utf8(code, text);
  }
  return text;
}

/// Also drops the invisible characters that come with text pasted from a page or joined by `cat`.
std::string_view trim(std::string_view line) {
  constexpr std::array<std::string_view, 7> kBlanks = {" ",        "\t",           "\f",     "\x1A",
                                                       "\xC2\xA0", "\xE2\x80\x8B", kUtf8Mark};
  size_t size_before = 0;
  while (line.size() != size_before) {
    size_before = line.size();
    for (const std::string_view blank : kBlanks) {
      line.remove_prefix(line.starts_with(blank) ? blank.size() : 0);
      line.remove_suffix(line.ends_with(blank) ? blank.size() : 0);
    }
  }
  return line;
}

}  // namespace

std::string to_utf8(std::u32string_view letters) {
  std::string text;
  for (const char32_t letter : letters) {
    append_utf8(letter, text);
  }
  return text;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string letters;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text.front());
    size_t length = std::countl_one(lead);
    length = length < 2 || length > std::min<size_t>(text.size(), 4) ? 1 : length;
    char32_t code = length == 1 ? lead : lead & (0x7FU >> length);
    for (const char next : text.substr(1, length - 1)) {
      code = code << 6 | (static_cast<unsigned char>(next) & 0x3FU);
    }
    letters += code;
    text.remove_prefix(length);
  }
  return letters;
}

std::string decode_text(std::string text) {
  const bool big_endian = text.starts_with("\xFE\xFF");
  if (big_endian || text.starts_with("\xFF\xFE")) {
    text = utf16_to_utf8(text, big_endian);
  }
  if (text.starts_with(kUtf8Mark)) {
    text.erase(0, kUtf8Mark.size());
  }
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }
  if (text.find('\0') != std::string::npos) {
    throw Error(ErrorCode::InvalidInput, "is not a text file; save it as UTF-8");
  }
  return text;
}

std::string read_text_file(const std::filesystem::path& path) {
  try {
    return decode_text(read_to_end(path));
  } catch (const Error& error) {
    throw error.located(path);
  }
}

std::vector<std::string> read_name_list(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  std::vector<std::string> names;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view name = trim(std::string_view(text).substr(start, end - start));
    if (!name.empty()) {
      names.emplace_back(name);
    }
    start = end + 1;
  }
  return names;
}

}  // namespace graftwork
