#include "language/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graftwork/network/layers.h"

namespace graftwork::language {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

struct Scaling {
  Settings* settings;
  double theta;
  double factor;
  double original;  ///< The context before it was stretched.
};

/// It slows the long waves down, keeps the short ones, and blends those between.
void scale_as_llama3(const Scaling& scaling, Rope& rope) {
  const auto low = scaling.settings->require<double>("low_freq_factor");
  const auto high = scaling.settings->require<double>("high_freq_factor");
  for (double& frequency : rope.frequencies) {
    const double turns = scaling.original * frequency / kTurn;
    const double blend = high > low ? (turns - low) / (high - low) : 1;
    const double kept = turns < low ? 0 : std::min(blend, 1.0);
    frequency *= kept + (1 - kept) / scaling.factor;
  }
}

void scale_as_yarn(const Scaling& scaling, Rope& rope) {
  Settings& settings = *scaling.settings;
  const double size = 2 * static_cast<double>(rope.frequencies.size());
  const auto pair_at = [&](const char* key, double usual) {
    const double turns = settings.get(key, 0.0);
    return size * std::log(scaling.original / (kTurn * (turns != 0 ? turns : usual))) /
           (2 * std::log(scaling.theta));
  };
  const bool truncates = settings.get("truncate", true);
  const double fast = pair_at("beta_fast", 32);
  const double slow = pair_at("beta_slow", 1);
  const double low = std::max(truncates ? std::floor(fast) : fast, 0.0);
  const double high = std::min(truncates ? std::ceil(slow) : slow, size - 1);
  for (double pair = 0; double& frequency : rope.frequencies) {
    const double slowed = std::clamp((pair++ - low) / (high != low ? high - low : 0.001), 0.0, 1.0);
    frequency *= 1 - slowed + slowed / scaling.factor;
  }
  const auto amplitude = [&](double weight) {
    return scaling.factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(scaling.factor);
  };
  const double own = settings.get("mscale", 0.0);
  const double of_all = settings.get("mscale_all_dim", 0.0);
  rope.amplitude =
      settings.get("attention_factor",
                   own != 0 && of_all != 0 ? amplitude(own) / amplitude(of_all) : amplitude(1));
  settings.raw("finetuned");
}

void scale_as_long_rope(const Scaling& scaling, Rope& rope) {
  Settings& settings = *scaling.settings;
  const auto divided = [&](const char* key) {
    auto factors = settings.require<std::vector<double>>(key);
    if (factors.size() != rope.frequencies.size()) {
      throw settings.fault(key, fmt::format("needs {} numbers", rope.frequencies.size()));
    }
    std::ranges::transform(rope.frequencies, factors, factors.begin(), std::divides<>());
    return factors;
  };
  rope.long_frequencies = divided("long_factor");
  rope.frequencies = divided("short_factor");
  rope.switches_after = static_cast<int64_t>(scaling.original);
  rope.amplitude = settings.get(
      "attention_factor",
      scaling.factor <= 1 ? 1
                          : std::sqrt(1 + std::log(scaling.factor) / std::log(scaling.original)));
}

int64_t rotated_size(Settings& settings, const RopeDefaults& defaults) {
  const double share = settings.get("partial_rotary_factor", defaults.partial_factor.value_or(1));
  const double size = std::floor(static_cast<double>(defaults.head_size) * share);
  if ((!defaults.partial_factor && share != 1) || !(size >= 2 && share <= 1) ||
      std::fmod(size, 2) != 0) {
    throw settings.fault(
        "partial_rotary_factor",
        fmt::format("of {} does not fit this family's heads of {}", share, defaults.head_size));
  }
  return static_cast<int64_t>(size);
}

}  // namespace

Rope read_rope(Settings rope, const RopeDefaults& defaults) {
  std::string type = rope.get("rope_type", rope.get<std::string>("type", "default"));
  type = defaults.calls_long_rope_yarn && (type == "su" || type == "yarn") ? "longrope" : type;
  const auto context = static_cast<double>(defaults.context);
  const auto original = static_cast<double>(defaults.original_context.value_or(
      rope.size("original_max_position_embeddings", defaults.context)));
  const bool implies_factor = type == "yarn" || type == "longrope";
  const Scaling scaling = {&rope, rope.get("rope_theta", defaults.theta),
                           implies_factor || type == "default"
                               ? rope.get("factor", context / original)
                               : rope.require<double>("factor"),
                           original};
  Rope result = {layers::rotary_frequencies(rotated_size(rope, defaults), scaling.theta)};
  double reach = context;
  if (type == "linear") {
    std::ranges::for_each(result.frequencies, [&](double& each) { each /= scaling.factor; });
    reach *= scaling.factor;
  } else if (type == "dynamic") {
    result.switches_after = defaults.context;
    result.dynamic_factor = scaling.factor;
    reach *= scaling.factor;
  } else if (type == "llama3") {
    scale_as_llama3(scaling, result);
  } else if (type == "yarn") {
    scale_as_yarn(scaling, result);
    reach = original * scaling.factor;
  } else if (type == "longrope") {
    scale_as_long_rope(scaling, result);
  } else if (type != "default") {
    throw rope.fault("rope_type", fmt::format("is '{}', and not default, linear, dynamic, llama3, "
                                              "yarn or longrope",
                                              type));
  }
  for (const std::string& key : rope.unread()) {
    throw rope.fault(key, fmt::format("has no meaning that Graftwork knows for {} rope; remove it "
                                      "to compute what transformers does",
                                      type));
  }
  const auto is_sound = [](double value) { return std::isfinite(value) && value > 0; };
  if (!std::ranges::all_of(result.frequencies, is_sound) || !is_sound(result.amplitude) ||
      !std::ranges::all_of(result.long_frequencies, is_sound) || !is_sound(reach)) {
    throw rope.fault("rope_theta",
                     "and its scaling give frequencies that are not positive numbers");
  }
  result.reach = static_cast<int64_t>(std::min<double>(reach, INT32_MAX));
  return result;
}

}  // namespace graftwork::language
