#include "worker/hdf5/driver.h"

#include <algorithm>
#include <limits>

#include "internal/formats/keras/hdf5_protocol.h"
#include "worker/hdf5/handle.h"
#include "worker/library_channel.h"

namespace graftwork::worker {
namespace {

// The first that libhdf5 leaves to drivers that are not registered with its makers.
constexpr H5FD_class_value_t kDriverNumber = 256;

struct OpenSource : H5FD_t {
  uint64_t size = 0;
  haddr_t end_of_addresses = 0;
};

H5FD_t* open_source(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*limit*/) {
  const auto* const size = static_cast<const uint64_t*>(H5Pget_driver_info(access));
  return size != nullptr ? new (std::nothrow) OpenSource{{}, *size} : nullptr;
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
  return static_cast<const OpenSource*>(file)->size;
}

herr_t read_bytes(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                  size_t size, void* buffer) try {
  const uint64_t file_size = static_cast<OpenSource*>(file)->size;
  std::span rest(static_cast<char*>(buffer), size);
  while (!rest.empty() && address < file_size) {
    const auto count = std::min<uint64_t>({rest.size(), file_size - address, kLargestHdf5Read});
    kLibrary.send({{"read", address}, {"size", count}});
    kLibrary.receive_bytes(rest.first(count));
    rest = rest.subspan(count);
    address += count;
  }
  std::ranges::fill(rest, 0);  // libhdf5 reads ahead, and expects zeros past the end.
  return 0;
} catch (const std::exception&) {
  return -1;  // No exception may pass through libhdf5.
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
                                  .fapl_size = sizeof(uint64_t),
                                  .open = open_source,
                                  .close = close_source,
                                  .get_eoa = get_end_of_addresses,
                                  .set_eoa = set_end_of_addresses,
                                  .get_eof = get_size,
                                  .read = read_bytes,
                                  .write = refuse_write};

}  // namespace

hid_t open_sent_file(uint64_t size) {
  const hid_t driver = checked(H5FDregister(&kDriver));
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_driver(access.get(), driver, &size));
  return checked(H5Fopen("model", H5F_ACC_RDONLY, access.get()));
}

}  // namespace graftwork::worker
