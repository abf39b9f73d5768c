// Tells from the names, types and shapes of a checkpoint's tensors how its matrices are quantized.

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/rows.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

using kernels::CodeFormat;

class MatrixFinder {
 public:
  explicit MatrixFinder(const Checkpoint& checkpoint)
      : tensors_(&checkpoint.tensors), declared_(read_quantization(checkpoint)) {}

  /// Nothing unless that tensor holds codes.
  std::optional<StoredMatrix> matrix_in(const std::string& name, const Tensor& codes) const {
    const auto without = [&](std::string_view ending) {
      return name.substr(0, name.size() - ending.size());
    };
    const bool has_bytes = codes.dtype() == DType::Int8 || codes.dtype() == DType::Float8E4M3FN;
    std::optional<StoredMatrix> stored;
    if (name.ends_with(".weight_packed")) {
      stored = packed(without("_packed"), codes);
    } else if (name.ends_with(".qweight")) {
      stored = gptq_or_awq(without("qweight"), codes);
    } else if (name.ends_with("_blocks") && codes.dtype() == DType::UInt8) {
      stored = gpt_oss(without("_blocks"), codes);
    } else if (has_bytes && (has(name + "_scale") || has(name + "_scale_inv"))) {
      stored = {.name = name,
                .scales = name + (has(name + "_scale") ? "_scale" : "_scale_inv"),
                .zeros = if_any(name + "_zero_point"),
                .groups = if_any(name + "_g_idx"),
                .format = codes.dtype() == DType::Int8 ? CodeFormat::Int8 : CodeFormat::Float8,
                .shape = codes.shape()};
    }
    if (stored) {
      stored->codes = name;
      find_groups(*stored);
    }
    return stored;
  }

 private:
  bool has(const std::string& name) const { return tensors_->contains(name); }
  std::string if_any(const std::string& name) const { return has(name) ? name : ""; }

  const Tensor& part(const std::string& name) const {
    if (!has(name)) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format("lacks its '{}'; if that is in another shard, name the folder", name));
    }
    return tensors_->at(name);
  }

  static void require(bool is_met, const char* otherwise) {
    if (!is_met) {
      throw Error(ErrorCode::Unsupported, std::string("cannot be dequantized: ") + otherwise);
    }
  }

  /// `words` hold `count` codes, and some padding at most.
  static CodeFormat integers_in(int64_t words, int64_t count) {
    const bool are_nibbles = std::cmp_equal(words, divide_up(count, 8));
    require(are_nibbles || std::cmp_equal(words, divide_up(count, 4)),
            "its codes have neither 4 bits nor 8");
    return are_nibbles ? CodeFormat::OffsetInt4 : CodeFormat::OffsetInt8;
  }

  StoredMatrix packed(const std::string& weight, const Tensor& codes) const {
    require(codes.shape().size() == 2, "it is not a matrix");
    StoredMatrix stored = {.name = weight,
                           .scales = weight + "_scale",
                           .zeros = if_any(weight + "_zero_point"),
                           .global_scale = if_any(weight + "_global_scale"),
                           .groups = if_any(weight + "_g_idx"),
                           .format = CodeFormat::Float4,
                           .shape = {codes.shape()[0], 2 * codes.shape()[1]}};
    if (codes.dtype() != DType::UInt8) {
      const Tensor& shape = part(weight + "_shape");
      require(codes.dtype() == DType::Int32 && shape.element_count() == 2,
              "it is packed in an unknown way");
      stored.shape = shape.leading_integers(2);
      stored.format = integers_in(codes.shape()[1], stored.columns());
    }
    return stored;
  }

  StoredMatrix gptq_or_awq(const std::string& prefix, const Tensor& codes) const {
    const bool is_awq = declared_.method == "awq";
    require(is_awq || declared_.method == "gptq",
            "only a config can tell how its zero points are stored");
    const Shape& scales = part(prefix + "scales").shape();
    const Shape& zeros = part(prefix + "qzeros").shape();
    require(codes.dtype() == DType::Int32 && part(prefix + "qzeros").dtype() == DType::Int32 &&
                codes.shape().size() == 2 && scales.size() == 2 && zeros.size() == 2,
            "it is packed in an unknown way");
    const CodeFormat format = integers_in(zeros[1], scales[1]);
    require(!is_awq || format == CodeFormat::OffsetInt4, "AWQ is read with 4 bits only");
    return {.name = prefix + "weight",
            .scales = prefix + "scales",
            .zeros = prefix + "qzeros",
            .groups = if_any(prefix + "g_idx"),
            .format = format,
            .packing = is_awq ? Packing::Awq : Packing::Gptq,
            .shape = {scales[1], codes.shape()[0] * (is_awq ? 1 : 32 / bits_of(format))},
            .zeros_lack_one = !is_awq && !declared_.is_gptq_v2};
  }

  static StoredMatrix gpt_oss(const std::string& weight, const Tensor& codes) {
    const Shape& shape = codes.shape();
    require(shape.size() == 4, "it is not a stack of blocks");
    return {.name = weight,
            .scales = weight + "_scales",
            .format = CodeFormat::Float4,
            .shape = {shape[0], shape[1], shape[2] * shape[3] * 2},
            .is_transposed = true};
  }

  /// How many of `size` share a scale, if there are `count` scales along it. The last group may be
  /// smaller, so a size that the config gives comes first.
  static int64_t group_along(int64_t size, int64_t count, int64_t declared) {
    if (count != size && declared > 0 && std::cmp_equal(divide_up(size, declared), count)) {
      return declared;
    }
    require(count > 0 && size > 0 && size % count == 0, "its scales do not divide it evenly");
    return size / count;
  }

  void find_groups(StoredMatrix& stored) const {
    const Tensor& scales = part(stored.scales);
    const DType type = scales.dtype();
    require(float_format(type) || type == DType::Float8E4M3FN || type == DType::UInt8 ||
                type == DType::Float8E8M0,
            "its scales are of an unknown type");
    const size_t rank = stored.shape.size();
    Shape counts = scales.element_count() == 1 ? Shape(rank, 1) : scales.shape();
    counts.resize(std::max(counts.size(), rank), 1);
    require(rank >= 2 && counts.size() == rank, "it is not a matrix with scales");
    if (stored.packing != Packing::AlongRows) {
      std::ranges::reverse(counts);
    }
    const bool has_blocks = counts[rank - 2] != stored.rows();
    const Shape block = declared_.block.size() == 2 ? declared_.block : Shape(2, kBlockSize);
    stored.group_rows = group_along(stored.rows(), counts[rank - 2], block[0]);
    stored.group_columns = group_along(stored.columns(), counts[rank - 1],
                                       has_blocks ? block[1] : declared_.group_size);
    stored.dtype = type;
  }

  const TensorMap* tensors_;
  DeclaredQuantization declared_;
};

}  // namespace

std::vector<StoredMatrix> find_stored_matrices(const Checkpoint& checkpoint) {
  const MatrixFinder finder(checkpoint);
  std::vector<StoredMatrix> matrices;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    try {
      if (std::optional<StoredMatrix> stored = finder.matrix_in(name, tensor)) {
        matrices.push_back(std::move(*stored));
      }
    } catch (const Error& error) {
      throw error.located(checkpoint.path, describe("tensor", name));
    }
  }
  return matrices;
}

}  // namespace graftwork::quant
