#pragma once

#include "formats/keras/hdf5_file.h"
#include "internal/formats/keras/load.h"

// Gives each layer its weights, or a `weights_fault` if the file has more or fewer than it takes.
namespace graftwork::keras {

void bind_h5_weights(Hdf5File& file, LayerSpec& model, int version);

void bind_archive_weights(Hdf5File& file, LayerSpec& model, int version);

}  // namespace graftwork::keras
