#include <fmt/format.h>
#include <onnx/defs/parser.h>

#include "graftwork/formats/onnx/text.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {
namespace {

/// libonnx's parser recurses without a limit.
void check_nesting(const std::string& text) {
  int depth = 0;
  bool is_comment = false;
  bool is_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (is_comment || is_string) {
      is_comment = is_comment && letter != '\n';
      is_string = is_string && letter != '"';
      at += is_string && letter == '\\' ? 1 : 0;
      continue;
    }
    is_comment = letter == '#';
    is_string = letter == '"';
    depth += letter == '{' || letter == '(' ? 1 : 0;
    depth -= letter == '}' || letter == ')' ? 1 : 0;
    if (depth > limits::kGraphNesting) {
      throw Error(ErrorCode::LimitExceeded,
                  fmt::format("is nested more than {} deep", limits::kGraphNesting));
    }
  }
}

template <typename Message>
void parse_next(onnx::OnnxParser& parser, Message& message) {
  std::string fault;
  try {
    const onnx::Common::Status status = parser.Parse(message);
    fault = status.IsOK() ? "" : status.ErrorMessage();
  } catch (const std::exception&) {
    fault = "a number is malformed or out of range " + parser.GetCurrentPos();
  }
  if (!fault.empty()) {
    throw Error(ErrorCode::InvalidInput, single_line(fault));
  }
}

}  // namespace

std::vector<Function> parse_onnx_functions(const std::string& text) {
  check_nesting(text);
  onnx::ModelProto holder;
  holder.set_ir_version(onnx::IR_VERSION);
  holder.mutable_graph()->set_name("functions");
  for (onnx::OnnxParser parser(text); !parser.EndOfInput();) {
    parse_next(parser, *holder.add_functions());
  }
  return from_message({.bytes = holder.SerializeAsString()}).functions;
}

Model parse_onnx_model(const std::string& text) {
  check_nesting(text);
  onnx::ModelProto model;
  onnx::OnnxParser parser(text);
  parse_next(parser, model);
  return from_message({.bytes = model.SerializeAsString()});
}

}  // namespace graftwork
