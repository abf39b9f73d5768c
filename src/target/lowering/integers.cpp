#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <unordered_set>

#include "internal/formats/onnx/schema.h"
#include "internal/target/kernels.h"
#include "internal/tensor/cast.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

namespace {

/// Casts to a narrow type whose operands are known to fit it.
using ExactCasts = std::unordered_set<const Node*>;

// These only pick, move or compare values, so any type that holds them all will do.
constexpr std::array kSelections = {"ArgMax",
                                    "ArgMin",
                                    "Clip",
                                    "Concat",
                                    "DepthToSpace",
                                    "Equal",
                                    "Expand",
                                    "Flatten",
                                    "Gather",
                                    "GatherElements",
                                    "GatherND",
                                    "Greater",
                                    "GreaterOrEqual",
                                    "Identity",
                                    "Less",
                                    "LessOrEqual",
                                    "Max",
                                    "MaxPool",
                                    "Min",
                                    "OneHot",
                                    "Pad",
                                    "ReduceMax",
                                    "ReduceMin",
                                    "Reshape",
                                    "ReverseSequence",
                                    "ScatterElements",
                                    "ScatterND",
                                    "Shape",
                                    "Sign",
                                    "Size",
                                    "Slice",
                                    "SpaceToDepth",
                                    "Split",
                                    "Squeeze",
                                    "Tile",
                                    "TopK",
                                    "Transpose",
                                    "Trilu",
                                    "Unsqueeze",
                                    "Where"};

// These need integers, and their results wrap around.
constexpr std::array kArithmetic = {"Abs", "Add", "CumSum", "Div", "Mod", "Mul", "Neg", "Sub"};

bool is_signed(DType dtype) { return kind_of(dtype) == DTypeKind::Signed; }

/// Whether `wide` has each value of `narrow`, and for a product, of its square.
bool holds_all(DType wide, DType narrow, bool multiplies = false) {
  const unsigned digits = wide == DType::Float32 ? 24 : bits_of(wide) - 1;
  const unsigned needed = narrow == DType::Bool ? 1 : bits_of(narrow) - (is_signed(narrow) ? 1 : 0);
  return needed * (multiplies ? 2 : 1) < digits;
}

bool is_narrow_integer(DType dtype) {
  return is_integer(dtype) && bits_of(dtype) >= 8 && holds_all(DType::Int64, dtype) &&
         dtype != DType::Int32;
}

/// A constant is converted now, since TensorRT would not read it.
Expr widened(const Expr& x, DType wide) {
  const std::optional<Tensor> constant = x.constant();
  return constant ? x.builder().constant(cast_tensor(*constant, wide)) : cast(x, wide);
}

/// What a cast to `narrow` would leave of it. TensorRT's own cast does not wrap around.
Expr wrapped(const Expr& x, DType narrow) {
  const double range = std::exp2(bits_of(narrow));
  const double lowest = is_signed(narrow) ? -range / 2 : 0;
  const auto remainder = [&](const Expr& each) { return op("Mod", {each, x.like(range)}); };
  return lowest == 0 ? remainder(x) : remainder(x - lowest) + lowest;
}

bool is_widened_exactly(const Node& node) {
  const bool takes_nearest = node.is("Resize") &&
                             node.attribute("extrapolation_value") == nullptr &&
                             node.attribute_or<std::string>("mode", "nearest") == "nearest";
  const auto is_it = [&](const char* type) { return node.is(type); };
  return node.attribute_or<std::string>("reduction", "none") == "none" &&
         (takes_nearest || std::ranges::any_of(kSelections, is_it) ||
          std::ranges::any_of(kArithmetic, is_it));
}

/// An empty reduction gives its type's extreme, and a pool of padding alone its lowest value.
Expr clamped_to(const Expr& x, DType narrow) {
  const double largest = largest_value(narrow);
  return minimum(maximum(x, is_signed(narrow) ? -largest - 1 : 0), largest);
}

RuleResult widen(const RuleMatch& match, const Support& support, ExactCasts& exact) {
  using Side = Schema::Side;
  const Node& node = match.root();
  const DType narrow = match.fact(data_of(node)).type.dtype;
  const std::optional<Schema> schema = Schema::find(node, match.model().opsets);
  const OperatorTable::Entry* const entry = support.entry_for(node);
  if (!schema || entry == nullptr || !is_widened_exactly(node) ||
      !(is_narrow_integer(narrow) || (narrow == DType::Bool && !entry->dtypes.contains(narrow)))) {
    return {};
  }
  const Side side = data_of(node) == node.input(0) ? Side::Input : Side::Output;
  const std::string_view variable = schema->type_variable(side, 0);
  const bool computes = std::ranges::count(kArithmetic, node.op.type) != 0;
  const int64_t opset = std::clamp(match.builder().opset(), kFirstOpset, kLastOpset);
  const auto suits = [&](DType wide) {
    return holds_all(wide, narrow, node.is("Mul")) && (is_integer(wide) || !computes) &&
           (wide == DType::Int64 || !node.is("CumSum")) && entry->dtypes.contains(wide) &&
           schema->allows(side, 0, wide) && has_kernel(node.op.type, opset, variable, wide);
  };
  const std::array candidates = {DType::Int32, DType::Int64, DType::Float32};
  const auto* const wide = std::ranges::find_if(candidates, suits);
  if (wide == candidates.end()) {
    return {};
  }
  Exprs inputs = match.inputs();
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (inputs[slot].is_given() && schema->type_variable(Side::Input, slot) == variable) {
      inputs[slot] = widened(inputs[slot], *wide);
    }
  }
  Exprs results = match.root_with(inputs);
  for (size_t slot = 0; slot < results.size(); ++slot) {
    Expr& result = results[slot];
    if (result.is_given() && schema->type_variable(Side::Output, slot) == variable) {
      const bool may_leave_range = node.op.type.starts_with("Reduce") || node.is("MaxPool");
      result = computes && !node.is("Mod") ? wrapped(result, narrow) : result;
      result = cast(may_leave_range ? clamped_to(result, narrow) : result, narrow);
      exact.insert(result.value()->producer());
    }
  }
  return results;
}

