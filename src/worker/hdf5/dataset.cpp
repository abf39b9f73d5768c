#include "worker/hdf5/dataset.h"

#include <algorithm>

namespace graftwork::worker {

Dataset::Dataset(hid_t file, const std::string& path)
    : dataset_(H5Oopen(file, path.c_str(), H5P_DEFAULT)), sizes_(H5S_MAX_RANK) {
  const Handle creation(H5Dget_create_plist(dataset_.get()));
  const H5D_layout_t layout = checked(H5Pget_layout(creation.get()));
  if (layout == H5D_VIRTUAL || checked(H5Pget_external_count(creation.get())) != 0) {
    throw Refusal(ErrorCode::Unsupported, "keeps its data in another file, which is not followed");
  }
  const Handle type(H5Dget_type(dataset_.get()));
  const H5T_class_t kind = H5Tget_class(type.get());
  if (kind != H5T_FLOAT && kind != H5T_INTEGER) {
    throw Refusal(ErrorCode::Unsupported, "is not of a type of numbers that HDF5 defines");
  }
  const Handle space(H5Dget_space(dataset_.get()));
  sizes_.resize(checked(H5Sget_simple_extent_dims(space.get(), sizes_.data(), nullptr)));
  if (layout == H5D_CONTIGUOUS && H5Tequal(type.get(), H5T_IEEE_F32LE) > 0) {
    plain_offset_ = static_cast<int64_t>(H5Dget_offset(dataset_.get()));
  }
}

int64_t Dataset::stored_bytes() const {
  return static_cast<int64_t>(H5Dget_storage_size(dataset_.get()));
}

void Dataset::decode(uint64_t offset, std::span<char> out) const {
  if (sizes_.empty()) {
    checked(H5Dread(dataset_.get(), H5T_IEEE_F32LE, H5S_ALL, H5S_ALL, H5P_DEFAULT, out.data()));
    return;
  }
  while (!out.empty()) {
    const uint64_t bytes = decode_box(offset / sizeof(float), out) * sizeof(float);
    offset += bytes;
    out = out.subspan(bytes);
  }
}

/// Reads the largest box that starts at element `first` and fits, and returns its size.
uint64_t Dataset::decode_box(uint64_t first, std::span<char> out) const {
  std::vector<hsize_t> start(sizes_.size());
  std::vector<hsize_t> counts(sizes_.size(), 1);
  uint64_t elements = 1;
  bool can_grow = true;
  for (size_t axis = sizes_.size(); axis-- > 0;) {
    start[axis] = first % sizes_[axis];
    first /= sizes_[axis];
    if (can_grow) {
      counts[axis] =
          std::min<hsize_t>(sizes_[axis] - start[axis], out.size() / sizeof(float) / elements);
      elements *= counts[axis];
      can_grow = counts[axis] == sizes_[axis];
    }
  }
  const Handle stored(H5Dget_space(dataset_.get()));
  const Handle box(H5Screate_simple(static_cast<int>(counts.size()), counts.data(), nullptr));
  checked(H5Sselect_hyperslab(stored.get(), H5S_SELECT_SET, start.data(), nullptr, counts.data(),
                              nullptr));
  checked(
      H5Dread(dataset_.get(), H5T_IEEE_F32LE, box.get(), stored.get(), H5P_DEFAULT, out.data()));
  return elements;
}

}  // namespace graftwork::worker
