#pragma once

#include <map>
#include <set>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/quantization/quantize_model.h"
#include "internal/calibration/matrix.h"
#include "internal/calibration/ranges.h"
#include "internal/quant/grid.h"

namespace graftwork::quantization {

using calibration::Floats;
using calibration::Range;

enum class Kind : uint8_t { Product, LeftProduct, Convolution, TransposedConvolution, Table };

/// What becomes of a layer's inputs.
enum class Inputs : uint8_t { Float, Dynamic, Static };

struct Precision {
  std::string name;
  quant::Grid grid;
  Inputs inputs = Inputs::Float;
};

/// A constant, and the nodes that use it in one way.
struct Weight {
  struct Use {
    const Node* node = nullptr;
    const Value* input = nullptr;

    // From calibration:
    Range range;             ///< Of a product's input, once that is divided by the factors.
    Floats bias_correction;  ///< Of a convolution.
  };

  std::string name;
  Kind kind = Kind::Product;
  const Value* origin = nullptr;  ///< What is stored, behind any Identity, Transpose or Cast.
  bool turns_origin = false;      ///< Whether the matrix is the transpose of that.
  Tensor seen;                    ///< As the nodes get it.
  bool has_inputs_first = false;  ///< Whether its second axis is that of the outputs.
  std::optional<Tensor> narrow;   ///< The same values in the 16 bits that they are stored in.
  bool may_have_factors = true;
  std::vector<Use> uses;
  Precision precision;

  // From calibration:
  std::optional<Tensor> solved;  ///< In place of `seen`.
  Floats factors;  ///< For each input channel: it is divided, and its weights multiplied.
  std::optional<Tensor> steps;
  std::optional<Tensor> zeros;
  std::optional<double> error;

  size_t slot() const { return kind == Kind::LeftProduct || kind == Kind::Table ? 0 : 1; }
  int64_t outputs() const { return seen.shape()[has_inputs_first ? 1 : 0]; }
  int64_t width() const { return static_cast<int64_t>(seen.element_count()) / outputs(); }

  /// Whether it can have factors. For that every use must read one input, along its last axis.
  bool takes_factors() const;

  /// [outputs, width], of a tensor in the shape of `seen`.
  Tensor as_matrix(const Tensor& tensor) const;

  /// The matrix that is rounded.
  Tensor prepared() const;

  /// Whether this is a head that is tied to the table, and rounded alike.
  bool lends_codes_to(const Weight& table) const;
};

/// The ranges of the values that convolutions and the nodes between them read or write.
using Ranges = std::map<const Value*, Range>;

/// Each node of the main graph, followed by those of its subgraphs.
std::vector<Node*> nodes_in_order(const Graph& graph);

/// A copy of a model, which knows what each of its nodes and values is a copy of.
struct Twin {
  explicit Twin(const Model& original);

  Model model;
  std::unordered_map<const Node*, const Node*> original_nodes;
  std::unordered_map<const Node*, Node*> nodes;
  std::unordered_map<const Value*, Value*> values;
};

/// The selected weights, with no precision yet. The report gets the others.
std::vector<Weight> find_weights(const Model& model, const Inference& facts,
                                 const QuantizeModelOptions& options, QuantizeModelReport& report);

/// The origins of the heads that cannot be rounded to 4 bits without samples.
std::set<const Value*> find_sensitive_heads(std::span<const Weight> weights,
                                            const Inference& facts);

}  // namespace graftwork::quantization
