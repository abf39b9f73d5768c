#pragma once

#include <onnx/defs/shape_inference.h>

#include <deque>
#include <list>
#include <map>
#include <set>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// Shows one node and the facts about its inputs to libonnx.
class Inference::NodeContext final : public onnx::InferenceContext {
 public:
  NodeContext(Inference& inference, const Node& node);

  const onnx::NodeProto& proto() const { return proto_; }
  bool knows_every_input() const;
  bool has_inferred(const Graph* subgraph) const { return inferred_.contains(subgraph); }
  ValueType output_type(size_t index) const;

  const onnx::AttributeProto* getAttribute(const std::string& name) const override;
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override;
  const onnx::TensorProto* getInputData(size_t index) const override;
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t index) const override;
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override;

 private:
  class Body final : public onnx::GraphInferencer {
   public:
    Body(NodeContext& context, const Graph& graph) : context_(&context), graph_(&graph) {}

    std::vector<const onnx::TypeProto*> doInferencing(
        const std::vector<const onnx::TypeProto*>& input_types,
        const std::vector<const onnx::TensorProto*>& input_data) override;

   private:
    NodeContext* context_;
    const Graph* graph_;
    std::deque<onnx::TypeProto> results_;
  };

  Inference* inference_;
  const Node* node_;
  onnx::NodeProto proto_;
  std::vector<onnx::TypeProto> inputs_;
  std::vector<onnx::TypeProto> outputs_;
  std::list<Body> bodies_;
  std::set<const Graph*> inferred_;
  mutable std::map<size_t, onnx::TensorProto> data_;
  mutable std::map<size_t, onnx::TensorShapeProto> elements_;
};

}  // namespace graftwork
