#include "runtime/tensorflow_session.h"

#include <fmt/format.h>

#include <cstdlib>

#include "graftwork/formats/tensorflow/save.h"
#include "internal/base/installation.h"
#include "internal/base/text.h"
#include "internal/formats/tensorflow/config.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

using worker::Packet;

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

}  // namespace

// Without NO_GCE_CHECK, a path in the cloud would make TensorFlow ask a metadata server.
TensorFlowSession::TensorFlowSession(const Model& model, const RuntimeOptions& options)
    : worker_({find_worker(), find_tensorflow(options.tensorflow)}, {"NO_GCE_CHECK=true"}) {
  require_restorable(model);
  try {
    version_ = receive_reply().take<std::string>();
  } catch (const Error& error) {
    throw Error(ErrorCode::NotFound, "cannot be loaded: " + error.cause(),
                find_tensorflow(options.tensorflow));
  }
  const TensorFlowOptions& own = options.tensorflow;
  worker_.send(bytes_of(
      tf::session_config({own.gpu_memory_fraction, own.allow_growth, own.xla, options.threads})));
  const SourcePtr graph = to_graph_def(model);
  worker_.send(bytes_of(graph->read_string(0, graph->size())));
  receive_reply();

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

std::string TensorFlowSession::receive() const {
  std::optional<std::string> message = worker_.receive();
  if (!message) {
    throw Error(ErrorCode::Io, fmt::format("TensorFlow crashed: its process {}; set "
                                           "TF_CPP_MIN_LOG_LEVEL=0 to see its log",
                                           worker_.wait()));
  }
  return std::move(*message);
}

Packet TensorFlowSession::receive_reply() const {
  Packet reply(receive());
  if (const auto failure = reply.take<std::string>(); !failure.empty()) {
    throw Error(ErrorCode::InvalidInput,
                (version_.empty() ? "" : "TensorFlow says: ") + single_line(failure));
  }
  return reply;
}

RunResult TensorFlowSession::run(const Sample& inputs, const std::vector<std::string>& outputs,
                                 const std::vector<std::string>& targets) const {
  std::vector<std::string> names;
  std::vector<std::string> messages;  // All are made first, so that a fault leaves none half sent.
  for (const auto& [name, tensor] : inputs) {
    const auto declared = input_types_.find(name);
    const int64_t type = declared != input_types_.end()
                             ? declared->second
                             : static_cast<int64_t>(tf::from_dtype(tensor.dtype()));
    if (tf::to_dtype(static_cast<tf::Type>(type)) != tensor.dtype()) {
      throw Error(ErrorCode::InvalidInput, "cannot be given " + name_of(tensor.dtype()), {},
                  describe("input", name));
    }
    names.push_back(name);
    messages.push_back(Packet().put(type).put(tensor.shape()).bytes());
    messages.push_back(tensor.source()->read_string(0, tensor.byte_size()));
  }
  const std::scoped_lock lock(mutex_);
  worker_.send(bytes_of(Packet().put(names).put(outputs).put(targets).bytes()));
  for (const std::string& message : messages) {
    worker_.send(bytes_of(message));
  }
  RunResult result = {.seconds = 1e-9 * static_cast<double>(receive_reply().take<int64_t>())};
  for (const std::string& name : outputs) {
    Packet header(receive());
    const DType dtype = tf::to_dtype(static_cast<tf::Type>(header.take<int64_t>()));
    const Shape shape = header.take_list<int64_t>();
    result.outputs.push_back({name, Tensor(dtype, shape, memory_source(receive()))});
  }
  return result;
}

}  // namespace graftwork
