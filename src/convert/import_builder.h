#pragma once

#include <memory>
#include <optional>
#include <string>

#include "graftwork/runtime/options.h"
#include "internal/formats/onnx/schema.h"
#include "internal/rewrite/operators.h"

namespace graftwork::convert {

using namespace rewrite;  // NOLINT(*-using-namespace): it is the language of this folder.

/// The errors that have these words would go in opset `kLaterOpset`.
inline constexpr const char* kNeedsLaterOpset = "a later opset; the option `opset` chooses one";
inline constexpr int64_t kLaterOpset = 20;

inline constexpr const char* kMachineLearningDomain = "ai.onnx.ml";

/// A model with no nodes, for an `ImportBuilder` to fill.
Model empty_model(const std::string& name, int64_t opset);

/// The builder of the importers, whose every node ONNX Runtime can run. A type that an operator has
/// no kernel for is widened where that is exact, and narrowed again; an operator that the runtime
/// mishandles is written with others; anything else is refused.
class ImportBuilder : public Builder {
 public:
  /// With a `runtime`, all that is computed from constants is known.
  explicit ImportBuilder(Model& model, const std::optional<RuntimeOptions>& runtime = {});

  /// Whether the operator runs with a first input of that type, as it is or widened.
  bool can_run(const std::string& type, DType dtype) const;

  Expr constant(const Tensor& tensor, const std::string& name = {}) override;
  Exprs add(const Operator& op, const Exprs& inputs, const Attributes& attributes = {},
            size_t output_count = 1) override;

  /// `name`, or that with a number after it, which no other value will get.
  std::string reserve(const std::string& name) { return names_.fresh(name); }

  Expr input(const std::string& reserved_name, const ValueType& type);
  void output(const Expr& x, const std::string& reserved_name);

 private:
  bool takes(const Schema& schema, const std::string& type, size_t slot, DType dtype) const;
  DType type_to_run_in(const Schema& schema, const std::string& type, size_t slot,
                       DType dtype) const;

  Graph* main_graph_;
  NameSupply names_;
  std::unique_ptr<Inference> inference_;
};

}  // namespace graftwork::convert
