// Profiles as metadata, and in other tools' notations.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graftwork/network/profiles.h"
#include "internal/formats/onnx/renaming.h"

namespace graftwork {
namespace {

using Json = nlohmann::json;
using Range = MinOptMax<Shape>;

constexpr int kVersion = 1;

bool fits_model(const InputRange& entry, const Model& model) {
  const Value* const input = model.graph->find_value(entry.input);
  return input != nullptr && input->is_input() &&
         (entry.is_shape_tensor ||
          (!input->type.fixed_shape() && input->type.admits(entry.range.min) &&
           input->type.admits(entry.range.max)));
}

/// trtexec wants a name with a colon in quotes, which the shell must pass on.
std::string list_shapes(const Profile& profile, const Shape Range::* point, bool for_a_shell) {
  std::vector<std::string> entries;
  for (const auto& [input, is_shape_tensor, range] : profile) {
    std::string name;
    for (const char letter : input) {
      const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                            std::string_view("_./:-").find(letter) != std::string_view::npos;
      name += for_a_shell && !is_plain ? std::string{'\\', letter} : std::string{letter};
    }
    const bool is_quoted = for_a_shell && input.find(':') != std::string::npos;
    entries.push_back(
        fmt::format("{0}{1}{0}:{2}", is_quoted ? "\\'" : "", name, fmt::join(range.*point, "x")));
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

}  // namespace

void store_profiles(const std::vector<Profile>& profiles, Model& model) {
  Json list = Json::array();
  for (const Profile& profile : profiles) {
    Json& entries = list.emplace_back(Json::array());
    for (const auto& [input, is_shape_tensor, range] : profile) {
      entries.push_back({{"input", input},
                         {"shape_tensor", is_shape_tensor},
                         {"min", range.min},
                         {"opt", range.opt},
                         {"max", range.max}});
    }
  }
  std::erase_if(model.metadata,
                [](const Property& property) { return property.key == kProfilesKey; });
  const Json document = {{"version", kVersion}, {"profiles", list}};
  model.metadata.push_back(
      {kProfilesKey, document.dump(-1, ' ', true, Json::error_handler_t::replace)});
}

std::vector<Profile> stored_profiles(const Model& model) {
  const auto stored = std::ranges::find(model.metadata, kProfilesKey, &Property::key);
  std::vector<Profile> profiles;
  if (stored == model.metadata.end()) {
    return profiles;
  }
  const auto fault = [&](const char* cause) {
    return Error(ErrorCode::InvalidInput, cause, model.origin.path(),
                 describe("metadata", kProfilesKey));
  };
  try {
    const Json document = Json::parse(stored->value);
    if (document.at("version").get<int>() != kVersion) {
      throw fault("is from a later version of Graftwork");
    }
    for (const Json& entries : document.at("profiles")) {
      Profile profile;
      for (const Json& entry : entries) {
        profile.push_back({entry.at("input"),
                           entry.at("shape_tensor"),
                           {entry.at("min"), entry.at("opt"), entry.at("max")}});
      }
      std::erase_if(profile, [&](const InputRange& entry) { return !fits_model(entry, model); });
      if (!profile.empty()) {
        profiles.push_back(std::move(profile));
      }
    }
  } catch (const Json::exception&) {
    throw fault("is damaged");
  }
  return profiles;
}

std::string trtexec_flags(const std::vector<Profile>& profiles) {
  std::vector<std::string> flags;
  for (size_t index = 0; index < profiles.size(); ++index) {
    if (profiles.size() > 1) {
      flags.push_back(fmt::format("--profile={}", index));
    }
    flags.push_back("--minShapes=" + list_shapes(profiles[index], &Range::min, true));
    flags.push_back("--optShapes=" + list_shapes(profiles[index], &Range::opt, true));
    flags.push_back("--maxShapes=" + list_shapes(profiles[index], &Range::max, true));
  }
  return fmt::format("{}", fmt::join(flags, " "));
}

std::map<std::string, std::string> provider_options(const std::vector<Profile>& profiles) {
  // An input that is named again starts its next profile.
  Profile all;
  for (const Profile& profile : profiles) {
    all.insert(all.end(), profile.begin(), profile.end());
  }
  if (all.empty()) {
    return {};
  }
  return {{"trt_profile_min_shapes", list_shapes(all, &Range::min, false)},
          {"trt_profile_opt_shapes", list_shapes(all, &Range::opt, false)},
          {"trt_profile_max_shapes", list_shapes(all, &Range::max, false)}};
}

}  // namespace graftwork
