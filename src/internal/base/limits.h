#pragma once

#include <cstddef>
#include <cstdint>

/// Bounds on input, far above any real model. docs/safety.md lists them for users.
namespace graftwork::limits {

/// Bytes of a model file that are not tensor data.
inline constexpr uint64_t kSkeletonBytes = uint64_t{512} << 20;

/// Bytes of a safetensors header: the format's own limit.
inline constexpr uint64_t kSafetensorsHeaderBytes = 100'000'000;

/// Objects and lists inside each other in JSON.
inline constexpr size_t kJsonNesting = 100;

/// Dimensions of one tensor.
inline constexpr size_t kRank = 64;

/// Bytes of one tensor: a pebibyte.
inline constexpr uint64_t kTensorBytes = uint64_t{1} << 50;

/// Elements in a row of a checkpoint's matrix that is quantized, dequantized or adapted.
inline constexpr int64_t kRowElements = int64_t{1} << 22;

/// Graphs inside graphs. Protobuf's own limit of 100 nested messages allows no more.
inline constexpr int kGraphNesting = 30;

/// Functions calling functions.
inline constexpr int kCallDepth = 100;

/// Nodes and values that a model gains when each function call is replaced by its body.
inline constexpr uint64_t kInlinedSize = 4'000'000;

/// Bytes of a text file that people edit, such as a list of names.
inline constexpr uint64_t kTextFileBytes = uint64_t{100} << 20;

}  // namespace graftwork::limits
