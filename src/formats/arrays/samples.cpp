#include "graftwork/formats/arrays/samples.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "formats/arrays/npz.h"
#include "formats/arrays/polygraphy_json.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case_extension(path) == extension;
}

/// "0/x", "1/x" and so on, with no number left out, are samples. Any other names are one sample.
std::vector<Sample> split_numbered(const Sample& arrays) {
  const RE2 numbered(R"((?s)(\d+)/(.+))");
  std::map<size_t, Sample> by_number;
  for (const auto& [key, tensor] : arrays) {
    size_t number = 0;
    std::string name;
    if (!RE2::FullMatch(key, numbered, &number, &name)) {
      return {arrays};
    }
    by_number[number].push_back({name, tensor});
  }
  if (by_number.size() < 2 || by_number.rbegin()->first + 1 != by_number.size()) {
    return {arrays};
  }
  std::vector<Sample> samples;
  for (auto& [number, sample] : by_number) {
    samples.push_back(std::move(sample));
  }
  return samples;
}

std::string to_npz(const std::vector<Sample>& samples) {
  Sample arrays;
  for (size_t number = 0; number < samples.size(); ++number) {
    for (const auto& [name, tensor] : samples[number]) {
      arrays.push_back({samples.size() == 1 ? name : fmt::format("{}/{}", number, name), tensor});
    }
  }
  return write_npz(arrays);
}

std::vector<Sample> read_samples(const fs::path& path) {
  const auto file = std::make_shared<InputFile>(path);
  refuse_lfs_pointer(*file);
  const std::string bytes = file_source(file)->read_string(0, file->size());
  if (bytes.starts_with("PK")) {
    return split_numbered(read_npz(bytes));
  }
  if (bytes.starts_with("\x93NUMPY")) {
    throw Error(ErrorCode::Unsupported,
                "is one array without a name; save it with numpy.savez(path, NAME=array)");
  }
  return read_polygraphy_json(decode_text(bytes));
}

}  // namespace

const Tensor* find_tensor(const Sample& sample, std::string_view name) {
  const auto found = std::ranges::find(sample, name, &NamedTensor::name);
  return found == sample.end() ? nullptr : &found->tensor;
}

std::vector<Sample> load_samples(const fs::path& path) {
  try {
    std::vector<Sample> samples = read_samples(path);
    if (samples.empty()) {
      throw Error(ErrorCode::InvalidInput, "holds no arrays");
    }
    return samples;
  } catch (const Error& error) {
    throw error.located(path);
  }
}

void require_sample_format(const fs::path& path) {
  if (!has_extension(path, ".npz") && !has_extension(path, ".json")) {
    throw Error(ErrorCode::InvalidArgument, "the name must end in .npz or .json", path);
  }
}

void save_inputs(const std::vector<Sample>& samples, const fs::path& path) {
  require_sample_format(path);
  write_file(path,
             has_extension(path, ".npz") ? to_npz(samples) : write_polygraphy_inputs(samples));
}

void save_outputs(const std::vector<Sample>& samples, const std::vector<double>& seconds,
                  const fs::path& path) {
  require_sample_format(path);
  write_file(path, has_extension(path, ".npz") ? to_npz(samples)
                                               : write_polygraphy_results(samples, seconds));
}

}  // namespace graftwork
