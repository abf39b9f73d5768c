// Runs a file on the real Keras. keras_host.py describes the messages.

#include "convert/import_builder.h"
#include "graftwork/convert/keras.h"
#include "internal/base/helper_process.h"
#include "internal/formats/keras/load.h"
#include "internal/tensor/tensor_message.h"

namespace graftwork::keras {
namespace {

constexpr const char* kHostScript =
#include "convert/keras/keras_host.py.inc"
    ;

HelperProcess start_python(const std::string& python) {
  try {
    return {python,
            kHostScript,
            {"PYTHONDONTWRITEBYTECODE=1", "PYTHONWARNINGS=ignore", "TF_CPP_MIN_LOG_LEVEL=3",
             "CUDA_VISIBLE_DEVICES="}};
  } catch (const Error& error) {
    throw Error(error.code(), error.cause() + "; running Keras needs a Python that has it", python);
  }
}

class Host {
 public:
  Host(const KerasFile& file, const std::string& python)
      : python_(python), process_(start_python(python)) {
    process_.talk(blame(), [&](const Channel& channel) {
      channel.send({{"file", file.path.string()},
                    {"version", file.version},
                    {"suffix", file.is_archive ? ".keras" : ".h5"}});
      receive_reply(channel, python_);
    });
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    return process_.talk(blame(), [&](const Channel& channel) {
      channel.send(inputs.size());
      for (const Tensor& input : inputs) {
        send_tensor(channel, input);
      }
      std::vector<Tensor> outputs;
      for (const size_t count = receive_reply(channel, python_); outputs.size() < count;) {
        outputs.push_back(receive_tensor(channel));
      }
      return outputs;
    });
  }

 private:
  HelperProcess::Blame blame() const {
    return [this](const std::string& deed) {
      return Error(ErrorCode::Io, deed + " while it ran Keras", python_);
    };
  }

  std::string python_;
  HelperProcess process_;
};

}  // namespace

std::function<std::vector<Tensor>(const std::vector<Tensor>&)> open_in_keras(
    const std::filesystem::path& path, const std::string& python) {
  // Safe mode does not keep every Keras from running a Lambda's code, so only known layers go to
  // it.
  lower(path, convert::kLaterOpset);
  const auto host = std::make_shared<Host>(load_keras(path), python);
  return [host](const std::vector<Tensor>& inputs) { return host->run(inputs); };
}

}  // namespace graftwork::keras
