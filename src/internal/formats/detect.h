#pragma once

#include <cstdint>

#include "internal/base/file.h"
#include "internal/formats/safetensors/file.h"

namespace graftwork {

enum class FileFormat : uint8_t { Onnx, Safetensors };

/// Tells the format from the first bytes of the file, whatever its name. Throws, saying what the
/// file is, for the usual accidents: a Git LFS pointer, a web page, a pickle, an archive.
FileFormat detect_format(const InputFile& file);

/// For inputs and outputs to be saved, ".npz", ".json" and no extension pick the format. This
/// throws on any other, and on a folder whose other JSON files would be taken for runs.
void require_sample_format(const std::filesystem::path& path);

/// Whether the name ends in .pb or .pbtxt, in any case.
bool names_a_graph_def(const std::filesystem::path& path);

/// Whether the name ends in .engine, .plan or .trt, in any case.
bool names_an_engine(const std::filesystem::path& path);

/// Whether it is a file that starts as a serialized TensorRT engine does.
bool is_engine_file(const std::filesystem::path& path);

/// The one accident that can be told in a file of raw data, where any bytes may be right.
void refuse_lfs_pointer(const InputFile& file);

}  // namespace graftwork
