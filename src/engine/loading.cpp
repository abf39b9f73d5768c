#include "engine/loading.h"

#include "graftwork/formats/onnx/text.h"
#include "internal/runtime/compile.h"
#include "internal/runtime/session.h"

namespace graftwork::engine {
namespace {

constexpr const char* kPlainModel = R"(
  <ir_version: 8, opset_import: ["" : 17]>
  plain (float[2, 2] x) => (float[2, 2] y) { a = Tanh(x)  b = Neg(a)  y = Abs(b) })";

std::optional<Error> fault_in_loading(const Model& model, const RuntimeOptions& runtime) {
  try {
    const Session session(to_message(model), runtime, /*optimize=*/false);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

bool loads_engines(const RuntimeOptions& runtime) {
  const std::optional<Model> plain = compile_with_provider(parse_onnx_model(kPlainModel), runtime);
  return plain && !fault_in_loading(*plain, runtime);
}

}  // namespace

std::optional<std::string> check_loading(const Model& compiled, const RuntimeOptions& runtime) {
  const std::optional<Error> fault = fault_in_loading(compiled, runtime);
  if (!fault) {
    return std::nullopt;
  }
  // The runtime checks the whole graph before it finds that the CPU has no kernel for an engine.
  const std::optional<Error> on_the_cpu = fault_in_loading(compiled, {.library = runtime.library});
  if ((on_the_cpu && on_the_cpu->code() != ErrorCode::Unsupported) || loads_engines(runtime)) {
    throw Error(ErrorCode::Unsupported,
                "the provider cannot load what it has compiled. " + fault->cause());
  }
  return fault->cause();
}

}  // namespace graftwork::engine
