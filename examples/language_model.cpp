#include "language_model.h"

#include <algorithm>
#include <iostream>

#include "graftwork/sparse/dense_view.h"

namespace example {
namespace {

using namespace graftwork;

Source open_source(const std::string& folder, const std::string& model_type) {
  const Checkpoint checkpoint = open_dense(folder).checkpoint;
  if (!checkpoint.config) {
    throw Error(ErrorCode::NotFound, "is not a folder with a config.json", folder);
  }
  Source source = {.tensors = checkpoint.tensors};
  source.config = nlohmann::json::parse(checkpoint.config->strict_text());
  std::erase_if(source.config.get_ref<nlohmann::json::object_t&>(),
                [](const auto& member) { return member.second.is_null(); });
  if (source.config.value("model_type", model_type) != model_type) {
    throw Error(ErrorCode::Unsupported, "is not a " + model_type + " checkpoint", folder);
  }
  return source;
}

void build(const std::vector<std::string>& words, const Source& source, int64_t longest,
           const Architecture& architecture) {
  Network network({.dtype = words.size() > 3 ? parse_dtype(words[3]) : DType::Float32});
  for (size_t index = 4; index < words.size(); ++index) {
    network.enable_plugin(words[index]);
  }
  network.bind_checkpoint(words[1]);
  const Variable tokens = network.input("input_ids", DType::Int64, {"batch", "length"});
  network.mark_output(architecture(tokens, source), "logits", DType::Float32);
  for (size_t index = 4; index < words.size(); ++index) {
    if (std::ranges::none_of(network.layers(),
                             [&](const Layer& layer) { return layer.op().type == words[index]; })) {
      throw Error(ErrorCode::NotFound,
                  "the model has no place for a plugin '" + words[index] + "'");
    }
  }
  network.add_profile({.dimensions = {{"batch", {1, 1, 8}},
                                      {"length", {1, std::min<int64_t>(128, longest), longest}}}});
  network.save(words[2]);
  std::cout << "Wrote " << words[2] << "\ntrtexec: " << trtexec_flags(network.profiles()) << "\n";
}

}  // namespace

Variable activate(const Variable& x, const std::string& name) {
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return layers::gelu_tanh(x);
  }
  if (name == "silu" || name == "swish") {
    return layers::silu(x);
  }
  if (name != "gelu" && name != "relu") {
    throw Error(ErrorCode::Unsupported, "this example has no activation '" + name + "'");
  }
  return name == "gelu" ? layers::gelu(x) : layers::relu(x);
}

int convert(const std::vector<std::string>& words, const std::string& model_type,
            const std::string& length_key, const Architecture& architecture) {
  if (words.size() < 3) {
    std::cerr << "usage: " << model_type << " CHECKPOINT_DIR OUT.onnx [DTYPE [PLUGIN...]]\n";
    return 2;
  }
  try {
    const Source source = open_source(words[1], model_type);
    build(words, source, source.config.value(length_key, int64_t{1024}), architecture);
    return 0;
  } catch (const nlohmann::json::exception& error) {
    std::cerr << "error: " << words[1] << "/config.json: " << error.what() << "\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
  }
  return 1;
}

}  // namespace example
