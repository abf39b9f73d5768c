#include "targets.h"

#include <zip.h>

#include <algorithm>
#include <fstream>

#include "graftwork/convert/convert.h"
#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/load.h"
#include "graftwork/formats/onnx/save.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/formats/tensorflow/check.h"
#include "graftwork/formats/tensorflow/load.h"
#include "graftwork/graph/copy.h"
#include "graftwork/inspect/summary.h"
#include "graftwork/language/convert.h"
#include "graftwork/plugin/config.h"
#include "graftwork/quant/dequantize.h"
#include "graftwork/rewrite/match.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/surgery/fold.h"
#include "graftwork/weights/prune.h"
#include "graftwork/weights/quantize.h"
#include "graftwork/weights/reconstruct.h"
#include "graftwork/weights/strip.h"
#include "internal/commands/recipe.h"
#include "internal/formats/tensorflow/checkpoint.h"

namespace graftwork::fuzz {
namespace {

namespace fs = std::filesystem;

// A few bytes may rightly describe a huge tensor, which would only make the run slow.
constexpr uint64_t kLargestRead = 1 << 20;

/// Between the files of an input that stands for two. seeds.py has the same.
constexpr std::string_view kSeparator = "\n--next--\n";

const Execution kOneThread = {.threads = 1};

fs::path put(const fs::path& path, std::string_view bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void read(const Tensor& tensor) {
  if (!tensor.is_absent() && tensor.source()->size() <= kLargestRead) {
    tensor.source()->read_string(0, tensor.source()->size());
    summarize_tensor("", tensor);
  }
}

bool is_small(const Model& model) {
  return std::ranges::all_of(all_constants(model), [](const ConstantSite& site) {
    return site.constant->tensor.byte_size() <= kLargestRead;
  });
}

void save(const Model& model, const Folders& folders) {
  if (is_small(model)) {
    fs::remove(folders.scratch / "out.onnx");  // Replacing it would wait for the disk.
    save_onnx(model, folders.scratch / "out.onnx", {.execution = kOneThread});
  }
}

/// One step's refusal must not hide the next from the fuzzer.
void attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

void onnx_file(const std::string& input, const Folders& folders) {
  const Model model = load_onnx(put(folders.scratch / "in.onnx", input));
  inspect(model, {.attributes = true, .weights = true});
  if (!is_small(model)) {
    return;
  }
  attempt([&] { check_onnx(model); });
  attempt([&] {
    Model copy = copy_model(model);
    prune(copy);
    strip(copy, {.execution = kOneThread});
    reconstruct(copy);
    save(copy, folders);
  });
  Model copy = copy_model(model);
  fold(copy, {.types = {.runtime = {.threads = 1}}, .execution = kOneThread});
  save(copy, folders);
}

void safetensors(const std::string& input, const Folders& folders) {
  const Checkpoint checkpoint = load_checkpoint(put(folders.scratch / "in.safetensors", input));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    read(tensor);
  }
}

/// As each of the methods that need a config, and quantized again.
void quantized_file(const std::string& input, const Folders& folders) {
  DenseView view = open_dense(put(folders.scratch / "in.safetensors", input));
  for (const std::string method : {"compressed-tensors", "gptq", "awq"}) {
    view.checkpoint.config.emplace(R"({"quantization_config": {"quant_method": ")" + method +
                                   "\"}}");
    attempt([&] {
      const DenseView dense = dense_view_of(apply_plan(view, plan_dequantize(view).plan));
      for (const auto& [name, tensor] : dense.checkpoint.tensors) {
        read(tensor);
      }
      const QuantizeOptions options = {
          .scheme = "w4a16-asym", .group_size = 0, .execution = kOneThread};
      const CheckpointJob again = apply_plan(dense, plan_quantize(dense, options).plan);
      for (const auto& [name, tensor] : again.checkpoint.tensors) {
        read(tensor);
      }
    });
  }
}

void sparse_file(const std::string& input, const Folders& folders) {
  const DenseView view = open_dense(put(folders.scratch / "in.safetensors", input));
  for (const auto& [name, tensor] : view.checkpoint.tensors) {
    attempt([&] { read(tensor); });
  }
  check_checkpoint(view, kOneThread);
  plan_compress(view);
}

void graphdef(const std::string& input, const Folders& folders) {
  const Model model = load_tensorflow(put(folders.scratch / "graph", input));
  inspect(model, {.attributes = true, .weights = true});
  attempt([&] { check_tensorflow(model, kOneThread); });
  if (is_small(model)) {
    save(convert_tensorflow(model, {.runtime = {.threads = 1}, .execution = kOneThread}).model,
         folders);
  }
}

/// An index and its data, or one file of the first version.
void tables(const std::string& input, const Folders& folders) {
  const size_t end = input.find(kSeparator);
  const fs::path prefix = folders.scratch / (end == std::string::npos ? "first" : "second");
  if (end == std::string::npos) {
    put(prefix, input);
  } else {
    put(prefix.string() + ".index", input.substr(0, end));
    put(prefix.string() + ".data-00000-of-00001", input.substr(end + kSeparator.size()));
  }
  for (const auto& [name, saved] : tf::load_checkpoint(prefix).tensors) {
    attempt([&] { read(saved.tensor); });
  }
}

/// The first byte picks the weights, and the rest is config.json.
fs::path archive_for(const std::string& input, const Folders& folders) {
  const fs::path weights = folders.weights / std::to_string(static_cast<uint8_t>(input.front()));
  const std::string_view metadata = R"({"keras_version": "3.10.0"})";
  fs::path path = folders.scratch / "in.keras";
  zip_t* const archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  const auto add = [&](const char* name, zip_source_t* source) {
    zip_set_file_compression(archive, zip_file_add(archive, name, source, 0), ZIP_CM_STORE, 0);
  };
  add("metadata.json", zip_source_buffer(archive, metadata.data(), metadata.size(), 0));
  add("config.json", zip_source_buffer(archive, input.data() + 1, input.size() - 1, 0));
  if (fs::exists(weights)) {
    add("model.weights.h5", zip_source_file(archive, weights.c_str(), 0, ZIP_LENGTH_TO_END));
  }
  zip_close(archive);
  return path;
}

/// A whole file or, since an archive's checksums would stop every change, its config alone.
void keras_file(const std::string& input, const Folders& folders) {
  const bool is_config = input.size() > 1 && input[1] == '{';
  const fs::path path =
      is_config ? archive_for(input, folders) : put(folders.scratch / "in.h5", input);
  save(convert_keras(path, {.runtime = {.threads = 1}, .execution = kOneThread}).model, folders);
}

/// A language model's config.json, and perhaps its generation_config.json, beside fixed weights.
void decoder(const std::string& input, const Folders& folders) {
  const fs::path folder = folders.scratch / "decoder";
  fs::create_directory(folder);
  fs::copy(folders.weights / "decoder.safetensors", folder / "model.safetensors",
           fs::copy_options::skip_existing);
  const size_t end = input.find(kSeparator);
  put(folder / "config.json", input.substr(0, end));
  put(folder / "generation_config.json",
      end == std::string::npos ? "{}" : input.substr(end + kSeparator.size()));
  using Runtime = graftwork::Target;
  const Runtime target = input.size() % 2 == 0 ? Runtime::OnnxRuntime : Runtime::TensorRt;
  convert_decoder(folder, {.target = target, .execution = kOneThread});
}

void npz(const std::string& input, const Folders& folders) {
  for (const Sample& sample : load_samples(put(folders.scratch / "samples", input))) {
    for (const NamedTensor& array : sample) {
      read(array.tensor);
    }
  }
}

void patterns(const std::string& input, const Folders& /*folders*/) {
  Model model = parse_onnx_model(R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[2, 4] x) => (float[2, 4] y) <float half = {0.5}, float two = {2}> {
      s = Sigmoid(x)  a = Mul(x, s)  l = LeakyRelu <alpha = 0.1> (a)  b = Mul(l, half)
      p = Pow(b, two)  m = ReduceMean <axes = [-1]> (p)  r = Sqrt(m)  y = Div(b, r) })");
  const std::vector<Pattern> parsed = parse_patterns(input);
  find_matches(model, parsed, {.misses = 2});
}

void config(const std::string& input, const Folders& /*folders*/) {
  const std::string written = to_yaml(parse_plugin_config(input));
  try {
    if (to_yaml(parse_plugin_config(written)) != written) {
      throw std::logic_error("a config changes each time that it is saved");
    }
  } catch (const Error& error) {
    throw std::logic_error(std::string("a saved config does not load: ") + error.what());
  }
}

void recipe(const std::string& input, const Folders& folders) {
  commands::plan_steps(commands::parse_recipe(input), commands::Spelling::Flag,
                       folders.scratch / "recipe.yaml");
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> kTargets = {{"onnx", onnx_file},
                                                         {"safetensors", safetensors},
                                                         {"sparse", sparse_file},
                                                         {"graphdef", graphdef},
                                                         {"tables", tables},
                                                         {"keras", keras_file},
                                                         {"npz", npz},
                                                         {"patterns", patterns},
                                                         {"config", config},
                                                         {"recipe", recipe},
                                                         {"quantized", quantized_file},
                                                         {"decoder", decoder}};
  return kTargets;
}

}  // namespace graftwork::fuzz
