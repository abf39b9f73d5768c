#pragma once

#include "convert/keras/rules.h"
#include "convert/spectra.h"

namespace graftwork::keras {

/// From [..., frames, samples] to the sum of the frames, each `stride` after the one before.
Expr overlap_and_add(const Expr& frames, int64_t frame_length, int64_t stride);

struct ShortTimeFourier {
  int64_t window_length = 0;
  int64_t stride = 0;
  int64_t fft_length = 0;
  Setting window;  ///< A name, numbers or null.
  bool is_centred = true;

  /// [..., frames, frequencies], as keras.ops.stft.
  convert::Complex operator()(const Expr& x) const;

  /// With the padding of a centred transform still on it.
  Expr inverse(const convert::Complex& spectrum) const;

  Expr padded_window(Builder& builder) const;
};

}  // namespace graftwork::keras
