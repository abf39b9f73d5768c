#include "formats/onnx/skeleton.h"

#include <fmt/format.h>

#include <array>
#include <optional>
#include <utility>

#include "internal/base/limits.h"

namespace graftwork::onnx_io {
namespace {

enum class Message : uint8_t { Model, Training, Function, Graph, Node, Attribute, Sparse, Tensor };

struct Containment {
  Message outer;
  uint32_t field;
  Message inner;
};

// Every field of onnx.proto through which a TensorProto can be reached.
constexpr std::array<Containment, 19> kContainments = {{
    {Message::Graph, 1, Message::Node},          {Message::Node, 5, Message::Attribute},
    {Message::Graph, 5, Message::Tensor},        {Message::Graph, 15, Message::Sparse},
    {Message::Attribute, 5, Message::Tensor},    {Message::Attribute, 6, Message::Graph},
    {Message::Attribute, 10, Message::Tensor},   {Message::Attribute, 11, Message::Graph},
    {Message::Attribute, 22, Message::Sparse},   {Message::Attribute, 23, Message::Sparse},
    {Message::Sparse, 1, Message::Tensor},       {Message::Sparse, 2, Message::Tensor},
    {Message::Model, 7, Message::Graph},         {Message::Model, 20, Message::Training},
    {Message::Model, 25, Message::Function},     {Message::Training, 1, Message::Graph},
    {Message::Training, 2, Message::Graph},      {Message::Function, 7, Message::Node},
    {Message::Function, 11, Message::Attribute},
}};

constexpr uint32_t kDimsField = 1;

std::optional<Message> inner_message(Message outer, const wire::Field& field) {
  for (const Containment& containment : kContainments) {
    if (containment.outer == outer && containment.field == field.number &&
        field.type == wire::Type::Delimited) {
      return containment.inner;
    }
  }
  return std::nullopt;
}

using TensorRewriter = std::function<Rope(wire::Range)>;

/// A copy of a message with each tensor in it rewritten, and the lengths around them corrected.
Rope rewrite(wire::Reader& reader, Message message, wire::Range rest,
             const TensorRewriter& rewrite_tensor, int graph_depth) {
  if (message == Message::Tensor) {
    return rewrite_tensor(rest);
  }
  if (message == Message::Graph && ++graph_depth > limits::kGraphNesting) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("graphs are nested more than {} deep", limits::kGraphNesting));
  }
  Rope result;
  while (rest.size() != 0) {
    const wire::Field field = reader.take_field(rest);
    if (const std::optional<Message> inner = inner_message(message, field)) {
      wire::append_delimited(result, field.number,
                             rewrite(reader, *inner, field.value, rewrite_tensor, graph_depth));
    } else {
      result.append(reader.copy(field.whole));
    }
  }
  return result;
}

CutTensor cut_tensor(wire::Reader& reader, wire::Range rest) {
  CutTensor tensor;
  while (rest.size() != 0) {
    const wire::Field field = reader.take_field(rest);
    if (field.number == kRawDataField && field.type == wire::Type::Delimited) {
      tensor.raw = field.value;
    } else if (is_typed_data(field)) {
      const bool is_empty_list = field.value.size() == 0 && field.number != kStringDataField;
      if (!is_empty_list) {
        tensor.typed.note(field);
      }
    } else {
      tensor.header += reader.copy(field.whole);
    }
  }
  return tensor;
}

}  // namespace

bool is_typed_data(const wire::Field& field) {
  const bool delimited = field.type == wire::Type::Delimited;
  switch (field.number) {
    case kFloatDataField:
      return delimited || field.type == wire::Type::Fixed32;
    case kDoubleDataField:
      return delimited || field.type == wire::Type::Fixed64;
    case kInt32DataField:
    case kInt64DataField:
    case kUInt64DataField:
      return delimited || field.type == wire::Type::Varint;
    case kStringDataField:
      return delimited;
    default:
      return false;
  }
}

Skeleton cut_skeleton(const ByteSource& file) {
  Skeleton skeleton;
  wire::Reader reader(file);
  const auto cut = [&](wire::Range message) {
    Rope stand_in;
    stand_in.append(wire::varint_field(kDimsField, skeleton.tensors.size()));
    skeleton.tensors.push_back(cut_tensor(reader, message));
    return stand_in;
  };
  const SourcePtr bytes = rewrite(reader, Message::Model, {0, file.size()}, cut, 0).finish();
  skeleton.bytes = bytes->read_string(0, bytes->size());
  return skeleton;
}

SourcePtr splice_skeleton(const ByteSource& skeleton,
                          const std::function<Rope(uint64_t)>& tensor_message) {
  wire::Reader reader(skeleton);
  const auto splice = [&](wire::Range stand_in) {
    wire::Range index = reader.take_field(stand_in).value;
    return tensor_message(reader.take_varint(index));
  };
  return rewrite(reader, Message::Model, {0, skeleton.size()}, splice, 0).finish();
}

}  // namespace graftwork::onnx_io
