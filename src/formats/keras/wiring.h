#pragma once

#include "internal/formats/keras/load.h"

// How the layers of a model are connected, in the spellings of each Keras version.
namespace graftwork::keras {

/// The entries of a layer's "inbound_nodes".
std::vector<CallSpec> read_calls(const Setting& nodes);

/// Fills in the inputs and outputs, and numbers each layer's calls from 0.
void wire_functional(LayerSpec& model, const Setting& config, int version);

/// Chains the layers, behind an InputLayer. If the file has none, the new one has the shape of the
/// first layer's input, or `built_shape`, which may be null.
void wire_sequential(LayerSpec& model, const Setting& built_shape);

}  // namespace graftwork::keras
