#include "formats/keras/hdf5_file.h"

#include <array>
#include <mutex>

#include "formats/keras/hdf5_driver.h"
#include "internal/base/checked.h"
#include "internal/tensor/spill.h"

namespace graftwork::keras {
namespace {

// Twice what gzip can reach, for float16 that is widened. More means data that was never written.
constexpr uint64_t kLargestExpansion = 2100;

std::mutex& library_mutex() {
  static std::mutex mutex;
  return mutex;
}

/// A dataset that libhdf5 has to decode, as float32. It is read in whole elements.
class DecodedSource final : public ByteSource {
 public:
  DecodedSource(hid_t dataset, const Shape& shape)
      : ByteSource(dense_byte_size(DType::Float32, shape)),
        dataset_(dataset),
        sizes_(shape.begin(), shape.end()) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const Hdf5Library& hdf5 = Hdf5Library::get();
    if (sizes_.empty()) {
      checked(hdf5.H5Dread(dataset_, hdf5.float32_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out.data()));
      return;
    }
    while (!out.empty()) {
      const uint64_t bytes = read_box(offset / sizeof(float), out) * sizeof(float);
      offset += bytes;
      out = out.subspan(bytes);
    }
  }

  /// Reads the largest box that starts at element `first` and fits, and returns its size.
  uint64_t read_box(uint64_t first, Bytes out) const {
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
    const Hdf5Library& hdf5 = Hdf5Library::get();
    const Hdf5Handle stored(hdf5.H5Dget_space(dataset_));
    const Hdf5Handle box(
        hdf5.H5Screate_simple(static_cast<int>(counts.size()), counts.data(), nullptr));
    checked(hdf5.H5Sselect_hyperslab(stored.get(), H5S_SELECT_SET, start.data(), nullptr,
                                     counts.data(), nullptr));
    checked(hdf5.H5Dread(dataset_, hdf5.float32_type, box.get(), stored.get(), H5P_DEFAULT,
                         out.data()));
    return elements;
  }

  hid_t dataset_;
  std::vector<hsize_t> sizes_;
};

Shape shape_of(const Hdf5Handle& dataset) {
  const Hdf5Library& hdf5 = Hdf5Library::get();
  const Hdf5Handle space(hdf5.H5Dget_space(dataset.get()));
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = checked(hdf5.H5Sget_simple_extent_dims(space.get(), sizes.data(), nullptr));
  return {sizes.begin(), sizes.begin() + rank};
}

std::vector<std::string> read_strings(const Hdf5Handle& attribute, uint64_t file_size) {
  const Hdf5Library& hdf5 = Hdf5Library::get();
  const Hdf5Handle space(hdf5.H5Aget_space(attribute.get()));
  const Hdf5Handle type(hdf5.H5Aget_type(attribute.get()));
  const uint64_t count = checked(hdf5.H5Sget_simple_extent_npoints(space.get()));
  const uint64_t width = hdf5.H5Tget_size(type.get());
  if (count == 0) {
    return {};  // An empty list is stored as one of floats.
  }
  if (hdf5.H5Tget_class(type.get()) != H5T_STRING || width == 0 ||
      checked_multiply(count, width) > file_size) {
    throw Error(ErrorCode::InvalidInput, "has an attribute that should be text, but is not");
  }
  std::vector<std::string> strings;
  if (checked(hdf5.H5Tis_variable_str(type.get())) > 0) {
    std::vector<char*> texts(count);
    checked(hdf5.H5Aread(attribute.get(), type.get(), static_cast<void*>(texts.data())));
    for (char* const text : texts) {
      strings.emplace_back(text != nullptr ? text : "");
      hdf5.H5free_memory(text);
    }
    return strings;
  }
  std::string padded(count * width, '\0');
  checked(hdf5.H5Aread(attribute.get(), type.get(), padded.data()));
  for (uint64_t index = 0; index < count; ++index) {
    const std::string text = padded.substr(index * width, width);
    strings.push_back(text.substr(0, text.find('\0')));
  }
  return strings;
}

}  // namespace

