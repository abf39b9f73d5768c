#include "internal/formats/detect.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "graftwork/base/error.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kHeadBytes = 256;

struct Accident {
  std::string_view start;
  std::string_view explanation;
};

constexpr std::string_view kPickle =
    "is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX or safetensors";

constexpr std::array kBinaryAccidents = {
    Accident{"PK\x03\x04",
             "is a zip archive, such as a PyTorch checkpoint; export the model to ONNX or "
             "safetensors, or unpack it. If it is a .keras file, `convert` makes ONNX of it"},
    Accident{"\x80\x02", kPickle},
    Accident{"\x80\x03", kPickle},
    Accident{"\x80\x04", kPickle},
    Accident{"\x80\x05", kPickle},
    Accident{"\x1F\x8B", "is compressed with gzip; unpack it first"},
    Accident{"\x89HDF", "is an HDF5 file; if it holds a Keras model, `convert` makes ONNX of it"},
    Accident{"GGUF", "is a GGUF file, which Graftwork does not read"},
    Accident{"\0\0\0\0\0\0\0\0"sv, "starts with zeros; the download may not have finished"},
};

constexpr Accident kLfsPointer = {"version https://git-lfs",
                                  "is a Git LFS pointer, not the file itself; run `git lfs pull`"};

constexpr std::array kTextAccidents = {
    kLfsPointer,
    Accident{"<", "is an HTML or XML page; the download probably fetched a web page instead"},
    Accident{"{", "is JSON text, not a model; the download may have fetched an error message"},
    Accident{"", "is a text file, not a model"},
};

bool is_text(std::string_view head) {
  return std::ranges::all_of(head, [](char character) {
    return static_cast<unsigned char>(character) >= ' ' ||
           "\t\r\n"sv.find(character) != std::string_view::npos;
  });
}

/// An 8-byte header length, far below 2^40, and then a JSON object.
bool is_safetensors(std::string_view head) {
  const size_t start = head.find_first_not_of(" \t\r\n", 8);
  return start != std::string_view::npos && head[start] == '{' && head.substr(5, 3) == "\0\0\0"sv;
}

/// The first letter differs between versions.
bool is_engine(std::string_view head) {
  return head.size() > 8 && head.substr(1, 7) == "trt\0\0\0\0"sv;
}

void refuse_accidents(std::string_view head, std::span<const Accident> accidents,
                      const InputFile& file) {
  for (const Accident& accident : accidents) {
    if (head.starts_with(accident.start)) {
      throw Error(ErrorCode::InvalidInput, std::string(accident.explanation), file.path());
    }
  }
}

std::string read_head(const InputFile& file) {
  std::string head(std::min(file.size(), kHeadBytes), '\0');
  file.read(0, writable_bytes_of(head));
  return head;
}

}  // namespace

bool names_an_engine(const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  return extension == ".engine" || extension == ".plan" || extension == ".trt";
}

bool is_engine_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && is_engine(read_head(InputFile(path)));
}

void refuse_lfs_pointer(const InputFile& file) {
  refuse_accidents(read_head(file), std::span(&kLfsPointer, 1), file);
}

FileFormat detect_format(const InputFile& file) {
  if (file.size() == 0) {
    throw Error(ErrorCode::InvalidInput, "is empty; the download may have failed", file.path());
  }
  const std::string head = read_head(file);
  if (is_safetensors(head)) {
    return FileFormat::Safetensors;
  }
  if (is_engine(head)) {
    throw Error(ErrorCode::InvalidInput,
                "is a TensorRT engine, which only `run`, `compare` and `engine refit` take",
                file.path());
  }
  refuse_accidents(head, kBinaryAccidents, file);
  if (is_text(head)) {
    const size_t start = std::min(head.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), head.size());
    refuse_accidents(std::string_view(head).substr(start), kTextAccidents, file);
  }
  return FileFormat::Onnx;  // Protobuf has no signature; the reader finds out the rest.
}

}  // namespace graftwork
