#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

struct InspectOptions {
  bool layers = false;
  bool attributes = false;  ///< Implies `layers`.
  bool weights = false;     ///< Lists each constant with its first values.
};

struct DTypeTotal {
  uint64_t tensors = 0;
  uint64_t bytes = 0;
};

struct TensorSummary {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;
  uint64_t bytes = 0;
  std::string preview;  ///< "0.5, -1, ...", or why there are no values to show.
};

struct ModelSummary {
  struct Port {
    std::string name;
    ValueType type;
    std::string key;  ///< In a TensorFlow signature.
  };

  struct Layer {
    std::string scope;  ///< Empty in the main graph; else like "function Block" or "loop/body".
    std::string name;
    std::string op;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<Property> attributes;
  };

  Dialect dialect = Dialect::Onnx;
  std::string graph_name;
  std::string producer;
  int64_t format_version = 0;
  std::vector<Opset> opsets;
  std::vector<Property> metadata;
  std::vector<Port> inputs;  ///< Less those that an initializer supplies.
  std::vector<Port> outputs;
  std::vector<std::string> functions;
  std::vector<std::string> data_files;

  // Subgraphs and function bodies count too, each once.
  uint64_t node_count = 0;
  std::map<std::string, uint64_t> operator_counts;
  std::map<std::string, DTypeTotal> constants_by_dtype;  ///< Stripped ones at their full size.
  uint64_t stripped_count = 0;

  std::vector<Layer> layers;
  std::vector<TensorSummary> weights;
};

/// Reads no more than the first few values of a tensor, and works on a graph that is not sound.
ModelSummary inspect(const Model& model, const InspectOptions& options = {});

TensorSummary summarize_tensor(const std::string& name, const Tensor& tensor);

}  // namespace graftwork
