#include "surgery/opsets/substitutes.h"

#include <algorithm>
#include <array>

#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"
#include "internal/rewrite/layers.h"
#include "internal/surgery/inline.h"

namespace graftwork::opsets {
namespace {

using namespace rewrite;

// Definitions use each other, but not deeply.
constexpr int kDeepestDefinition = 4;

void spell_out_norm(NodeForm& form) {
  const Expr x = form.input(0);
  const auto axis = form.get<int64_t>("axis", -1);
  const Integers axes = axis < 0 ? axes_between(axis, 0) : axes_between(axis, x.rank());
  const auto mean = [&](const Expr& each) { return reduce("ReduceMean", each, axes, true); };
  const bool centers = form.type == "LayerNormalization";
  const Expr wide = bits_of(x.dtype()) < 32 ? cast(x, DType::Float32) : x;
  const Expr center = centers ? mean(wide) : Expr();
  const Expr centered = centers ? wide - center : wide;
  const Expr deviation = op("Sqrt", {mean(power(centered, 2)) + form.get("epsilon", 1e-5F)});
  const Expr scale = form.input(1);
  const Expr scaled = cast(cast(centered / deviation, x.dtype()), scale.dtype()) * scale;
  form.results = {form.input(2).is_given() ? scaled + form.input(2) : scaled};
  if (form.node->outputs().size() > 1) {
    const auto stashed = static_cast<DType>(form.get<int64_t>("stash_type", 1));
    form.results.push_back(cast(center, stashed));
    form.results.push_back(cast(op("Reciprocal", {deviation}), stashed));
  }
}

void spell_out_gelu(NodeForm& form) {
  const Expr x = form.input(0);
  form.results = {form.get<std::string>("approximate", "") == "tanh" ? gelu_tanh(x) : gelu(x)};
}

void cast_to_known_type(NodeForm& form) {
  if (form.input(1).dtype() == DType::Undefined) {
    throw unsupported("casts to a type that is not known");
  }
  form.results = {cast(form.input(0), form.input(1).dtype())};
}

void mask_a_triangle(NodeForm& form) {
  const Expr x = form.input(0);
  const Expr shape = shape_of(x);
  const Expr offsets = iota(take(shape, -1)) - unsqueeze(iota(take(shape, -2)), {1});
  const Expr diagonal = form.input(1).is_given() ? form.input(1) : x.scalar(0);
  const Expr is_dropped =
      form.get<int64_t>("upper", 1) != 0 ? offsets < diagonal : offsets > diagonal;
  // ONNX Runtime's Where takes no bools.
  form.results = {x.dtype() == DType::Bool ? x & !is_dropped : where(is_dropped, 0, x)};
}

/// ONNX's definition branches on the rank, and ONNX Runtime fails on the branch that is not taken.
void spell_out_grid(NodeForm& form) {
  const Expr theta = form.input(0);
  const int64_t rank = form.input(1).fixed_size(0) - 2;
  const auto column = [&](int64_t index) {
    return unsqueeze(take(theta, index, 2), axes_between(1, rank + 1));
  };
  Expr grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr size = take(form.input(1), axis + 2);
    const Expr count = cast(size, theta.dtype());
    const Expr doubled = cast(iota(size), theta.dtype()) * 2;
    const Expr places = form.get<int64_t>("align_corners", 0) != 0
                            ? 2 - ((count - 1) * 2 - doubled) / maximum(count - 1, 1)
                            : (doubled + 1) / count;
    grid = grid + unsqueeze(places - 1, axes_between(1, rank - axis + 1)) * column(rank - 1 - axis);
  }
  form.results = {grid};
}

bool is_missing(const Node& node, const Model& model, int64_t opset) {
  const std::optional<Schema> older = Schema::find(node, std::array{Opset{.version = opset}});
  return is_default_domain(node.op.domain) && (!older || older->is_deprecated()) &&
         Schema::find(node, model.opsets) && substitute_for(node) == nullptr;
}

}  // namespace

Substitute substitute_for(const Node& node) {
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) {
    return spell_out_norm;
  }
  if (node.is("Gelu")) {
    return spell_out_gelu;
  }
  if (node.is("CastLike")) {
    return cast_to_known_type;
  }
  if (node.is("AffineGrid")) {
    return spell_out_grid;
  }
  return node.is("Trilu") ? mask_a_triangle : nullptr;
}

uint64_t expand_newer_operators(Model& model, int64_t opset, NameSupply& names) {
  uint64_t count = 0;
  for (int depth = 0; depth < kDeepestDefinition; ++depth) {
    std::optional<Evaluation> facts;
    std::vector<std::pair<Node*, Function>> chosen;
    for (const Graph* const graph : graphs_within(*model.graph)) {
      for (Node& node : graph->nodes()) {
        if (!is_missing(node, model, opset)) {
          continue;
        }
        if (auto definition = definition_of(node, model, facts ? *facts : facts.emplace(model))) {
          chosen.emplace_back(&node, std::move(*definition));
        }
      }
    }
    if (chosen.empty()) {
      break;
    }
    for (const auto& [node, definition] : chosen) {
      inline_function(*node, definition, names);
    }
    count += chosen.size();
  }
  return count;
}

}  // namespace graftwork::opsets
