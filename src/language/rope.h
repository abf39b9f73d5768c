#pragma once

#include "language/settings.h"

namespace graftwork::language {

/// A position's angles are it times the frequencies.
struct Rope {
  std::vector<double> frequencies;
  double amplitude = 1;  ///< Of the cosines and sines.
  int64_t reach = 0;     ///< The context that a scaling stretches the model's own to.

  /// Once a sequence is longer than this, other frequencies hold; 0 if none do. They are the long
  /// ones, or else those of a base that grows with the length.
  int64_t switches_after = 0;
  std::vector<double> long_frequencies;
  double dynamic_factor = 0;

  bool operator==(const Rope&) const = default;
};

struct RopeDefaults {
  double theta = 10000;
  int64_t head_size = 0;
  int64_t context = 0;
  std::optional<int64_t> original_context;  ///< From the top of the config, which wins.
  std::optional<double> partial_factor;     ///< Nothing if the family rotates whole heads.
  bool calls_long_rope_yarn = false;        ///< As the first configs of Phi-3 do.
};

/// From `rope_scaling` or `rope_parameters`. Throws on a type or a key that it does not know.
Rope read_rope(Settings rope, const RopeDefaults& defaults);

}  // namespace graftwork::language
