#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/quantization/quantize_model.h"

// Hugging Face decoders as ONNX models with a key-value cache.
namespace graftwork {

struct DecoderOptions {
  Target target = Target::OnnxRuntime;

  /// What it computes in. By default the checkpoint's type for TensorRT, and for ONNX Runtime
  /// float32, with the weights stored as they are.
  std::optional<DType> dtype;

  /// As in `QuantizeModelOptions`. With no scheme, a quantized checkpoint keeps its codes.
  std::string scheme;
  std::optional<int64_t> group_size;
  std::vector<std::string> ignore;
  bool keeps_codes = true;  ///< Otherwise they become floats.

  std::string model_file = "model.onnx";  ///< The name that genai_config.json gives it.

  // For TensorRT:
  std::vector<std::string> plugins;   ///< The layers' plugins to enable, such as "RMSNorm".
  std::optional<int64_t> max_batch;   ///< Of the profiles; 1 by default.
  std::optional<int64_t> max_length;  ///< Likewise; by default the context, up to 4096.

  Execution execution;
};

using SideFiles = std::map<std::string, std::string>;

struct ConvertedDecoder {
  Model model;
  std::string family;
  int64_t layers = 0;
  int64_t context_length = 0;
  DType dtype = DType::Float32;
  std::optional<QuantizeModelReport> quantization;
  uint64_t quantized_expert_layers = 0;

  /// The tokenizer's files and genai_config.json, by name, for the model's folder.
  SideFiles side_files;
  std::vector<std::string> warnings;
};

/// The weights stay lazy. Throws, naming it, on a family, a setting or a tensor that it does not
/// know what to do with.
ConvertedDecoder convert_decoder(const std::filesystem::path& folder,
                                 const DecoderOptions& options);

/// Those to write beside the `model`, which may lie in the `source` checkpoint. Throws if they
/// would replace another model's tokenizer.
SideFiles side_files_for(const std::filesystem::path& model, SideFiles files,
                         const std::filesystem::path& source, std::vector<std::string>& warnings);
void save_side_files(const SideFiles& files, const std::filesystem::path& folder);

}  // namespace graftwork
