#include "internal/sparse/transforms.h"

#include <fmt/format.h>

#include "graftwork/sparse/catalog.h"
#include "internal/base/message.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/two_four.h"

namespace graftwork {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SparsityProfile, nonzeros, is_two_four, tile_nonzeros)

namespace sparse {
namespace {

const SparseFormat& format_in(const Message& settings) {
  const SparseFormat* const format = find_sparse_format(settings.at("format").get<std::string>());
  if (format == nullptr) {
    throw GarbledMessage();
  }
  return *format;
}

TensorMap apply_pruning(const TensorMap& inputs, const std::string& stride) {
  const auto& [name, dense] = *inputs.begin();
  return {{name, prune_two_four(dense, decode_message(stride))}};
}

TensorMap apply_skipping(const TensorMap& /*inputs*/, const std::string& /*settings*/) {
  return {};
}

TensorMap apply_encoding(const TensorMap& inputs, const std::string& bytes) {
  const Message settings = decode_message(bytes);
  const std::string module = settings.at("module");
  TensorMap parts;
  for (const auto& [part, stored] :
       format_in(settings).encode(inputs.begin()->second, settings.at("profile"))) {
    parts.emplace(fmt::format("{}.{}", module, part), stored);
  }
  return parts;
}

TensorMap apply_decoding(const TensorMap& inputs, const std::string& bytes) {
  const Message settings = decode_message(bytes);
  const ModuleLocation location = {settings.at("file").get<std::string>(), settings.at("module")};
  TensorMap parts;
  for (const auto& [name, part] : inputs) {
    parts.emplace(last_component(name), part);
  }
  try {
    return {{settings.at("dense").get<std::string>(), format_in(settings).decode(parts, location)}};
  } catch (const Error& error) {
    throw error.located(location.file, describe("module", location.name));
  }
}

std::vector<std::string> run_profiling(std::span<const Tensor> tensors,
                                       const Execution& execution) {
  std::vector<std::string> findings;
  for (const SparsityProfile& profile : profile_tensors(tensors, execution)) {
    findings.push_back(encode_message(profile));
  }
  return findings;
}

constexpr Transform kPruning = {"prune 2:4", apply_pruning};
constexpr Transform kEncoding = {"encode sparse", apply_encoding};
constexpr Transform kDecoding = {"decode sparse", apply_decoding, /*keeps_copies_valid=*/true};
constexpr Transform kSkipping = {"skip", apply_skipping, /*keeps_copies_valid=*/true};
constexpr Scan kProfiling = {"count non-zeros", run_profiling};

}  // namespace

TensorEdit prune_edit(const std::string& name, uint64_t stride) {
  return {&kPruning, {name}, encode_message(stride)};
}

TensorEdit skip_edit(const std::string& name) { return {&kSkipping, {name}}; }

TensorEdit encode_edit(const std::string& module, const SparseFormat& format,
                       const SparsityProfile& profile) {
  return {&kEncoding,
          {weight_of(module)},
          encode_message({{"format", format.name()}, {"module", module}, {"profile", profile}})};
}

TensorEdit decode_edit(const ModuleLocation& location, const SparseFormat& format,
                       const std::string& dense_name) {
  TensorEdit edit = {.transform = &kDecoding,
                     .settings = encode_message({{"format", format.name()},
                                                 {"module", location.name},
                                                 {"file", location.file.string()},
                                                 {"dense", dense_name}})};
  for (const std::string& part : format.part_names()) {
    edit.inputs.push_back(fmt::format("{}.{}", location.name, part));
  }
  return edit;
}

bool is_encoding(const TensorEdit& edit) { return edit.transform == &kEncoding; }

std::set<std::string> two_four_by_construction(const CheckpointJob& job) {
  const std::string along_rows = encode_message(1);
  std::set<std::string> names;
  for (const TensorEdit& edit : job.edits) {
    for (const std::string& input : edit.inputs) {
      names.erase(input);
    }
    if (edit.transform == &kPruning && edit.settings == along_rows) {
      names.insert(edit.outputs.begin(), edit.outputs.end());
    }
  }
  return names;
}

std::vector<SparsityProfile> profile_job(const CheckpointJob& job,
                                         const std::vector<std::string>& names,
                                         const Execution& execution, const TaskRunner& run_tasks) {
  std::vector<SparsityProfile> profiles;
  for (const std::string& finding : run_scan(job, kProfiling, names, execution, run_tasks)) {
    profiles.push_back(decode_message(finding));
  }
  return profiles;
}

}  // namespace sparse

TaskCatalog sparse_catalog() {
  using namespace sparse;
  return {{&kPruning, &kEncoding, &kDecoding, &kSkipping}, {&kProfiling}};
}

}  // namespace graftwork
