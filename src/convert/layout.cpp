#include "convert/layout.h"

#include <algorithm>
#include <array>

#include "internal/analysis/shapes.h"
#include "internal/surgery/rules.h"

namespace graftwork::convert {

void take_channels_first(Model& model, Value& input) {
  if (!input.type.shape || input.type.shape->size() < 3) {
    throw Error(ErrorCode::InvalidInput,
                "has no channels to put first: it is " + format_type(input.type), {},
                describe("input", input.name()));
  }
  std::vector<Dimension>& shape = *input.type.shape;
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  NameSupply names(model);
  const auto fresh_name = [&](const std::string& name) { return names.fresh(name); };
  Inference no_facts(model);
  rewrite::Builder builder(model, no_facts, fresh_name);
  builder.set_scope(input.name());
  Value& as_before = *rewrite::channels_last(builder.expr(&input), std::ssize(shape)).value();
  redirect_uses(input, as_before, fresh_name,
                [&](const Use& use) { return use.node != as_before.producer(); });
}

void cancel_transposes(Model& model) {
  sort_nodes(model);
  NameSupply names(model);
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  const std::array sinking = {rules::merge_transposes(), rules::remove_identity_transpose(),
                              rules::settled_transpose_to_reshape(), rules::hoist_shape(),
                              rules::sink_transpose()};
  rewrite::apply_rules(model, sinking, names, *facts);
  rewrite::apply_rules(model, std::array{rules::transpose_to_reshape()}, names, *facts);
}

}  // namespace graftwork::convert