struct Hdf5File::State {
  explicit State(SourcePtr source)
      : lock(library_mutex()), bytes(std::move(source)), file(open_hdf5_source(*bytes)) {}

  Tensor read_tensor(const std::string& path);

  std::scoped_lock<std::mutex> lock;
  SourcePtr bytes;
  Hdf5Handle file;
  TensorStore decoded;
};

Tensor Hdf5File::State::read_tensor(const std::string& path) {
  const Hdf5Library& hdf5 = Hdf5Library::get();
  const Hdf5Handle dataset(hdf5.H5Oopen(file.get(), path.c_str(), H5P_DEFAULT));
  const Hdf5Handle creation(hdf5.H5Dget_create_plist(dataset.get()));
  const H5D_layout_t layout = checked(hdf5.H5Pget_layout(creation.get()));
  if (layout == H5D_VIRTUAL || checked(hdf5.H5Pget_external_count(creation.get())) != 0) {
    throw Error(ErrorCode::Unsupported, "keeps its data in another file, which is not followed");
  }
  const Hdf5Handle type(hdf5.H5Dget_type(dataset.get()));
  const H5T_class_t kind = hdf5.H5Tget_class(type.get());
  if (kind != H5T_FLOAT && kind != H5T_INTEGER) {
    throw Error(ErrorCode::Unsupported, "is not of a type of numbers that HDF5 defines");
  }
  const Shape shape = shape_of(dataset);
  const uint64_t size = dense_byte_size(DType::Float32, shape);
  const uint64_t stored =
      std::min<uint64_t>(hdf5.H5Dget_storage_size(dataset.get()), bytes->size());
  if (divide_up(size, kLargestExpansion) > stored) {
    throw Error(ErrorCode::InvalidInput, "has less data than its shape needs");
  }
  if (size != 0 && layout == H5D_CONTIGUOUS && hdf5.H5Tequal(type.get(), hdf5.float32_type) > 0) {
    return {DType::Float32, shape, slice_source(bytes, hdf5.H5Dget_offset(dataset.get()), size)};
  }
  // Decoding it once is far cheaper than for each of the scattered reads of a transposition.
  return decoded.keep(
      {DType::Float32, shape, std::make_shared<DecodedSource>(dataset.get(), shape)});
}

Hdf5File::Hdf5File(SourcePtr bytes) : state_(std::make_unique<State>(std::move(bytes))) {}

Hdf5File::~Hdf5File() = default;

bool Hdf5File::has(const std::string& path) const {
  const Hdf5Library& hdf5 = Hdf5Library::get();
  // Name by name, so that libhdf5 never follows a link that has not been looked at.
  for (size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    const std::string prefix = path.substr(0, end);
    if (checked(hdf5.H5Lexists(state_->file.get(), prefix.c_str(), H5P_DEFAULT)) == 0) {
      return false;
    }
    H5L_info2_t link{};
    checked(hdf5.H5Lget_info2(state_->file.get(), prefix.c_str(), &link, H5P_DEFAULT));
    if (link.type != H5L_TYPE_HARD) {
      throw Error(ErrorCode::Unsupported, "is a link, which is not followed", {},
                  describe("object", prefix));
    }
  }
  return true;
}

std::vector<std::string> Hdf5File::strings(const std::string& path,
                                           const std::string& attribute) const {
  if (!has(path)) {
    return {};
  }
  const Hdf5Library& hdf5 = Hdf5Library::get();
  const Hdf5Handle object(hdf5.H5Oopen(state_->file.get(), ("/" + path).c_str(), H5P_DEFAULT));
  if (checked(hdf5.H5Aexists(object.get(), attribute.c_str())) == 0) {
    return {};
  }
  return read_strings(Hdf5Handle(hdf5.H5Aopen(object.get(), attribute.c_str(), H5P_DEFAULT)),
                      state_->bytes->size());
}

Tensor Hdf5File::tensor(const std::string& path) {
  try {
    if (!has(path)) {
      throw Error(ErrorCode::InvalidInput, "is listed but missing");
    }
    return state_->read_tensor(path);
  } catch (const Error& error) {
    throw error.located({}, describe("weight", path));
  }
}

}  // namespace graftwork::keras
