#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork {

class InputFile;

/// Whose operators a model uses. The two never mix.
enum class Dialect : uint8_t { Onnx, TensorFlow };

struct Opset {
  std::string domain;
  int64_t version = 0;
  Unmodelled unmodelled;
};

std::optional<int64_t> find_opset_version(std::span<const Opset> opsets, std::string_view domain);

/// A subgraph that nodes call by using `id` as their operator.
struct Function {
  Operator id;
  std::unique_ptr<Graph> body = std::make_unique<Graph>();
  std::vector<std::string> parameters;  ///< The attributes that have no default.
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
  Unmodelled unmodelled;
};

/// ONNX's training information. Its graphs, either of which may be null, are subgraphs of the main
/// graph with no owning node.
struct Training {
  Graph* initialization = nullptr;
  Graph* algorithm = nullptr;
  Unmodelled unmodelled;
};

/// The files that a model's lazy tensors read from. All empty for a model built in memory.
struct Origin {
  std::shared_ptr<const InputFile> model_file;
  std::vector<std::shared_ptr<const InputFile>> data_files;

  /// The data files that the model names, whether or not they were opened.
  std::vector<std::filesystem::path> data_paths;

  /// Files of another kind that it reads from, such as a checkpoint's shards.
  std::vector<std::shared_ptr<const InputFile>> other_inputs;

  /// Set in the model that `SaveOptions::before_commit` gets. Gives a path at which another process
  /// finds the written files, until that call returns.
  std::function<std::filesystem::path()> staged_path;

  std::filesystem::path path() const;

  /// Throws if one of the files has been written to since it was opened.
  void verify_unchanged() const;
};

/// A node that TensorFlow runs once before the others, such as the one that restores the variables.
struct StartUpStep {
  std::string node;
  std::vector<Property> paths;  ///< Tensors to feed, each with the name of a file.
};

struct Model {
  Dialect dialect = Dialect::Onnx;
  int64_t format_version = 0;  ///< ONNX's IR version.
  std::vector<Opset> opsets;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Function> functions;
  std::vector<Training> training;
  std::string producer_name;
  std::string producer_version;
  std::string doc;
  std::vector<Property> metadata;
  Unmodelled unmodelled;
  Origin origin;

  // Of a TensorFlow model that is not frozen:
  std::vector<StartUpStep> start_up;
  std::vector<Property> signature_keys;  ///< Other names for inputs and outputs, with their own.
};

/// Imports version 1 of the domain unless the model imports it already.
void import_domain(Model& model, const std::string& domain);

/// `root` and the graphs inside it at any depth, outer ones first.
std::vector<Graph*> graphs_within(Graph& root);

/// The main graph, the bodies of the functions, and the graphs inside those.
std::vector<Graph*> all_graphs(const Model& model);

size_t count_nodes(const std::vector<Graph*>& graphs);

/// A dense constant and where it is. Valid until the model's structure is edited.
struct ConstantSite {
  Constant* constant = nullptr;

  /// The name of the initializer or of the Constant node's output; else "owner.attribute".
  std::string name;
};

/// Each dense constant of the model: initializers, tensor attributes and function defaults.
std::vector<ConstantSite> all_constants(const Model& model);

/// How many of the model's constants are absent.
uint64_t count_stripped(const Model& model);

/// Each sparse constant of the model.
std::vector<const SparseConstant*> all_sparse_constants(const Model& model);

}  // namespace graftwork
