#pragma once

#include <array>
#include <filesystem>
#include <map>

#include "graftwork/graph/model.h"
#include "graftwork/language/text.h"
#include "language/spec.h"

// What it takes, besides the graph, to generate text.
namespace graftwork::language {

inline constexpr std::array kTokenizerFiles = {"tokenizer.json", "tokenizer_config.json",
                                               "special_tokens_map.json", "chat_template.jinja"};

/// A folder's generation_config.json, over the tokens that its config names.
PythonJson read_generation_settings(const Checkpoint& checkpoint);

/// The tokenizer's files, by name.
std::map<std::string, std::string> read_tokenizer_files(const std::filesystem::path& folder);

/// `model_file` stands for the name that the model will be saved under.
std::string genai_config(const DecoderSpec& spec, const PythonJson& settings, bool shares_cache,
                         const std::string& model_file);

struct Limits {
  Tokens end_tokens;
  int64_t context = INT64_MAX;
  int64_t head_size = 0;
  int64_t restart_length = 0;  ///< Once a sequence is longer, its cache is made anew; 0 for never.
};

/// In the model's metadata, under "graftwork.generation".
void store_limits(const DecoderSpec& spec, const PythonJson& settings, Model& model);

/// From there, or else from the configs in the model's folder.
Limits find_limits(const Model& model, const std::filesystem::path& folder);

}  // namespace graftwork::language
