#pragma once

#include "formats/keras/hdf5_file.h"
#include "internal/formats/keras/load.h"

// Gives each layer its weights, or a `weights_fault` if the file has more or fewer than it takes.
namespace graftwork::keras {

void bind_h5_weights(Hdf5File& file, LayerSpec& model, int version);

/// A member of an archive or of its folder. Null if it is missing, and not required.
using ReadMember = std::function<SourcePtr(const std::string& name, bool is_required)>;

void bind_archive_weights(Hdf5File& file, const ReadMember& read, LayerSpec& model, int version);

}  // namespace graftwork::keras
