#pragma once

#include <map>
#include <set>

#include "convert/keras/rules.h"
#include "convert/keras/schedule.h"

namespace graftwork::keras {

/// Walks a model and those nested in it. It goes on past a layer that it refuses, to list them all.
class Converter {
 public:
  /// Reads the settings of every layer. Both arguments must outlive this object.
  Converter(const KerasFile& file, Builder& builder);
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() = default;

  /// The results for each of the model's `outputs`. Throws if any layer has been refused.
  std::vector<Values> run(const Values& inputs);

 private:
  struct Prepared {
    std::string path;    ///< "encoder/dense".
    LayerBuilder build;  ///< Empty if the layer is refused.
    Masks masks = Masks::Own;
    bool takes_complex = false;
  };

  void prepare(const LayerSpec& layer, const std::string& path);
  void prepare_layer(const LayerSpec& layer, Prepared& prepared) const;
  void refuse(const LayerSpec& layer, const std::string& cause);
  void throw_refusals() const;

  // An empty result stands for one that is missing because a layer was refused.
  std::vector<Values> run_model(const LayerSpec& model, const Values& inputs);
  Values run_nested(Call& call);
  Values apply(const LayerSpec& layer, std::vector<Argument> arguments);

  const LayerSpec* model_;
  CallContext context_;
  std::map<const LayerSpec*, Prepared> prepared_;
  std::set<const LayerSpec*> refused_;
  std::vector<std::string> refusals_;
  std::vector<const LayerSpec*> with_bad_weights_;
};

/// The type of an InputLayer; undefined if it has none.
DType input_dtype(const LayerSpec& layer);

/// A list of sizes and nulls; null if the shape is not known.
const Setting& input_shape(const LayerSpec& layer);

}  // namespace graftwork::keras
