#include "formats/arrays/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "internal/base/checked.h"
#include "internal/base/text.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr uint64_t kLargestHeader = 16 << 10;  // NumPy itself refuses one of over 10,000 bytes.
constexpr size_t kLetterBytes = 4;

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 14> kTypeCodes = {{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

Error damaged() { return {ErrorCode::InvalidInput, "is cut off, or is not a NumPy array"}; }

struct Header {
  size_t size = 0;  ///< Of everything before the data.
  bool is_big_endian = false;
  bool is_column_major = false;
  std::string kind;
  size_t length = 0;  ///< Of an element in bytes, or of a string in letters.
  Shape shape;
};

Header parse_header(std::string_view file) {
  if (file.size() < kMagic.size() + 6 || !file.starts_with(kMagic)) {
    throw damaged();
  }
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, &file[kMagic.size() + 2], length_bytes);
  Header header = {.size = kMagic.size() + 2 + length_bytes + length};
  const std::string_view text = file.substr(header.size - length, length);
  if (RE2::PartialMatch(text, R"('descr': *(\[|'.?[OVMm]))")) {
    throw Error(ErrorCode::Unsupported,
                "holds Python objects, records or a type that NumPy cannot name, such as "
                "bfloat16; save it as plain numbers");
  }
  std::string order;
  std::string_view sizes;
  if (header.size > file.size() ||
      !RE2::PartialMatch(text, R"('descr': *'([<>|=])(\w)(\d+)')", &order, &header.kind,
                         &header.length) ||
      !RE2::PartialMatch(text, R"('shape': *\(([\d, ]*)\))", &sizes)) {
    throw damaged();
  }
  header.is_big_endian = order == ">";
  header.is_column_major = RE2::PartialMatch(text, "'fortran_order': *True");
  const RE2 number(R"( *(\d+) *,? *)");
  for (int64_t size = 0; RE2::Consume(&sizes, number, &size);) {
    header.shape.push_back(size);
  }
  if (!sizes.empty()) {
    throw damaged();
  }
  return header;
}

void swap_bytes(std::string& data, size_t width) {
  for (size_t at = 0; at + width <= data.size(); at += width) {
    std::ranges::reverse(std::span(&data[at], width));
  }
}

Tensor read_strings(const Header& header, std::string data) {
  const size_t width = checked_multiply(header.length, header.kind == "U" ? kLetterBytes : 1);
  if (width == 0 || checked_multiply(count_elements(header.shape), width) != data.size() ||
      (header.is_column_major && header.shape.size() > 1)) {
    throw damaged();
  }
  if (header.is_big_endian) {
    swap_bytes(data, kLetterBytes);
  }
  std::vector<std::string> strings;
  for (size_t at = 0; at < data.size(); at += width) {
    std::string text = data.substr(at, width);
    if (header.kind == "U") {
      std::u32string letters(header.length, 0);
      std::memcpy(letters.data(), text.data(), width);
      text = to_utf8(letters);
    }
    strings.push_back(text.erase(text.find_last_not_of('\0') + 1));
  }
  return Tensor::from_strings(header.shape, strings);
}

std::string with_header(std::string_view code, const Shape& shape, const std::string& data) {
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 code, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const size_t prefix = kMagic.size() + 4;
  text.resize(round_up(prefix + text.size() + 1, kHeaderAlignment) - prefix, ' ');
  text.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return std::string(kMagic) + version_and_length + text + data;
}

std::string write_strings(const Tensor& tensor) {
  std::vector<std::u32string> strings;
  size_t length = 1;
  for (const std::string& text : tensor.leading_strings(SIZE_MAX)) {
    length = std::max(length, strings.emplace_back(to_utf32(text)).size());
  }
  std::string data;
  for (std::u32string& letters : strings) {
    letters.resize(length);
    data.append(reinterpret_cast<const char*>(letters.data()), length * kLetterBytes);
  }
  return with_header(fmt::format("U{}", length), tensor.shape(), data);
}

}  // namespace

Tensor read_npy(const SourcePtr& file) {
  Header header = parse_header(file->read_string(0, std::min(file->size(), kLargestHeader)));
  SourcePtr data = slice_source(file, header.size, file->size() - header.size);
  if (header.kind == "U" || header.kind == "S") {
    return read_strings(header, data->read_string(0, data->size()));
  }
  const std::string code = header.kind + std::to_string(header.length);
  const auto* const type = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (type == kTypeCodes.end()) {
    throw Error(ErrorCode::Unsupported, fmt::format("ONNX has no type for NumPy's '{}'", code));
  }
  if (header.is_big_endian) {
    std::string bytes = data->read_string(0, data->size());
    swap_bytes(bytes, header.kind == "c" ? header.length / 2 : header.length);
    data = memory_source(std::move(bytes));
  }
  std::vector<int64_t> axes(header.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (header.is_column_major) {
    std::ranges::reverse(header.shape);
    std::ranges::reverse(axes);
  }
  return transpose_tensor({type->dtype, header.shape, data}, axes);
}

std::string write_npy(Tensor tensor) {
  if (tensor.dtype() == DType::String) {
    return write_strings(tensor);
  }
  const auto find_type = [&] {
    return std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype);
  };
  if (find_type() == kTypeCodes.end()) {
    tensor = cast_tensor(tensor, is_integer(tensor.dtype()) ? DType::Int8 : DType::Float32);
  }
  return with_header(find_type()->code, tensor.shape(),
                     tensor.source()->read_string(0, tensor.byte_size()));
}

}  // namespace graftwork
