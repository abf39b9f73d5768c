// Reads one HDF5 file for the library: see hdf5_protocol.h.

#include <sys/resource.h>
#include <sys/time.h>

#include <optional>

#include "worker/hdf5/dataset.h"
#include "worker/hdf5/driver.h"
#include "worker/library_channel.h"

namespace graftwork::worker {
namespace {

/// A damaged size can make libhdf5 fill any amount of memory.
void limit_memory(uint64_t file_size) {
  constexpr uint64_t kForAnyFile = uint64_t{1} << 30;
  constexpr uint64_t kForEachByte = 16;
  rlimit limit = {};
  ::getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, kForAnyFile + kForEachByte * file_size);
  ::setrlimit(RLIMIT_DATA, &limit);
}

/// Ends the process if the next request loops. Only time on a processor counts.
void limit_time(uint64_t file_size) {
  constexpr uint64_t kSecondsForAnyFile = 2;
  constexpr uint64_t kBytesEachSecond = 1'000'000;
  const auto seconds = static_cast<time_t>(kSecondsForAnyFile + file_size / kBytesEachSecond);
  const itimerval timer = {.it_value = {.tv_sec = seconds}};
  ::setitimer(ITIMER_PROF, &timer, nullptr);
}

std::vector<std::string> read_strings(const Handle& attribute, uint64_t file_size) {
  const Handle space(H5Aget_space(attribute.get()));
  const Handle type(H5Aget_type(attribute.get()));
  const uint64_t count = checked(H5Sget_simple_extent_npoints(space.get()));
  const uint64_t width = H5Tget_size(type.get());
  if (count == 0) {
    return {};  // An empty list is stored as one of floats.
  }
  if (H5Tget_class(type.get()) != H5T_STRING || width == 0 || count > file_size / width) {
    throw Refusal(ErrorCode::InvalidInput, "has an attribute that should be text, but is not");
  }
  std::vector<std::string> strings;
  if (checked(H5Tis_variable_str(type.get())) > 0) {
    std::vector<char*> texts(count);
    checked(H5Aread(attribute.get(), type.get(), static_cast<void*>(texts.data())));
    for (char* const text : texts) {
      strings.emplace_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
    return strings;
  }
  std::string padded(count * width, '\0');
  checked(H5Aread(attribute.get(), type.get(), padded.data()));
  for (uint64_t index = 0; index < count; ++index) {
    const std::string text = padded.substr(index * width, width);
    strings.push_back(text.substr(0, text.find('\0')));
  }
  return strings;
}

class Reader {
 public:
  explicit Reader(uint64_t size) : size_(size), file_(open_sent_file(size)) {}

  void answer(const Message& request) {
    if (request.contains("has")) {
      kLibrary.send(has(request.at("has")));
    } else if (request.contains("strings")) {
      kLibrary.send(strings(request.at("strings"), request.at("attribute")));
    } else if (request.contains("dataset")) {
      kLibrary.send(open_dataset(request.at("dataset")));
    } else {
      const std::string bytes = decode(request.at("decode"), request.at("size"));
      kLibrary.send({});
      kLibrary.send_bytes(bytes);
    }
  }

 private:
  bool has(const std::string& path) const {
    // Name by name, so that libhdf5 never follows a link that has not been looked at.
    for (size_t end = 0; end < path.size();) {
      end = std::min(path.find('/', end + 1), path.size());
      const std::string prefix = path.substr(0, end);
      if (checked(H5Lexists(file_, prefix.c_str(), H5P_DEFAULT)) == 0) {
        return false;
      }
      H5L_info2_t link{};
      checked(H5Lget_info2(file_, prefix.c_str(), &link, H5P_DEFAULT));
      if (link.type != H5L_TYPE_HARD) {
        throw Refusal(ErrorCode::Unsupported, "'" + prefix + "' is a link, which is not followed");
      }
    }
    return true;
  }

  std::vector<std::string> strings(const std::string& path, const std::string& name) const {
    if (!has(path)) {
      return {};
    }
    const Handle object(H5Oopen(file_, ("/" + path).c_str(), H5P_DEFAULT));
    if (checked(H5Aexists(object.get(), name.c_str())) == 0) {
      return {};
    }
    return read_strings(Handle(H5Aopen(object.get(), name.c_str(), H5P_DEFAULT)), size_);
  }

  Message open_dataset(const std::string& path) {
    if (!has(path)) {
      throw Refusal(ErrorCode::InvalidInput, "is listed but missing");
    }
    const Dataset& dataset = dataset_.emplace(file_, path);
    return {{"shape", dataset.shape()},
            {"stored_bytes", dataset.stored_bytes()},
            {"plain_offset", dataset.plain_offset()}};
  }

  std::string decode(uint64_t offset, size_t size) const {
    std::string bytes(size, '\0');
    if (dataset_) {
      dataset_->decode(offset, bytes);
    }
    return bytes;
  }

  uint64_t size_;
  hid_t file_;
  std::optional<Dataset> dataset_;
};

void serve(uint64_t size) {
  limit_memory(size);
  limit_time(size);
  H5PLset_loading_state(0);  // A file may name a filter, which libhdf5 would look for and run.
  Reader reader(size);
  kLibrary.send({});
  for (;;) {
    const Message request = kLibrary.receive();
    limit_time(size);
    reader.answer(request);
  }
}

}  // namespace
}  // namespace graftwork::worker

int main(int argc, char** argv) try {
  using namespace graftwork::worker;
  if (argc != 2) {
    return 2;
  }
  silence_errors();
  try {
    serve(std::stoull(argv[1]));
  } catch (const Refusal& refusal) {
    kLibrary.send_failure({refusal.code, refusal.what()});
  } catch (const std::exception& error) {
    kLibrary.send_failure({.cause = error.what()});
  }
  std::_Exit(1);  // libhdf5's clean-up may crash after a damaged file.
} catch (...) {
  std::_Exit(1);
}
