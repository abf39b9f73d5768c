#include "internal/formats/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/emitfromevents.h>

#include <sstream>
#include <utility>

namespace graftwork {
namespace {

/// At a stray comma, yaml-cpp finds empty documents for ever.
class StallGuard final : public YAML::EmitFromEvents {
 public:
  using EmitFromEvents::EmitFromEvents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos) {
      throw fault_at(mark, "this is not YAML; look for a stray comma");
    }
  }

 private:
  int last_start_ = -1;
};

}  // namespace

Error fault_at(const YAML::Mark& mark, const std::string& cause) {
  return {ErrorCode::InvalidInput,
          cause,
          {},
          mark.is_null() ? "" : fmt::format("line {}", mark.line + 1)};
}

std::vector<YAML::Node> load_yaml_documents(const std::string& text) {
  std::istringstream stream(text);
  YAML::Emitter unused;
  StallGuard guard(unused);
  for (YAML::Parser parser(stream); parser.HandleNextDocument(guard);) {
  }
  return YAML::LoadAll(text);
}

}  // namespace graftwork
