#include "graftwork/formats/arrays/samples.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "formats/arrays/npz.h"
#include "formats/arrays/polygraphy_json.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/numbered_folder.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr const char* kRunFileNames = R"(\d{10}\.json)";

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

std::vector<SavedRuns> read_runs(const fs::path& path) {
  const auto file = std::make_shared<InputFile>(path);
  refuse_lfs_pointer(*file);
  const SourcePtr bytes = file_source(file);
  const std::string start = bytes->read_string(0, std::min<uint64_t>(file->size(), 8));
  if (start.starts_with("PK")) {
    return {{.samples = split_numbered(read_npz(bytes))}};
  }
  if (start.starts_with("\x93NUMPY")) {
    throw Error(ErrorCode::Unsupported,
                "is one array without a name; save it with numpy.savez(path, NAME=array)");
  }
  return read_polygraphy_json(decode_text(bytes->read_string(0, bytes->size())));
}

std::vector<SavedRuns> read_file_of_runs(const fs::path& path) {
  try {
    std::vector<SavedRuns> runners = read_runs(path);
    std::erase_if(runners, [](const SavedRuns& each) { return each.samples.empty(); });
    if (runners.empty()) {
      throw Error(ErrorCode::InvalidInput, "holds no arrays");
    }
    return runners;
  } catch (const Error& error) {
    throw error.located(path);
  }
}

/// In the order of their names. None if it is not a folder.
std::vector<fs::path> json_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (has_extension(entry.path(), ".json") &&
        !entry.path().filename().string().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

Sample kept_in(TensorStore& store, Sample sample) {
  for (NamedTensor& array : sample) {
    array.tensor = store.keep(array.tensor);
  }
  return sample;
}

std::vector<SavedRuns> read_folder_of_runs(const fs::path& folder) {
  std::vector<SavedRuns> runners;
  TensorStore store;
  for (const fs::path& file : json_files_in(folder)) {
    std::vector<SavedRuns> more = read_file_of_runs(file);
    if (!runners.empty() && (more.size() != runners.size() ||
                             more.front().runner.empty() != runners.front().runner.empty())) {
      throw Error(ErrorCode::InvalidInput, "is not of the same runners as the files before it",
                  file);
    }
    runners.resize(more.size());
    for (size_t index = 0; index < more.size(); ++index) {
      runners[index].runner = more[index].runner;
      for (const Sample& sample : more[index].samples) {
        runners[index].samples.push_back(kept_in(store, sample));
      }
    }
  }
  if (runners.empty()) {
    throw Error(ErrorCode::NotFound, "is a folder without a .json file of a run", folder);
  }
  return runners;
}

void write_folder_of_runs(const fs::path& path, size_t count,
                          const std::function<std::string(size_t)>& content_of) {
  NumberedFolder folder(path, kRunFileNames, {});
  for (size_t run = 0; run < count; ++run) {
    write_file(folder.staging() / fmt::format("{:010}.json", run), content_of(run));
  }
  folder.commit();
}

}  // namespace

const Tensor* find_tensor(const Sample& sample, std::string_view name) {
  const auto found = std::ranges::find(sample, name, &NamedTensor::name);
  return found == sample.end() ? nullptr : &found->tensor;
}

std::vector<SavedRuns> load_saved_runs(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? read_folder_of_runs(path) : read_file_of_runs(path);
}

std::vector<Sample> load_samples(const fs::path& path) {
  return std::move(load_saved_runs(path).front().samples);
}

void merge_samples(const std::vector<Sample>& samples, std::vector<Sample>& merged) {
  if (!merged.empty() && merged.size() != samples.size()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("arrays of {} cannot be merged with those of {}",
                            count_of(samples.size(), "run"), merged.size()));
  }
  merged.resize(samples.size());
  for (size_t run = 0; run < samples.size(); ++run) {
    std::set<std::string_view> names;
    for (const NamedTensor& array : samples[run]) {
      names.insert(array.name);
    }
    std::erase_if(merged[run], [&](const NamedTensor& each) { return names.contains(each.name); });
    std::ranges::copy(samples[run], std::back_inserter(merged[run]));
  }
}

void require_sample_format(const fs::path& path) {
  if (path.has_extension() && !has_extension(path, ".npz") && !has_extension(path, ".json")) {
    throw Error(ErrorCode::InvalidArgument,
                "the name must end in .npz or .json, or have no extension for a folder", path);
  }
  for (const fs::path& file : json_files_in(path)) {
    if (!RE2::FullMatch(file.filename().string(), kRunFileNames)) {
      throw Error(ErrorCode::InvalidArgument,
                  "would be read back as one of the runs; name another folder", file);
    }
  }
}

void save_inputs(const std::vector<Sample>& samples, const fs::path& path) {
  require_sample_format(path);
  if (!path.has_extension()) {
    write_folder_of_runs(path, samples.size(),
                         [&](size_t run) { return write_polygraphy_inputs(samples[run]); });
    return;
  }
  write_file(path,
             has_extension(path, ".npz") ? to_npz(samples) : write_polygraphy_inputs(samples));
}

void save_outputs(const std::vector<Sample>& samples, const std::vector<double>& seconds,
                  const fs::path& path) {
  require_sample_format(path);
  if (!path.has_extension()) {
    write_folder_of_runs(path, samples.size(), [&](size_t run) {
      return write_polygraphy_results({samples[run]}, {seconds.at(run)});
    });
    return;
  }
  write_file(path, has_extension(path, ".npz") ? to_npz(samples)
                                               : write_polygraphy_results(samples, seconds));
}

}  // namespace graftwork
