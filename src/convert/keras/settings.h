#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>

#include "convert/keras/operands.h"
#include "internal/formats/keras/load.h"

namespace graftwork::keras {

// These throw, naming `key`, for a setting of another kind. Integers are held to 31 bits, so that
// arithmetic on them cannot overflow.

Error bad_setting(std::string_view key, const Setting& setting);
int64_t to_integer(std::string_view key, const Setting& setting);
double to_real(std::string_view key, const Setting& setting);

bool to_flag(std::string_view key, const Setting& setting, bool fallback);

/// One integer counts as a list of one.
Shape to_integers(std::string_view key, const Setting& setting);

/// A number or nested lists of them.
Tensor to_tensor(std::string_view key, const Setting& setting, DType dtype = DType::Float32);

/// A layer's configuration, which notes what has been read of it. A setting that nothing reads is
/// refused, so that a feature of a later Keras cannot be passed over. A null one counts as missing.
class Settings {
 public:
  Settings(const LayerSpec& layer, int version);

  const LayerSpec& layer() const { return *layer_; }
  int version() const { return version_; }

  /// 2 for "Conv2D".
  size_t spatial_rank() const;

  const Setting& raw(const std::string& key);
  int64_t integer(const std::string& key, std::optional<int64_t> fallback = {});
  int64_t positive(const std::string& key, std::optional<int64_t> fallback = {});
  double real(const std::string& key, double fallback);
  bool flag(const std::string& key, bool fallback = false);

  /// One of `choices`; the first if it is missing.
  std::string choice(const std::string& key, std::initializer_list<std::string_view> choices);

  /// A positive size for each spatial axis. One number holds for all.
  Shape sizes(const std::string& key, const Shape& fallback = {});
  Shape integers(const std::string& key, const Shape& fallback);
  bool is_channels_first();

  /// Refuses the layer if that feature is on.
  void require_off(const std::string& key);

  /// For settings that matter only in training, or that the weights' shapes repeat.
  void ignore(std::initializer_list<const char*> keys);
  void ignore_all();

  /// Throws for a setting that has not been read, and for a quantized or a float64 dtype policy.
  void finish();

 private:
  const LayerSpec* layer_;
  int version_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace graftwork::keras
