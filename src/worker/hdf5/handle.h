#pragma once

#include <hdf5.h>

#include <stdexcept>
#include <string>

#include "graftwork/base/error.h"

namespace graftwork::worker {

/// Becomes an `Error` in the library.
struct Refusal : std::runtime_error {
  Refusal(ErrorCode kind, const std::string& cause) : std::runtime_error(cause), code(kind) {}

  ErrorCode code;
};

/// The cause of the call that has just failed.
Refusal last_failure();

/// Throws for a negative result.
template <typename Result>
Result checked(Result result) {
  if (result < 0) {
    throw last_failure();
  }
  return result;
}

/// Owns an identifier of any kind. Throws if the call that made it failed.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  hid_t get() const { return id_; }

 private:
  hid_t id_;
};

}  // namespace graftwork::worker
