#pragma once

#include <set>
#include <string>
#include <string_view>

#include "internal/formats/safetensors/names.h"
#include "internal/sparse/format.h"

// A module P's dense tensor is P.weight, and its parts are P.compressed and so on. Up to
// compressed-tensors 0.8, parts were added to the tensor's full name, as in P.bias.compressed.
namespace graftwork::sparse {

/// The part names of all formats.
inline std::set<std::string> all_part_names() {
  std::set<std::string> names;
  for (const SparseFormat* const format : sparse_formats()) {
    const std::vector<std::string> parts = format->part_names();
    names.insert(parts.begin(), parts.end());
  }
  return names;
}

/// Whether parts with this prefix are in the older naming.
inline bool is_full_tensor_name(std::string_view prefix) {
  const std::string_view last = last_component(prefix);
  return last == "weight" || last == "bias";
}

}  // namespace graftwork::sparse
