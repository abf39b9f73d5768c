#include "convert/keras/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "internal/tensor/cast.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kLargestInteger = std::numeric_limits<int32_t>::max();

void collect_numbers(std::string_view key, const Setting& setting, std::span<const int64_t> shape,
                     std::vector<double>& numbers) {
  if (shape.empty()) {
    numbers.push_back(to_real(key, setting));
    return;
  }
  const auto* const list = setting.get<Setting::List>();
  if (list == nullptr || std::ssize(*list) != shape.front()) {
    throw bad_setting(key, setting);
  }
  for (const Setting& item : *list) {
    collect_numbers(key, item, shape.subspan(1), numbers);
  }
}

bool is_for_training(std::string_view key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint");
}

/// A policy is a name, or an object with one. All of these are converted to float32.
void require_plain_floats(const Setting& policy) {
  const Setting& config = policy["config"];
  const Setting& name = config.is_null() ? policy : config["name"];
  constexpr std::array kPolicies = {"float32", "float16", "mixed_float16", "mixed_bfloat16"};
  const bool is_known = std::ranges::count(kPolicies, name.text()) != 0;
  if (!policy.is_null() && (!is_known || !config["mode"].is_null())) {
    throw unsupported(fmt::format("its dtype policy is {}, and not float32, float16 or a mixed one",
                                  format_setting(name.is_null() || is_known ? config : name)));
  }
}

}  // namespace

Error bad_setting(std::string_view key, const Setting& setting) {
  return unsupported(fmt::format("{}={} is not supported", key, format_setting(setting)));
}

int64_t to_integer(std::string_view key, const Setting& setting) {
  const double number = to_real(key, setting);
  if (std::abs(number) > kLargestInteger || number != std::floor(number)) {
    throw bad_setting(key, setting);
  }
  return static_cast<int64_t>(number);
}

double to_real(std::string_view key, const Setting& setting) {
  if (const auto* const whole = setting.get<int64_t>()) {
    return static_cast<double>(*whole);
  }
  if (setting.get<double>() == nullptr && setting.get<bool>() == nullptr) {
    throw bad_setting(key, setting);
  }
  return setting.get<double>() != nullptr ? *setting.get<double>()
                                          : static_cast<double>(setting.is_true());
}

bool to_flag(std::string_view key, const Setting& setting, bool fallback) {
  if (!setting.is_null() && setting.get<bool>() == nullptr && setting.get<int64_t>() == nullptr) {
    throw bad_setting(key, setting);
  }
  return setting.is_null() ? fallback : setting.is_true();
}

Shape to_integers(std::string_view key, const Setting& setting) {
  const auto* const list = setting.get<Setting::List>();
  if (list == nullptr) {
    return {to_integer(key, setting)};
  }
  Shape integers;
  for (const Setting& item : *list) {
    integers.push_back(to_integer(key, item));
  }
  return integers;
}

Tensor to_tensor(std::string_view key, const Setting& setting, DType dtype) {
  Shape shape;
  for (const auto* list = setting.get<Setting::List>(); list != nullptr;) {
    shape.push_back(std::ssize(*list));
    list = list->empty() ? nullptr : list->front().get<Setting::List>();
  }
  std::vector<double> numbers;
  collect_numbers(key, setting, shape, numbers);
  const auto is_held = [&](double number) {
    return decode_element(dtype, encode_element(dtype, number)) == number;
  };
  if (kind_of(dtype) != DTypeKind::Float && !std::ranges::all_of(numbers, is_held)) {
    throw bad_setting(key, setting);
  }
  // By way of float64, which keeps infinities and NaN.
  std::string bytes(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
  return cast_tensor({DType::Float64, shape, memory_source(std::move(bytes))}, dtype);
}

Settings::Settings(const LayerSpec& layer, int version) : layer_(&layer), version_(version) {
  ignore({"name", "trainable", "seed", "batch_input_shape", "autocast"});
}

size_t Settings::spatial_rank() const {
  return layer_->class_name.at(layer_->class_name.find_first_of("123")) - '0';
}

const Setting& Settings::raw(const std::string& key) {
  read_.insert(key);
  return layer_->config[key];
}

int64_t Settings::integer(const std::string& key, std::optional<int64_t> fallback) {
  return raw(key).is_null() && fallback ? *fallback : to_integer(key, raw(key));
}

int64_t Settings::positive(const std::string& key, std::optional<int64_t> fallback) {
  const int64_t number = integer(key, fallback);
  if (number < 1) {
    throw bad_setting(key, raw(key));
  }
  return number;
}

double Settings::real(const std::string& key, double fallback) {
  return raw(key).is_null() ? fallback : to_real(key, raw(key));
}

bool Settings::flag(const std::string& key, bool fallback) {
  return to_flag(key, raw(key), fallback);
}

std::string Settings::choice(const std::string& key,
                             std::initializer_list<std::string_view> choices) {
  const Setting& setting = raw(key);
  if (setting.is_null()) {
    return std::string(*choices.begin());
  }
  if (std::ranges::find(choices, setting.text()) == choices.end()) {
    throw bad_setting(key, setting);
  }
  return setting.text();
}

Shape Settings::sizes(const std::string& key, const Shape& fallback) {
  Shape sizes = integers(key, fallback);
  if (sizes.size() == 1) {
    sizes = Shape(spatial_rank(), sizes.front());
  }
  if (sizes.size() != spatial_rank() || std::ranges::min(sizes) < 1) {
    throw bad_setting(key, raw(key));
  }
  return sizes;
}

Shape Settings::integers(const std::string& key, const Shape& fallback) {
  return raw(key).is_null() ? fallback : to_integers(key, raw(key));
}

bool Settings::is_channels_first() {
  return choice("data_format", {"channels_last", "channels_first"}) == "channels_first";
}

void Settings::require_off(const std::string& key) {
  if (flag(key)) {
    throw bad_setting(key, raw(key));
  }
}

void Settings::ignore(std::initializer_list<const char*> keys) {
  read_.insert(keys.begin(), keys.end());
}

void Settings::ignore_all() {
  if (const auto* const entries = layer_->config.get<Setting::Map>()) {
    std::ranges::for_each(*entries, [&](const Setting::Entry& entry) { read_.insert(entry.key); });
  }
}

void Settings::finish() {
  if (!read_.contains("dtype")) {
    require_plain_floats(raw("dtype"));
  }
  const auto* const entries = layer_->config.get<Setting::Map>();
  if (entries == nullptr) {
    return;
  }
  for (const auto& [key, setting] : *entries) {
    if (!setting.is_null() && !read_.contains(key) && !is_for_training(key)) {
      throw bad_setting(key, setting);
    }
  }
}

}  // namespace graftwork::keras
