#include "runtime/onnxruntime/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace graftwork::ort {
namespace {

// The runtime's interface numbers these three in another order than ONNX does.
constexpr std::array kFromNumber24 = {DType::UInt2, DType::Int2, DType::Float8E8M0};
constexpr int kFirstRenumbered = 24;

DType dtype_of(const Library& library, const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType type{};
  library.check(library.api->GetTensorElementType(info, &type));
  const int place = type - kFirstRenumbered;
  return place >= 0 && place < std::ssize(kFromNumber24) ? kFromNumber24[place]
                                                         : static_cast<DType>(type);
}

Owned<OrtTensorTypeAndShapeInfo> info_of(const Library& library, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  library.check(library.api->GetTensorTypeAndShape(value, &info));
  return {info, library.api->ReleaseTensorTypeAndShapeInfo};
}

Owned<OrtValue> allocate(const Library& library, int type_number, const Shape& shape) {
  OrtValue* made = nullptr;
  library.check(library.api->CreateTensorAsOrtValue(
      library.allocator, shape.data(), shape.size(),
      static_cast<ONNXTensorElementDataType>(type_number), &made));
  return {made, library.api->ReleaseValue};
}

int type_number_for(const Library& library, DType dtype) {
  const auto* const found = std::ranges::find(kFromNumber24, dtype);
  // Version 1.24 reports its own numbers, but makes tensors by ONNX's.
  const auto takes_onnx_numbers = [&] {
    const Owned<OrtValue> probe = allocate(library, static_cast<int>(DType::UInt2), {4});
    return dtype_of(library, info_of(library, probe.get()).get()) == DType::UInt2;
  };
  return found == kFromNumber24.end() || takes_onnx_numbers()
             ? static_cast<int>(dtype)
             : kFirstRenumbered + static_cast<int>(found - kFromNumber24.begin());
}

class ValueSource final : public ByteSource {
 public:
  ValueSource(Owned<OrtValue> value, const void* data, uint64_t size)
      : ByteSource(size), value_(std::move(value)), data_(static_cast<const std::byte*>(data)) {}

  ConstBytes resident_bytes() const override { return {data_, size()}; }

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    std::memcpy(out.data(), data_ + offset, out.size());
  }

  Owned<OrtValue> value_;
  const std::byte* data_;
};

Tensor to_tensor(const Library& library, Owned<OrtValue> value) {
  const OrtApi& api = *library.api;
  const Owned<OrtTensorTypeAndShapeInfo> info = info_of(library, value.get());
  size_t rank = 0;
  library.check(api.GetDimensionsCount(info.get(), &rank));
  Shape shape(rank);
  library.check(api.GetDimensions(info.get(), shape.data(), rank));

  const DType dtype = dtype_of(library, info.get());
  if (dtype == DType::String) {
    std::vector<std::string> strings(count_elements(shape));
    for (size_t index = 0; index < strings.size(); ++index) {
      size_t length = 0;
      library.check(api.GetStringTensorElementLength(value.get(), index, &length));
      strings[index].resize(length);
      library.check(api.GetStringTensorElement(value.get(), length, index, strings[index].data()));
    }
    return Tensor::from_strings(shape, strings);
  }
  void* data = nullptr;
  library.check(api.GetTensorMutableData(value.get(), &data));
  const uint64_t size = dense_byte_size(dtype, shape);
  return {dtype, shape, std::make_shared<ValueSource>(std::move(value), data, size)};
}

}  // namespace

Owned<OrtValue> to_value(const Library& library, const Tensor& tensor) {
  const OrtApi& api = *library.api;
  Owned<OrtValue> value =
      allocate(library, type_number_for(library, tensor.dtype()), tensor.shape());
  OrtValue* const made = value.get();
  if (tensor.dtype() == DType::String) {
    size_t index = 0;
    for (const std::string& text : tensor.leading_strings(SIZE_MAX)) {
      char* place = nullptr;
      library.check(api.GetResizedStringTensorElementBuffer(made, index++, text.size(), &place));
      text.copy(place, text.size());
    }
    return value;
  }
  void* data = nullptr;
  library.check(api.GetTensorMutableData(made, &data));
  tensor.source()->read(0, Bytes(static_cast<std::byte*>(data), tensor.byte_size()));
  return value;
}

void append_tensors(const Library& library, Owned<OrtValue> value, const std::string& name,
                    Sample& sample) {
  const OrtApi& api = *library.api;
  int has_value = 0;
  if (value) {
    library.check(api.HasValue(value.get(), &has_value));
  }
  if (has_value == 0) {
    return;
  }
  ONNXType type{};
  library.check(api.GetValueType(value.get(), &type));
  if (type == ONNX_TYPE_TENSOR) {
    sample.push_back({name, to_tensor(library, std::move(value))});
    return;
  }
  size_t count = 0;
  library.check(api.GetValueCount(value.get(), &count));
  for (size_t index = 0; index < count; ++index) {
    OrtValue* item = nullptr;
    library.check(api.GetValue(value.get(), static_cast<int>(index), library.allocator, &item));
    append_tensors(library, {item, api.ReleaseValue}, fmt::format("{}/{}", name, index), sample);
  }
}

}  // namespace graftwork::ort
