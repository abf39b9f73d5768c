#include "convert/tables.h"

#include <algorithm>

#include "convert/rules.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/view.h"

namespace graftwork::convert {
namespace {

/// Freezing leaves the node that fills it beside it. The handle is a constant that nothing reads.
Results fixed_table(const Call& call) {
  for (const Use& use : call.node.output(0)->uses()) {
    const auto keys =
        tf::fills_table(*use.node) ? tf::constant_value(use.node->input(1)) : std::nullopt;
    const auto values = keys && use.node->inputs().size() == 3
                            ? tf::constant_value(use.node->input(2))
                            : std::nullopt;
    if (keys && values && keys->element_count() == values->element_count()) {
      const Shape shape = {static_cast<int64_t>(keys->element_count())};
      const Expr handle = op("Identity", {call.builder.scalar(0, DType::Int64)});
      notes_of(handle).table = Table{reshape_tensor(*keys, shape), reshape_tensor(*values, shape)};
      return handle;
    }
  }
  throw unsupported("is not filled from constants or from an asset");
}

const Table& table_of(const Call& call) {
  const std::optional<Table>& table = notes_of(call[0]).table;
  if (!table) {
    throw Error(kNotStatic, "needs a fixed table");
  }
  return *table;
}

Results find_values(const Call& call) { return look_up(table_of(call), call[1], call[2]); }
Results count_entries(const Call& call) { return call[0].scalar(table_of(call).keys.shape()[0]); }

}  // namespace

Expr text_constant(Builder& builder, const std::string& text) {
  return builder.constant(Tensor::from_strings({}, std::vector{text}));
}

Expr look_up(const Table& table, const Expr& keys, const Expr& fallback) {
  Builder& builder = keys.builder();
  const int64_t count = table.keys.shape()[0];
  if (count == 0) {
    return expand(fallback, shape_of(keys));
  }
  const bool has_text = table.keys.dtype() == DType::String;
  Attributes attributes = {{"values_int64s", axes_between(0, count)}, {"default_int64", count}};
  attributes.push_back(has_text ? Attribute{"keys_strings", table.keys.leading_strings(count)}
                                : Attribute{"keys_int64s", table.keys.leading_integers(count)});
  const Expr places = builder
                          .add({"LabelEncoder", kMachineLearningDomain},
                               {has_text ? keys : as_int64(keys)}, attributes)
                          .front();
  return gather(concat({builder.constant(table.values), as_vector(fallback)}),
                keys.has_rank() ? with_shape(places, partial_shape(keys)) : places);
}

Family tables() {
  return {"Lookup tables",
          {
              {"HashTable", fixed_table},
              {"HashTableV2", fixed_table},
              {"LookupTableFind", find_values},
              {"LookupTableFindV2", find_values},
              {"LookupTableSize", count_entries},
              {"LookupTableSizeV2", count_entries},
          }};
}

}  // namespace graftwork::convert
