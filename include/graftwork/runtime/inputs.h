#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/graph/model.h"

namespace graftwork {

/// Both ends are included for integers.
struct ValueRange {
  double low = 0;
  double high = 1;
};

/// The sizes for dimensions that neither the model nor the caller fixes. Dimensions with one name
/// get one size, and a name such as "past + length" or "total_length" is worked out.
struct FreeSizes {
  int64_t batch = 1;    ///< The first axis.
  int64_t past = 1;     ///< A name with "past" in it: the length of a KV cache.
  int64_t spatial = 1;  ///< From the third axis on, in a tensor of four or more.
  int64_t other = 1;
};

struct InputOptions {
  std::map<std::string, Shape> shapes;

  /// By input. The one under "" is for the others, except token ids, masks and indices.
  std::map<std::string, ValueRange> ranges;

  uint64_t seed = 1;

  /// The number of samples; 0 means one, or as many as are supplied.
  uint64_t iterations = 0;

  /// Used in turn. An input that one lacks is random.
  std::vector<Sample> supplied;

  FreeSizes free_sizes;

  /// Floats from -2 to 2, larger integers and more padding, which exercise more of a model and suit
  /// fewer models.
  bool wide = false;

  /// The value of each input that is one boolean, in the first sample. It then alternates.
  bool flags = false;
};

/// Shapes of the inputs at which a model was tried.
struct TriedSizes {
  std::vector<std::pair<std::string, Shape>> shapes;
  std::string failure;  ///< Why the reference does not run at them; empty if it does.
};

struct Inputs {
  std::vector<Sample> samples;  ///< Random floats are lazy.
  std::vector<std::string> warnings;
};

/// Floats lie in [0, 1]. An integer that indexes a table lies within it, a mask is ones but for the
/// end of a batch's last row, a length is that of its sequence, and a divisor is 1. Throws on a
/// name that is not an input, and on a shape or a type that does not fit.
Inputs make_inputs(const Model& model, const InputOptions& options = {});

}  // namespace graftwork
