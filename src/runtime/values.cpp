#include "runtime/values.h"

#include <fmt/format.h>

#include <cstring>

namespace graftwork::ort {
namespace {

class ValueSource final : public ByteSource {
 public:
  ValueSource(Owned<OrtValue> value, const void* data, uint64_t size)
      : ByteSource(size), value_(std::move(value)), data_(static_cast<const std::byte*>(data)) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    std::memcpy(out.data(), data_ + offset, out.size());
  }

  Owned<OrtValue> value_;
  const std::byte* data_;
};

Tensor to_tensor(const Library& library, Owned<OrtValue> value) {
  const OrtApi& api = *library.api;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  library.check(api.GetTensorTypeAndShape(value.get(), &info));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType element_type{};
  size_t rank = 0;
  library.check(api.GetTensorElementType(info, &element_type));
  library.check(api.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  library.check(api.GetDimensions(info, shape.data(), rank));

  const auto dtype = static_cast<DType>(element_type);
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
  OrtValue* made = nullptr;
  library.check(
      api.CreateTensorAsOrtValue(library.allocator, tensor.shape().data(), tensor.shape().size(),
                                 static_cast<ONNXTensorElementDataType>(tensor.dtype()), &made));
  Owned<OrtValue> value(made, api.ReleaseValue);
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
