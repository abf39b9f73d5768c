#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "convert/tensorflow_builder.h"
#include "internal/formats/tensorflow/operators.h"

// The tables that say how each TensorFlow operator is written in ONNX: one file of operators/ for
// each family.
namespace graftwork::convert {

/// A TensorFlow node, and its inputs in ONNX. A file may leave out an attribute that has its
/// default, so each reader takes TensorFlow's.
struct Call {
  const Node& node;
  Exprs inputs;
  TensorFlowBuilder& builder;

  const Expr& operator[](size_t slot) const { return inputs.at(slot); }

  int64_t integer(std::string_view name, int64_t usual = 0) const {
    return node.attribute_or(name, usual);
  }
  bool flag(std::string_view name, bool usual = false) const {
    return integer(name, usual ? 1 : 0) != 0;
  }
  float number(std::string_view name, float usual) const { return node.attribute_or(name, usual); }
  Integers integers(std::string_view name, const Integers& usual = {}) const {
    return node.attribute_or(name, usual);
  }
  std::string text(std::string_view name, const std::string& usual = {}) const {
    return node.attribute_or(name, usual);
  }
  DType dtype(std::string_view name) const { return tf::to_dtype(tf::type_in(node, name)); }
};

/// A node's outputs from the first on. Each is cast to the type that TensorFlow gives it, and it is
/// an error only to read one that is missing.
struct Results {
  Results(Expr only) : outputs{only} {}
  Results(Exprs all) : outputs(std::move(all)) {}

  Exprs outputs;
};

using Rule = std::function<Results(const Call&)>;

struct Family {
  std::string name;
  std::map<std::string_view, Rule> rules;
};

/// The rule for an operator that is ONNX's `type` with the same inputs.
Rule same_as(const std::string& type);

/// As `same_as` for an operator with one input, with a formula for the types that it has no kernel
/// for.
Rule same_or(const std::string& type, Expr (*formula)(const Expr&));

/// What TensorFlow's operator gives, for another importer. The results are not yet cast to its
/// types.
Exprs apply_rule_for(const std::string& type, const Exprs& inputs,
                     const Attributes& attributes = {}, size_t output_count = 1);

/// Null if there is none.
const Rule* find_rule(std::string_view type);

std::span<const Family> families();

Family activations();
Family arithmetic();
Family bit_casts();
Family colors();
Family comparisons();
Family convolutions();
Family diagonals();
Family gathering();
Family images();
Family linear_algebra();
Family lists();
Family matrix_products();
Family normalizations();
Family quantization();
Family ragged_tensors();
Family random_numbers();
Family recurrent_cells();
Family reductions();
Family resizing();
Family segments();
Family shapes();
Family signals();
Family slicing();
Family sorting();
Family special_functions();
Family strings();
Family tables();
Family warping();

}  // namespace graftwork::convert
