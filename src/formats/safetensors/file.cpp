// A safetensors file is an 8-byte length, that many bytes of JSON, and the tensors' data. The JSON
// gives each tensor a dtype, a shape and a range of the data; the ranges tile the data exactly.

#include "internal/formats/safetensors/file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "formats/json.h"
#include "internal/base/checked.h"
#include "internal/base/limits.h"
#include "internal/formats/detect.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/rope.h"

namespace graftwork {
namespace {

using nlohmann::json;

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kAlignment = 8;
constexpr std::string_view kMetadataKey = "__metadata__";

struct NamedDType {
  std::string_view name;
  DType dtype;
};

constexpr std::array<NamedDType, 22> kDTypes = {{
    {"BOOL", DType::Bool},
    {"F4", DType::Float4E2M1},
    {"F6_E2M3", DType::Float6E2M3},
    {"F6_E3M2", DType::Float6E3M2},
    {"U8", DType::UInt8},
    {"I8", DType::Int8},
    {"F8_E5M2", DType::Float8E5M2},
    {"F8_E4M3", DType::Float8E4M3FN},
    {"F8_E8M0", DType::Float8E8M0},
    {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ},
    {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ},
    {"I16", DType::Int16},
    {"U16", DType::UInt16},
    {"F16", DType::Float16},
    {"BF16", DType::BFloat16},
    {"I32", DType::Int32},
    {"U32", DType::UInt32},
    {"F32", DType::Float32},
    {"C64", DType::Complex64},
    {"F64", DType::Float64},
    {"I64", DType::Int64},
    {"U64", DType::UInt64},
}};

Error invalid(std::string cause) { return {ErrorCode::InvalidInput, std::move(cause)}; }

Error cut_off(std::string_view part, uint64_t needed, uint64_t present) {
  return invalid(
      fmt::format("is cut off: its {} needs {} bytes and has {}; download or copy it again", part,
                  needed, present));
}

void require_whole_bytes(DType dtype, const Shape& shape) {
  if (count_elements(shape) * bits_of(dtype) % 8 != 0) {
    throw invalid("its elements do not fill a whole number of bytes");
  }
}

std::vector<int64_t> counts_in(const json& entry, const char* key) {
  const auto is_count = [](const json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_count)) {
    throw invalid(fmt::format("its \"{}\" is not a list of whole numbers from 0 up", key));
  }
  return list->get<std::vector<int64_t>>();
}

DType dtype_in(const json& entry) {
  const auto name = entry.find("dtype");
  if (name == entry.end() || !name->is_string()) {
    throw invalid("has no dtype");
  }
  const auto* const found = std::ranges::find(kDTypes, name->get<std::string>(), &NamedDType::name);
  if (found == kDTypes.end()) {
    throw invalid(fmt::format("has the unknown dtype {}", name->dump()));
  }
  return found->dtype;
}

std::optional<TextMap> metadata_in(const json& value) {
  if (value.is_null()) {
    return std::nullopt;
  }
  if (!value.is_object() || !std::ranges::all_of(value, &json::is_string)) {
    throw invalid("its metadata is not a map of strings");
  }
  return value.get<TextMap>();
}

/// A tensor's range of the data, and its name.
using Extent = std::tuple<uint64_t, uint64_t, std::string>;

void require_tiling(std::vector<Extent> extents, uint64_t data_size) {
  std::ranges::sort(extents);
  uint64_t covered = 0;
  for (const auto& [begin, end, name] : extents) {
    if (begin != covered) {
      throw invalid(begin < covered ? "overlaps another tensor" : "has a gap before its data")
          .located({}, describe("tensor", name));
    }
    covered = end;
  }
  if (covered != data_size) {
    throw invalid(fmt::format("has {} bytes after its last tensor", data_size - covered));
  }
}

Safetensors parse(const json& header, const SourcePtr& data) {
  Safetensors content;
  std::vector<Extent> extents;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      content.metadata = metadata_in(entry);
      continue;
    }
    try {
      const DType dtype = dtype_in(entry);
      const Shape shape = counts_in(entry, "shape");
      const std::vector<int64_t> offsets = counts_in(entry, "data_offsets");
      if (offsets.size() != 2 || offsets[0] > offsets[1]) {
        throw invalid("its data_offsets are not a start and an end");
      }
      const auto begin = static_cast<uint64_t>(offsets[0]);
      const auto end = static_cast<uint64_t>(offsets[1]);
      if (end > data->size()) {
        throw cut_off("data", end, data->size());
      }
      require_whole_bytes(dtype, shape);
      content.tensors.emplace(name, Tensor(dtype, shape, slice_source(data, begin, end - begin)));
      extents.emplace_back(begin, end, name);
    } catch (const Error& error) {
      throw error.located({}, describe("tensor", name));
    }
  }
  require_tiling(std::move(extents), data->size());
  return content;
}

