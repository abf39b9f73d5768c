#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "convert/keras/call.h"

// A layer is lowered in two steps. `prepare` reads its settings, which needs no shapes, so that
// every unsupported one in a model is found even behind a refused layer. The builder that it
// returns then adds the nodes of each call.
namespace graftwork::keras {

using LayerBuilder = std::function<Values(Call&)>;

/// What becomes of a mask on the layer's input.
enum class Masks : uint8_t {
  Drop,
  Pass,
  PassInKeras3,  ///< Keras 2 drops it.
  Refuse,
  Own,  ///< The builder uses it, and gives the results theirs.
};

struct Rule {
  std::vector<std::string_view> classes;
  std::function<LayerBuilder(Settings&)> prepare;
  Masks masks = Masks::Drop;
  bool takes_complex = false;
};

using Rules = std::vector<Rule>;

/// Null for a class that is not supported.
const Rule* find_rule(std::string_view class_name);

// One file each.
Rules activation_rules();
Rules attention_rules();
Rules convolution_rules();
Rules core_rules();
Rules image_rules();
Rules merging_rules();
Rules normalization_rules();
Rules pooling_rules();
Rules recurrent_rules();
Rules reshaping_rules();
Rules sound_rules();
Rules vocabulary_rules();

// Those in operations/.
Rules activating_operations();
Rules box_operations();
Rules complex_operations();
Rules ctc_operations();
Rules elementwise_operations();
Rules filling_operations();
Rules filtering_operations();
Rules formula_operations();
Rules image_operations();
Rules indexing_operations();
Rules layer_operations();
Rules matrix_operations();
Rules reducing_operations();
Rules sampling_operations();
Rules shaping_operations();
Rules solving_operations();
Rules spectral_operations();
Rules statistical_operations();
Rules windowed_operations();
Rules wrapper_operations();

}  // namespace graftwork::keras
