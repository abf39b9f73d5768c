#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/tensor/measure.h"

// What a tensor holds, for people. Each function reads the whole tensor into memory.
namespace graftwork {

/// Of the finite values, if there are any.
struct Distribution {
  struct Bin {
    double low = 0;
    double high = 0;
    uint64_t count = 0;
  };

  Statistics statistics;
  double deviation = 0;
  double median = 0;
  double mean_magnitude = 0;
  std::vector<Bin> histogram;  ///< Ten bins of one width, or one if all values are equal.
};

Distribution distribution_of(const Tensor& tensor);

struct ValueLayout {
  uint64_t edge_items = 3;  ///< How many to show at each end of an axis.
  uint64_t line_width = 75;
};

/// The lines of nested lists, such as "[[1 2 3]" and " [4 5 6]]".
std::vector<std::string> format_values(const Tensor& tensor, const ValueLayout& layout = {});

}  // namespace graftwork
