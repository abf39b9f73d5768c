#include <fcntl.h>
#include <simdutf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "graftwork/base/error.h"
#include "internal/base/file.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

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

/// Also drops the invisible characters that come with text pasted from a page or joined by `cat`.
std::string_view trim(std::string_view line) {
  constexpr std::array<std::string_view, 7> kBlanks = {
      " ", "\t", "\f", "\x1A", "\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"};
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

std::string decode_text(std::string text) {
  const simdutf::encoding_type mark = simdutf::BOM::check_bom(text.data(), text.size());
  text.erase(0, simdutf::BOM::bom_byte_size(mark));
  if (mark == simdutf::UTF16_LE || mark == simdutf::UTF16_BE) {
    std::u16string units(text.size() / 2, 0);
    std::memcpy(units.data(), text.data(), units.size() * 2);
    if (mark == simdutf::UTF16_BE) {
      simdutf::change_endianness_utf16(units.data(), units.size(), units.data());
    }
    text = to_utf8(units);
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
