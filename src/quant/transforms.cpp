#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/window.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

constexpr uint64_t kScannedBytes = uint64_t{256} << 10;

TensorMap apply_quantizing(const TensorMap& inputs, const std::string& bytes) {
  const Message settings = decode_message(bytes);
  const auto& [name, dense] = *inputs.begin();
  Scheme scheme = find_scheme(settings.at("scheme").get<std::string>());
  scheme.group_size = settings.at("group_size");
  TensorMap parts;
  for (const auto& [part, tensor] :
       quantize_matrix(name, dense, scheme, settings.at("magnitude"))) {
    parts.emplace(fmt::format("{}.{}", module_of_weight(name).value_or(name), part), tensor);
  }
  return parts;
}

TensorMap apply_dequantizing(const TensorMap& inputs, const std::string& bytes) {
  const StoredMatrix stored = decode_message(bytes);
  return {{stored.name, decode_matrix(stored, inputs)}};
}

std::vector<std::string> scan_magnitudes(std::span<const Tensor> matrices,
                                         const Execution& execution) {
  const auto part_size = [](const Tensor& matrix) {
    return std::max(kScannedBytes, rows_at_once_for(matrix, 4) * 4);
  };
  std::vector<uint64_t> part_counts;
  uint64_t total = 0;
  for (const Tensor& matrix : matrices) {
    part_counts.push_back(divide_up(matrix.byte_size(), part_size(matrix)));
    total += matrix.byte_size();
  }
  ProgressMeter meter(execution, "measuring", total);
  std::vector<float> largest(matrices.size());
  std::mutex mutex;
  parallel_for_each_part(part_counts, execution, [&](size_t index, uint64_t part) {
    const Tensor& matrix = matrices[index];
    const uint64_t size = part_size(matrix);
    const Window window(*matrix.source(), part * size,
                        std::min(size, matrix.byte_size() - part * size));
    const float own = kernels::find_largest_magnitude(
        float_format(matrix.dtype()).value_or(kernels::FloatFormat()), window.bytes());
    meter.advance(window.bytes().size());
    const std::scoped_lock lock(mutex);
    largest[index] = std::max(largest[index], own);
  });
  std::vector<std::string> findings;
  std::ranges::transform(largest, std::back_inserter(findings),
                         [](float each) { return encode_message(each); });
  return findings;
}

constexpr Transform kQuantizing = {"quantize", apply_quantizing};
constexpr Transform kDequantizing = {"dequantize", apply_dequantizing};
constexpr Scan kMagnitudes = {"find magnitudes", scan_magnitudes};

}  // namespace

TensorEdit quantize_edit(const std::string& module, const Scheme& scheme, float magnitude) {
  return {
      &kQuantizing,
      {weight_of(module)},
      encode_message(
          {{"scheme", scheme.name}, {"group_size", scheme.group_size}, {"magnitude", magnitude}})};
}

TensorEdit decode_edit(const StoredMatrix& stored) {
  TensorEdit edit = {
      &kDequantizing,
      {stored.codes, stored.scales, stored.zeros, stored.global_scale, stored.groups},
      encode_message(stored)};
  std::erase(edit.inputs, "");
  return edit;
}

std::vector<float> find_largest_magnitudes(const CheckpointJob& job,
                                           const std::vector<std::string>& names,
                                           const Execution& execution,
                                           const TaskRunner& run_tasks) {
  std::vector<float> magnitudes;
  for (const std::string& finding : run_scan(job, kMagnitudes, names, execution, run_tasks)) {
    magnitudes.push_back(decode_message(finding));
  }
  return magnitudes;
}

void add_to_catalog(TaskCatalog& catalog) {
  catalog.transforms.insert(catalog.transforms.end(),
                            {&kQuantizing, &kDequantizing, &splitting_transform()});
  catalog.scans.push_back(&kMagnitudes);
}

}  // namespace graftwork::quant
