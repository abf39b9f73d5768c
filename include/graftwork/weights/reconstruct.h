#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/analysis/roles.h"

namespace graftwork {

struct ReconstructOptions {
  uint64_t seed = 0;
};

struct ReconstructReport {
  struct Filled {
    TensorLabel tensor;
    bool is_two_four = false;
  };

  std::vector<Filled> filled;
  std::vector<std::string> warnings;
};

/// Gives each stripped tensor random values that suit its role, 2:4 where it is marked so, and
/// clears the markers. The values are generated when the model is saved.
ReconstructReport reconstruct(Model& model, const ReconstructOptions& options = {});

}  // namespace graftwork
