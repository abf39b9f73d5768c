#include "worker/hdf5/handle.h"

namespace graftwork::worker {
namespace {

herr_t keep_innermost(unsigned depth, const H5E_error2_t* error, void* cause) {
  if (depth == 0 && error->desc != nullptr) {
    *static_cast<std::string*>(cause) = error->desc;
  }
  return 0;
}

}  // namespace

Refusal last_failure() {
  std::string cause = "a call failed";
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  if (cause.starts_with("truncated file")) {
    return {ErrorCode::InvalidInput, "is cut off; the download may not have finished"};
  }
  if (cause.find("filter") != std::string::npos && cause.find("plugin") != std::string::npos) {
    return {ErrorCode::Unsupported, "is compressed with a filter that libhdf5 lacks; use gzip"};
  }
  return {ErrorCode::InvalidInput, "cannot be read as HDF5: " + cause};
}

}  // namespace graftwork::worker
