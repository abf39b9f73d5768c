#include "surgery/casting/signature.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <vector>

namespace graftwork::casting {

struct RuntimeSignature {
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::map<std::string_view, std::string_view> floats = {{"tensor(float)", "f"},
                                                         {"tensor(float16)", "h"}};
};

namespace {

// scripts/onnxruntime_signatures.py makes the table, and describes its lines.
constexpr std::string_view kSignatures =
#include "surgery/casting/signatures.txt.inc"
    ;

using SignatureTable = std::map<std::pair<std::string_view, std::string_view>, RuntimeSignature>;

SignatureTable parse_signatures() {
  SignatureTable table;
  for (const std::string_view line : absl::StrSplit(kSignatures, '\n', absl::SkipEmpty())) {
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
    RuntimeSignature& signature = table[{words.at(0), words.at(1)}];
    signature.inputs = absl::StrSplit(words.at(2), ',');
    signature.outputs = absl::StrSplit(words.at(3), ',');
    for (const std::string_view word : std::span(words).subspan(4)) {
      const size_t mark = word.find('=');
      signature.floats[word.substr(0, mark)] = word.substr(mark + 1);
    }
  }
  return table;
}

}  // namespace

std::optional<Signature> Signature::find(const Node& node, std::span<const Opset> opsets) {
  Signature signature;
  signature.schema_ = Schema::find(node, opsets);
  if (signature.schema_) {
    return signature;
  }
  static const SignatureTable table = parse_signatures();
  const std::string_view domain = node.op.domain;
  const auto found = table.find({is_default_domain(domain) ? "-" : domain, node.op.type});
  if (found == table.end() || names_a_plugin(node)) {
    return std::nullopt;
  }
  signature.runtime_ = &found->second;
  return signature;
}

std::string_view Signature::type_variable(Side side, size_t slot) const {
  if (schema_) {
    return schema_->type_variable(side, slot);
  }
  const auto& variables = side == Side::Input ? runtime_->inputs : runtime_->outputs;
  return slot < variables.size() ? variables[slot] : std::string_view();
}

bool Signature::allows(Side side, size_t slot, DType dtype) const {
  if (schema_) {
    return schema_->allows(side, slot, dtype);
  }
  const char half_letter = dtype == DType::Float16 ? 'h' : 'b';
  const auto found = runtime_->floats.find(type_variable(side, slot));
  return found != runtime_->floats.end() &&
         found->second.find(dtype == DType::Float32 ? 'f' : half_letter) != std::string_view::npos;
}

std::vector<Port> ports_of(const Node& node) {
  std::vector<Port> ports;
  for (const Side side : {Side::Input, Side::Output}) {
    const std::span<Value* const> values = side == Side::Input ? node.inputs() : node.outputs();
    for (size_t slot = 0; slot < values.size(); ++slot) {
      if (values[slot] != nullptr) {
        ports.push_back({side, slot, values[slot]});
      }
    }
  }
  return ports;
}

}  // namespace graftwork::casting
