#pragma once

#include <filesystem>
#include <string>

#include "graftwork/base/error.h"
#include "graftwork/tensor/tensor_map.h"

// How transformers and diffusers name the files of a checkpoint.
namespace graftwork {

/// What an index's checkpoint would be called in one file: "model.fp16.safetensors" for
/// "model.safetensors.index.fp16.json". Empty for a file that is no index of safetensors.
std::string name_indexed_by(const std::string& file);

/// The index or the single file that a loader would take from the folder. `preferred` is the one
/// that the config names, if it does.
std::string choose_weights_file(const std::filesystem::path& folder, const std::string& preferred);

/// An index's map from tensors to shards.
TextMap parse_weight_map(const std::string& index_text);

/// Names the file in whatever error `read` throws.
template <typename Read>
void reading(const std::filesystem::path& file, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    throw error.located(file);
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error::from_errno(error.code().value(), "examine", error.path1());
  }
}

}  // namespace graftwork
