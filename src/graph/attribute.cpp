#include "graftwork/graph/attribute.h"

namespace graftwork {

AttributeValue in_kind(const Attribute& attribute, const AttributeValue& example) {
  std::vector<float> floats(attribute.all<float>().begin(), attribute.all<float>().end());
  for (const int64_t integer : attribute.all<int64_t>()) {
    floats.push_back(static_cast<float>(integer));
  }
  if (std::holds_alternative<float>(example) && attribute.get<int64_t>() != nullptr) {
    return floats.front();
  }
  if (std::holds_alternative<std::vector<float>>(example) && !floats.empty()) {
    return floats;
  }
  const auto* const integer = attribute.get<int64_t>();
  if (std::holds_alternative<std::vector<int64_t>>(example) && integer != nullptr) {
    return std::vector{*integer};
  }
  const auto* const text = attribute.get<std::string>();
  if (std::holds_alternative<std::vector<std::string>>(example) && text != nullptr) {
    return std::vector{*text};
  }
  return attribute.value;
}

}  // namespace graftwork
