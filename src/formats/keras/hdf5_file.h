#pragma once

#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"
#include "internal/base/helper_process.h"
#include "internal/tensor/spill.h"

namespace graftwork::keras {

inline constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1A\n";

/// Reads an HDF5 file, and never another one: links and storage that lead elsewhere are refused.
/// libhdf5 crashes or hangs on some damaged files, so it runs in a worker process.
class Hdf5File {
 public:
  explicit Hdf5File(SourcePtr bytes);

  /// A path is names joined with slashes. The empty one is the root.
  bool has(const std::string& path);

  /// Empty if the object or the attribute is missing.
  std::vector<std::string> strings(const std::string& path, const std::string& attribute);

  /// A dataset of numbers as float32. It stays readable after the file is closed.
  Tensor tensor(const std::string& path);

 private:
  class DecodedSource;

  template <typename Reply>
  Reply ask(const Message& request);

  /// Serves the worker's reads of the file until it replies.
  Message await_reply(const Channel& channel) const;

  SourcePtr bytes_;
  HelperProcess worker_;
  TensorStore decoded_;
};

}  // namespace graftwork::keras
