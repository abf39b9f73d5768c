#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork::keras {

inline constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1A\n";

/// Reads an HDF5 file, and never another one: links and storage that lead elsewhere are refused.
/// Only one is open at a time in a process; a second waits.
class Hdf5File {
 public:
  explicit Hdf5File(SourcePtr bytes);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  /// A path is names joined with slashes. The empty one is the root.
  bool has(const std::string& path) const;

  /// Empty if the object or the attribute is missing.
  std::vector<std::string> strings(const std::string& path, const std::string& attribute) const;

  /// A dataset of numbers as float32. It stays readable after the file is closed.
  Tensor tensor(const std::string& path);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graftwork::keras
