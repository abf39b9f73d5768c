// Runs a file on the real Keras. keras_host.py describes the messages.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "graftwork/convert/keras.h"
#include "internal/base/child_process.h"
#include "internal/base/text.h"
#include "internal/formats/keras/load.h"

namespace graftwork::keras {
namespace {

constexpr const char* kHostScript =
#include "convert/keras/keras_host.py.inc"
    ;

constexpr int64_t kAnyOpset = 18;
constexpr size_t kLongestMessage = 500;

ChildProcess start_python(const KerasFile& file, const std::string& python) {
  try {
    return {{python, "-c", kHostScript, file.file->path(), std::to_string(file.version),
             file.is_archive ? ".keras" : ".h5"},
            {"PYTHONDONTWRITEBYTECODE=1", "PYTHONWARNINGS=ignore", "TF_CPP_MIN_LOG_LEVEL=3",
             "CUDA_VISIBLE_DEVICES="}};
  } catch (const Error& error) {
    throw Error(error.code(), error.cause() + "; running Keras needs a Python that has it", python);
  }
}

class Host {
 public:
  Host(const KerasFile& file, const std::string& python)
      : python_(python), process_(start_python(file, python)) {
    receive_status();
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    process_.send(bytes_of(std::to_string(inputs.size())));
    for (const Tensor& input : inputs) {
      process_.send(
          bytes_of(fmt::format("{} {}", name_of(input.dtype()), fmt::join(input.shape(), " "))));
      process_.send(bytes_of(input.source()->read_string(0, input.byte_size())));
    }
    receive_status();
    std::vector<Tensor> outputs(to_number<size_t>(receive()).value_or(0));
    for (Tensor& output : outputs) {
      std::istringstream words(receive());
      std::string dtype;
      words >> dtype;
      Shape shape;
      for (int64_t size = 0; words >> size;) {
        shape.push_back(size);
      }
      output = {parse_dtype(dtype), shape, memory_source(receive())};
    }
    return outputs;
  }

 private:
  std::string receive() {
    std::optional<std::string> message = process_.receive();
    if (!message) {
      throw Error(ErrorCode::Io, process_.wait() + " while it ran Keras", python_);
    }
    return std::move(*message);
  }

  void receive_status() {
    if (const std::string failure = receive(); !failure.empty()) {
      throw Error(
          failure.starts_with("ImportError") ? ErrorCode::NotFound : ErrorCode::Unsupported,
          "cannot run the model on Keras: " + single_line(failure).substr(0, kLongestMessage),
          python_);
    }
  }

  std::string python_;
  ChildProcess process_;
};

}  // namespace

std::function<std::vector<Tensor>(const std::vector<Tensor>&)> open_in_keras(
    const std::filesystem::path& path, const std::string& python) {
  // Safe mode does not keep every Keras from running a Lambda's code, so only known layers go to
  // it.
  lower(path, kAnyOpset);
  const auto host = std::make_shared<Host>(load_keras(path), python);
  return [host](const std::vector<Tensor>& inputs) { return host->run(inputs); };
}

}  // namespace graftwork::keras
