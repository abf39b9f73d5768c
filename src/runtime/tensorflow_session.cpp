#include "runtime/tensorflow_session.h"

#include <fmt/format.h>

#include <cstdlib>

#include "graftwork/formats/tensorflow/save.h"
#include "internal/base/installation.h"
#include "internal/base/parallel.h"
#include "internal/formats/tensorflow/config.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/tensor_message.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

fs::path find_worker() {
  if (const char* const named = std::getenv("GRAFTWORK_TENSORFLOW_WORKER")) {
    return named;
  }
  return find_installed("graftwork-tensorflow-worker");
}

void require_restorable(const Model& model) {
  const bool restores = !model.start_up.empty() && !model.start_up[tf::kRestoringStep].node.empty();
  for (const Node* const node : tf::nodes_needed_by(tf::output_nodes(*model.graph))) {
    if (!restores && node->attribute(tf::kRestoredValue) != nullptr) {
      throw Error(
          ErrorCode::Unsupported,
          "has no saver with which TensorFlow could restore it; add the option `freeze_graph`");
    }
  }
}

Error tensorflow_crash(const std::string& deed) {
  return {ErrorCode::Io, fmt::format("TensorFlow crashed: its process {}; set "
                                     "TF_CPP_MIN_LOG_LEVEL=0 to see its log",
                                     deed)};
}

Message receive_from_tensorflow(const Channel& channel) {
  try {
    return receive_reply(channel);
  } catch (const Error& error) {
    throw Error(error.code(), "TensorFlow says: " + error.cause());
  }
}

}  // namespace

// Without NO_GCE_CHECK, a path in the cloud would make TensorFlow ask a metadata server.
TensorFlowSession::TensorFlowSession(const Model& model, const RuntimeOptions& options)
    : worker_({find_worker(), find_tensorflow(options.tensorflow)}, {"NO_GCE_CHECK=true"}) {
  require_restorable(model);
  try {
    version_ = worker_.talk(tensorflow_crash, [](const Channel& channel) {
      return receive_reply(channel).get<std::string>();
    });
  } catch (const Error& error) {
    throw Error(ErrorCode::NotFound, "cannot be loaded: " + error.cause(),
                find_tensorflow(options.tensorflow));
  }
  const TensorFlowOptions& own = options.tensorflow;
  worker_.talk(tensorflow_crash, [&](const Channel& channel) {
    channel.send_bytes(tf::session_config({own.gpu_memory_fraction, own.allow_growth, own.xla,
                                           runtime_thread_count(options.threads)}));
    send_source(channel, *to_graph_def(model));
    receive_from_tensorflow(channel);
  });

  for (const Value* const input : model.graph->inputs()) {
    input_types_.emplace(input->name(), static_cast<int64_t>(tf::type_of(*input)));
  }
  for (const Value* const output : model.graph->outputs()) {
    outputs_.push_back(output->name());
  }
  for (const auto& [node, paths] : model.start_up) {
    Sample files;
    for (const auto& [tensor, path] : paths) {
      files.push_back({tensor, Tensor::from_strings({}, std::vector{path})});
    }
    if (!node.empty()) {
      run(files, {}, {node});
    }
  }
}

RunResult TensorFlowSession::run(const Sample& inputs, const std::vector<std::string>& outputs,
                                 const std::vector<std::string>& targets) const {
  Message feeds = Message::array();
  std::vector<std::string> contents;  // All are read first, so that a fault leaves none half sent.
  for (const auto& [name, tensor] : inputs) {
    const auto declared = input_types_.find(name);
    const int64_t type = declared != input_types_.end()
                             ? declared->second
                             : static_cast<int64_t>(tf::from_dtype(tensor.dtype()));
    if (tf::to_dtype(static_cast<tf::Type>(type)) != tensor.dtype()) {
      throw Error(ErrorCode::InvalidInput, "cannot be given " + name_of(tensor.dtype()), {},
                  describe("input", name));
    }
    feeds.push_back({{"name", name}, {"type", type}, {"shape", tensor.shape()}});
    contents.push_back(tensor.source()->read_string(0, tensor.byte_size()));
  }
  const std::scoped_lock lock(mutex_);
  return worker_.talk(tensorflow_crash, [&](const Channel& channel) {
    channel.send({{"feeds", feeds}, {"fetches", outputs}, {"targets", targets}});
    for (const std::string& content : contents) {
      channel.send_bytes(content);
    }
    RunResult result = {.seconds = receive_from_tensorflow(channel)};
    for (const std::string& name : outputs) {
      const Message header = channel.receive();
      const DType dtype = tf::to_dtype(header.at("type").get<tf::Type>());
      result.outputs.push_back({name, Tensor(dtype, header.at("shape").get<Shape>(),
                                             memory_source(channel.receive_bytes()))});
    }
    return result;
  });
}

}  // namespace graftwork
