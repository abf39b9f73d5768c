#include "formats/keras/hdf5_driver.h"

#include <algorithm>
#include <limits>

namespace graftwork::keras {
namespace {

// The first that libhdf5 leaves to drivers that are not registered with its makers.
constexpr H5FD_class_value_t kDriverNumber = 256;
constexpr unsigned kReadOnly = 0;

struct DriverInfo {
  const ByteSource* source = nullptr;
};

struct OpenSource : H5FD_t {
  const ByteSource* source = nullptr;
  haddr_t end_of_addresses = 0;
};

H5FD_t* open_source(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*limit*/) {
  const auto* const info =
      static_cast<const DriverInfo*>(Hdf5Library::get().H5Pget_driver_info(access));
  return info != nullptr ? new (std::nothrow) OpenSource{{}, info->source} : nullptr;
}

herr_t close_source(H5FD_t* file) {
  delete static_cast<OpenSource*>(file);
  return 0;
}

haddr_t get_end_of_addresses(const H5FD_t* file, H5FD_mem_t /*kind*/) {
  return static_cast<const OpenSource*>(file)->end_of_addresses;
}

herr_t set_end_of_addresses(H5FD_t* file, H5FD_mem_t /*kind*/, haddr_t address) {
  static_cast<OpenSource*>(file)->end_of_addresses = address;
  return 0;
}

haddr_t get_size(const H5FD_t* file, H5FD_mem_t /*kind*/) {
  return static_cast<const OpenSource*>(file)->source->size();
}

herr_t read_bytes(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                  size_t size, void* buffer) {
  // libhdf5 reads ahead, and expects zeros past the end.
  const ByteSource& source = *static_cast<OpenSource*>(file)->source;
  const uint64_t start = std::min<uint64_t>(address, source.size());
  const size_t present = std::min<uint64_t>(size, source.size() - start);
  const Bytes out(static_cast<std::byte*>(buffer), size);
  std::ranges::fill(out.subspan(present), std::byte{0});
  try {
    source.read(start, out.first(present));
    return 0;
  } catch (const std::exception&) {
    return -1;  // An exception must not pass through C.
  }
}

herr_t refuse_write(H5FD_t* /*file*/, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t /*address*/,
                    size_t /*size*/, const void* /*buffer*/) {
  return -1;
}

constexpr H5FD_class_t kDriver = {.version = H5FD_CLASS_VERSION,
                                  .value = kDriverNumber,
                                  .name = "graftwork",
                                  .maxaddr = std::numeric_limits<int64_t>::max(),
                                  .fc_degree = H5F_CLOSE_WEAK,
                                  .fapl_size = sizeof(DriverInfo),
                                  .open = open_source,
                                  .close = close_source,
                                  .get_eoa = get_end_of_addresses,
                                  .set_eoa = set_end_of_addresses,
                                  .get_eof = get_size,
                                  .read = read_bytes,
                                  .write = refuse_write};

}  // namespace

hid_t open_hdf5_source(const ByteSource& source) {
  const Hdf5Library& hdf5 = Hdf5Library::get();
  hdf5.H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // Or it prints each failure.
  static const hid_t kDriverId = checked(hdf5.H5FDregister(&kDriver));
  const Hdf5Handle access(hdf5.H5Pcreate(hdf5.file_access_class));
  const DriverInfo info = {&source};
  checked(hdf5.H5Pset_driver(access.get(), kDriverId, &info));
  return checked(hdf5.H5Fopen("model", kReadOnly, access.get()));
}

}  // namespace graftwork::keras
