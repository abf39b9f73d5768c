#include "formats/arrays/polygraphy_json.h"

#include <absl/strings/escaping.h>

#include <algorithm>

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
  return read_npy(memory_source(std::move(bytes)));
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

Json encode_sample(const Sample& sample) {
  Json arrays = Json::object();
  for (const auto& [name, tensor] : sample) {
    arrays[name] = encode_array(tensor);
  }
  return arrays;
}

std::string serialize(const Json& document) {
  return document.dump(4, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::vector<SavedRuns> read_polygraphy_json(const std::string& text) {
  validate_json(text);
  try {
    const Json document = Json::parse(text);
    if (document.is_array()) {
      SavedRuns inputs;
      std::ranges::transform(document, std::back_inserter(inputs.samples), decode_sample);
      return {inputs};
    }
    if (document.empty()) {
      return {};
    }
    if (!document.contains("lst") || !document.at("lst").is_array()) {
      return {{.samples = {decode_sample(document)}}};
    }
    std::vector<SavedRuns> runners;
    for (const Json& runner : document.at("lst")) {
      runners.push_back({runner.at(0).get<std::string>()});
      for (const Json& run : runner.at(1)) {
        runners.back().samples.push_back(decode_sample(run.at("outputs")));
      }
    }
    return runners;
  } catch (const Json::exception&) {
    throw Error(ErrorCode::InvalidInput, "is JSON, but not inputs or results as Polygraphy saves");
  }
}

std::string write_polygraphy_inputs(const std::vector<Sample>& samples) {
  Json document = Json::array();
  std::ranges::transform(samples, std::back_inserter(document), encode_sample);
  return serialize(document);
}

std::string write_polygraphy_inputs(const Sample& sample) {
  return serialize(encode_sample(sample));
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
