#pragma once

#include <map>
#include <optional>

#include "convert/import_builder.h"
#include "graftwork/formats/onnx/inference.h"

// What changes in a node whose data gets its channels first. An order is a Transpose's `perm`.
namespace graftwork::convert {

struct Turn {
  Attributes attributes;
  std::map<size_t, Integers> lists;  ///< New constants, by their slots.
  Integers result_order;             ///< Gives the old results from the new.
};

/// How many of the node's first inputs are data, which must all have one layout.
size_t count_data_inputs(const Node& node);

/// Nothing if the node must have its channels last. Its data has `rank` axes.
std::optional<Turn> plan_turn(const Node& node, size_t rank, const Inference& facts);

Integers channels_last_order(size_t rank);
Integers inverse_of(const Integers& order);

/// Entry i of the result is entry `order[i]` of the list.
Integers picked(const Integers& list, const Integers& order);

}  // namespace graftwork::convert