Safetensors read(const std::shared_ptr<const InputFile>& file) {
  if (detect_format(*file) != FileFormat::Safetensors) {
    throw invalid("is cut off or not a safetensors file");
  }
  const SourcePtr whole = file_source(file);
  uint64_t length = 0;
  whole->read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > limits::kSafetensorsHeaderBytes) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("its header of {} bytes is over the format's limit of {}", length,
                            limits::kSafetensorsHeaderBytes));
  }
  const uint64_t available = whole->size() - kLengthBytes;
  if (length > available) {
    throw cut_off("header", length, available);
  }
  return parse(parse_json_object(whole->read_string(kLengthBytes, length)),
               slice_source(whole, kLengthBytes + length, available - length));
}

/// By name as far as alignment allows, which keeps a module's parts together: they are all made
/// from one dense tensor, which is then still in the page cache. Odd sizes go last, widest first.
std::vector<const TensorMap::value_type*> in_file_order(const TensorMap& tensors) {
  std::vector<const TensorMap::value_type*> order;
  for (const auto& entry : tensors) {
    order.push_back(&entry);
  }
  std::ranges::stable_sort(order, std::greater<>(), [](const TensorMap::value_type* entry) {
    const Tensor& tensor = entry->second;
    return tensor.byte_size() % kAlignment == 0 ? 64 : bits_of(tensor.dtype());
  });
  return order;
}

std::string header_entry(const std::string& name, const Tensor& tensor, uint64_t offset) {
  const auto* const dtype = std::ranges::find(kDTypes, tensor.dtype(), &NamedDType::dtype);
  if (dtype == kDTypes.end() || name == kMetadataKey) {
    throw Error(ErrorCode::Unsupported, "safetensors does not allow its name or its dtype");
  }
  require_whole_bytes(tensor.dtype(), tensor.shape());
  return fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json(name).dump(),
                     dtype->name, json(tensor.shape()).dump(), offset, offset + tensor.byte_size());
}

}  // namespace

Safetensors read_safetensors(const std::shared_ptr<const InputFile>& file) {
  try {
    return read(file);
  } catch (const Error& error) {
    throw error.located(file->path());
  }
}

SourcePtr safetensors_source(const Safetensors& content) {
  std::string header = "{";
  if (content.metadata) {
    header += fmt::format("\"{}\":{}", kMetadataKey, json(*content.metadata).dump());
  }
  Rope data;
  for (const auto* const entry : in_file_order(content.tensors)) {
    const auto& [name, tensor] = *entry;
    try {
      header += (header.size() == 1 ? "" : ",") + header_entry(name, tensor, data.size());
      data.append(tensor.source());
    } catch (const Error& error) {
      throw error.located({}, describe("tensor", name));
    }
  }
  header += '}';
  header.resize(round_up(header.size(), kAlignment), ' ');
  const uint64_t length = header.size();
  if (length > limits::kSafetensorsHeaderBytes) {
    throw Error(ErrorCode::LimitExceeded, "there are too many tensors for one safetensors header");
  }

  Rope file;
  file.append(std::string_view(reinterpret_cast<const char*>(&length), kLengthBytes));
  file.append(header);
  file.append(std::move(data));
  return std::move(file).finish();
}

}  // namespace graftwork
