#include "formats/arrays/polygraphy_json.h"

#include <absl/strings/escaping.h>

#include "formats/arrays/npy.h"
#include "formats/json.h"

namespace graftwork {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kClass = "polygraphy_class";
constexpr const char* kRunner = "graftwork";

Tensor decode_array(const Json& wrapped) {
  const Json& array = wrapped.contains("values") ? wrapped.at("values") : wrapped;
  if (array.contains("tensor")) {
    throw Error(ErrorCode::Unsupported, "is a pickled PyTorch tensor; save NumPy arrays instead");
  }
  std::string bytes;
  if (!absl::Base64Unescape(array.at("array").get_ref<const std::string&>(), &bytes)) {
    throw Error(ErrorCode::InvalidInput, "is not valid base64");
  }
  return read_npy(std::move(bytes));
}

Sample decode_sample(const Json& arrays) {
  Sample sample;
  for (const auto& [name, array] : arrays.get_ref<const Json::object_t&>()) {
    try {
      sample.push_back({name, decode_array(array)});
    } catch (const Error& error) {
      throw error.located({}, describe("array", name));
    }
  }
  return sample;
}

Json encode_array(const Tensor& tensor) {
  return {{"array", absl::Base64Escape(write_npy(tensor))}, {kClass, "ndarray"}};
}

std::string serialize(const Json& document) {
  return document.dump(4, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::vector<Sample> read_polygraphy_json(const std::string& text) {
  validate_json(text);
  std::vector<Sample> samples;
  try {
    const Json document = Json::parse(text);
    const bool holds_results = document.is_object();
    for (const Json& run : holds_results ? document.at("lst").at(0).at(1) : document) {
      samples.push_back(decode_sample(holds_results ? run.at("outputs") : run));
    }
  } catch (const Json::exception&) {
    throw Error(ErrorCode::InvalidInput, "is JSON, but not inputs or results as Polygraphy saves");
  }
  return samples;
}

std::string write_polygraphy_inputs(const std::vector<Sample>& samples) {
  Json document = Json::array();
  for (const Sample& sample : samples) {
    Json& arrays = document.emplace_back(Json::object());
    for (const auto& [name, tensor] : sample) {
      arrays[name] = encode_array(tensor);
    }
  }
  return serialize(document);
}

std::string write_polygraphy_results(const std::vector<Sample>& samples,
                                     const std::vector<double>& seconds) {
  Json runs = Json::array();
  for (const Sample& sample : samples) {
    Json outputs = Json::object();
    for (const auto& [name, tensor] : sample) {
      outputs[name] = {{"values", encode_array(tensor)}, {kClass, "LazyArray"}};
    }
    runs.push_back({{"outputs", std::move(outputs)},
                    {"runtime", seconds.at(runs.size())},
                    {"runner_name", kRunner},
                    {kClass, "IterationResult"}});
  }
  Json runners = Json::array();
  runners.push_back(Json::array({kRunner, std::move(runs)}));
  return serialize({{"lst", std::move(runners)}, {kClass, "RunResults"}});
}

}  // namespace graftwork
