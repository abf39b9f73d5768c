#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graftwork/tensor/dtype.h"

namespace graftwork {

/// What an accelerator takes. docs/engines.md has the syntax of its text.
struct OperatorTable {
  struct Entry {
    std::set<DType> dtypes;  ///< Of its data. None means any.
    std::vector<size_t> constant_inputs;
    std::vector<size_t> literal_inputs;  ///< Constants that are not even computed from others.
    std::vector<size_t> zero_inputs;
    std::vector<size_t> shape_inputs;
    std::vector<size_t> absent_inputs;
    size_t most_outputs = SIZE_MAX;
    std::map<std::string, std::vector<std::string>> attribute_values;
  };

  std::string name;  ///< Such as "TensorRT 10.15".
  std::set<DType> dtypes;
  std::map<std::string, Entry> operators;

  /// Each line replaces what the table had for its operator. Throws on a fault, giving its line.
  void add_text(const std::string& text);
  void add_file(const std::filesystem::path& path);
};

/// That of TensorRT-RTX for the provider "tensorrt-rtx", and that of TensorRT for any other.
OperatorTable tensorrt_operators(const std::string& provider = {});

}  // namespace graftwork
