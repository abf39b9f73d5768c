#include "internal/formats/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include <sstream>
#include <utility>

namespace graftwork {
namespace {

/// At a stray comma or question mark, yaml-cpp finds empty documents for ever.
class StallGuard final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos) {
      throw fault_at(mark, "this is not YAML; look for a stray comma or question mark");
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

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
  if (text.find_first_of(",?") != std::string::npos) {
    std::istringstream stream(text);
    StallGuard guard;
    for (YAML::Parser parser(stream); parser.HandleNextDocument(guard);) {
    }
  }
  return YAML::LoadAll(text);
}

}  // namespace graftwork