/// The root is a Cast from a narrow type.
RuleResult skip_narrow_cast(const RuleMatch& match, Support& support, const ExactCasts& exact) {
  const Expr x = match.input(0);
  const DType narrow = x.dtype();
  const DType wanted = match.fact(match.root().output(0)).type.dtype;
  const Node* const inner = x.value()->producer();
  if (!is_narrow_integer(narrow) || wanted == DType::Undefined) {
    return {};
  }
  const DType wide = holds_all(DType::Int32, narrow) ? DType::Int32 : DType::Int64;
  if (x.constant()) {
    return support.find_obstacle(match.root()).empty() ? RuleResult()
                                                       : cast(widened(x, wide), wanted);
  }
  if (inner == nullptr || !inner->is("Cast")) {
    return {};
  }
  const Expr source = match.builder().expr(inner->input(0));
  if (exact.contains(inner)) {
    return cast(source, wanted);
  }
  if (support.find_obstacle(*inner).empty() || !is_real(source.dtype())) {
    return {};
  }
  // What does not fit the wide type loses only bits that the narrow one lacks too.
  const Expr whole = cast(source, bits_of(source.dtype()) > 16 ? DType::Int64 : wide);
  return cast(source.dtype() == DType::Bool ? whole : wrapped(whole, narrow), wanted);
}

}  // namespace

std::pair<Rule, Rule> widen_integers(Support& support) {
  const auto exact = std::make_shared<ExactCasts>();
  return {{.name = "widen-integers",
           .pattern = AnyNode(),
           .rewrite = [&, exact](RuleMatch& match) { return widen(match, support, *exact); }},
          {.name = "skip-narrow-cast",
           .pattern = OneOf{"Cast"},
           .rewrite = [&, exact](RuleMatch& match) {
             return skip_narrow_cast(match, support, *exact);
           }}};
}

uint64_t widen_interface(Model& model, const OperatorTable& table) {
  Graph& graph = *model.graph;
  NameSupply names(model);
  const auto fresh = [&](const std::string& name) { return names.fresh(name); };
  const auto wider = [&](DType dtype) {
    const DType wide = holds_all(DType::Int32, dtype) ? DType::Int32 : DType::Int64;
    return is_narrow_integer(dtype) && !table.dtypes.contains(dtype) ? wide : dtype;
  };
  const auto add_cast = [&](Value& from, DType dtype) -> Node& {
    Node& cast = graph.append({.type = "Cast"}, {&from}, {fresh(from.name())});
    cast.add_attribute({.name = "to", .value = static_cast<int64_t>(dtype)});
    return cast;
  };
  uint64_t count = 0;
  for (Value* const input : graph.inputs()) {
    const DType dtype = input->type.dtype;
    if (wider(dtype) != dtype && input->initializer() == nullptr) {
      const Node& cast = add_cast(*input, dtype);
      redirect_uses(*input, *cast.output(0), fresh, [&](const Use& use) {
        return use.node != &cast && use.node != &graph.results();
      });
      input->type.dtype = wider(dtype);
      ++count;
    }
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    Value& output = *graph.outputs()[index];
    DType& dtype = graph.output_type(index).dtype;
    if (wider(dtype) != dtype && (!output.is_input() || output.initializer() == nullptr)) {
      dtype = wider(dtype);
      ++count;
      if (!output.is_input()) {
        redirect_uses(output, *add_cast(output, dtype).output(0), fresh,
                      [&](const Use& use) { return use.node == &graph.results(); });
      }
    }
  }
  sort_nodes(model);
  return count;
}

}  // namespace graftwork::lowering
