#pragma once

#include <hdf5.h>

#include <string>

#include "graftwork/base/error.h"

// NOLINTBEGIN(*-macro-*): the list makes both the members and the code that fills them.
#define GRAFTWORK_HDF5_FUNCTIONS(X)                                                                \
  X(H5Aexists)                                                                                     \
  X(H5Aget_space)                                                                                  \
  X(H5Aget_type)                                                                                   \
  X(H5Aopen) X(H5Aread) X(H5Dget_create_plist) X(H5Dget_offset) X(H5Dget_space)                    \
      X(H5Dget_storage_size) X(H5Dget_type) X(H5Dread) X(H5Eset_auto2) X(H5Ewalk2) X(H5FDregister) \
          X(H5Fopen) X(H5Idec_ref) X(H5Lexists) X(H5Lget_info2) X(H5Oopen)                         \
              X(H5PLset_loading_state) X(H5Pcreate) X(H5Pget_driver_info) X(H5Pget_external_count) \
                  X(H5Pget_layout) X(H5Pset_driver) X(H5Screate_simple)                            \
                      X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints)                 \
                          X(H5Sselect_hyperslab) X(H5Tequal) X(H5Tget_class) X(H5Tget_size)        \
                              X(H5Tis_variable_str) X(H5dont_atexit) X(H5free_memory)              \
                                  X(H5get_libversion) X(H5open)
// NOLINTEND(*-macro-*)

namespace graftwork::keras {

/// libhdf5, loaded when first needed, because it and its dependencies would slow every start.
/// It is not thread-safe: `Hdf5File` holds the lock.
struct Hdf5Library {
  static const Hdf5Library& get();

// NOLINTNEXTLINE(*-macro-*)
#define GRAFTWORK_DECLARE(name) decltype(&::name) name = nullptr;
  GRAFTWORK_HDF5_FUNCTIONS(GRAFTWORK_DECLARE)
#undef GRAFTWORK_DECLARE

  hid_t file_access_class = H5I_INVALID_HID;
  hid_t float32_type = H5I_INVALID_HID;
};

/// The cause of the call that has just failed.
Error hdf5_failure();

/// Throws for a negative result.
template <typename Result>
Result checked(Result result) {
  if (result < 0) {
    throw hdf5_failure();
  }
  return result;
}

/// Owns an identifier of any kind. Throws if the call that made it failed.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(checked(id)), release_(Hdf5Library::get().H5Idec_ref) {}
  ~Hdf5Handle() { release_(id_); }
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  hid_t get() const { return id_; }

 private:
  hid_t id_;
  decltype(&::H5Idec_ref) release_;
};

}  // namespace graftwork::keras
