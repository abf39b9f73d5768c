#include "formats/keras/hdf5_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

constexpr const char* kFileName = "libhdf5.so";

Error unavailable(const std::string& cause) {
  return {ErrorCode::NotFound, "cannot load libhdf5, which Keras files need: " + cause};
}

void* find_symbol(void* handle, const char* name) {
  void* const symbol = ::dlsym(handle, name);
  if (symbol == nullptr) {
    throw unavailable(fmt::format("{} has no {}", kFileName, name));
  }
  return symbol;
}

template <typename Function>
void bind_function(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(find_symbol(handle, name));
}

Hdf5Library open_library() {
  void* const handle = ::dlopen(kFileName, RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    throw unavailable(::dlerror());
  }
  Hdf5Library library;
#define GRAFTWORK_BIND(name) bind_function(handle, #name, library.name);
  GRAFTWORK_HDF5_FUNCTIONS(GRAFTWORK_BIND)
#undef GRAFTWORK_BIND

  // Its own clean-up at exit complains about what a damaged file has left open.
  library.H5dont_atexit();
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  library.H5get_libversion(&major, &minor, &release);
  if (major != H5_VERS_MAJOR || minor != H5_VERS_MINOR) {
    throw unavailable(fmt::format("it is version {}.{}, but Graftwork was built for {}.{}", major,
                                  minor, H5_VERS_MAJOR, H5_VERS_MINOR));
  }
  // A file may name a filter, which libhdf5 would look for on the disk and run.
  if (library.H5open() < 0 || library.H5PLset_loading_state(0) < 0) {
    throw unavailable("it does not start");
  }
  library.file_access_class = *static_cast<hid_t*>(find_symbol(handle, "H5P_CLS_FILE_ACCESS_ID_g"));
  library.float32_type = *static_cast<hid_t*>(find_symbol(handle, "H5T_IEEE_F32LE_g"));
  return library;
}

herr_t keep_innermost(unsigned depth, const H5E_error2_t* error, void* cause) {
  if (depth == 0 && error->desc != nullptr) {
    *static_cast<std::string*>(cause) = error->desc;
  }
  return 0;
}

}  // namespace

const Hdf5Library& Hdf5Library::get() {
  static const Hdf5Library kLibrary = open_library();
  return kLibrary;
}

Error hdf5_failure() {
  std::string cause = "a call failed";
  Hdf5Library::get().H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  if (cause.starts_with("truncated file")) {
    return {ErrorCode::InvalidInput, "is cut off; the download may not have finished"};
  }
  if (cause.find("filter") != std::string::npos && cause.find("plugin") != std::string::npos) {
    return {ErrorCode::Unsupported, "is compressed with a filter that libhdf5 lacks; use gzip"};
  }
  return {ErrorCode::InvalidInput, "cannot be read as HDF5: " + single_line(cause)};
}

}  // namespace graftwork::keras
