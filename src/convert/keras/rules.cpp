#include "convert/keras/rules.h"

#include <algorithm>

#include "graftwork/convert/keras.h"

namespace graftwork::keras {
namespace {

struct Family {
  std::string name;
  Rules rules;
};

const std::vector<Family>& families() {
  static const std::vector<Family> kFamilies = {
      {"core", core_rules()},
      {"activations", activation_rules()},
      {"reshaping", reshaping_rules()},
      {"convolution", convolution_rules()},
      {"pooling", pooling_rules()},
      {"normalization", normalization_rules()},
      {"merging", merging_rules()},
      {"recurrent", recurrent_rules()},
      {"attention", attention_rules()},
      {"images", image_rules()},
      {"sound", sound_rules()},
      {"categories and text", vocabulary_rules()},
      {"operations on elements", elementwise_operations()},
      {"operations of activations", activating_operations()},
      {"operations that reduce or sort", reducing_operations()},
      {"operations on shapes", shaping_operations()},
      {"operations that index", indexing_operations()},
      {"operations that fill", filling_operations()},
      {"operations on matrices", matrix_operations()},
      {"operations that solve", solving_operations()},
      {"operations of layers", layer_operations()},
      {"operations on images", image_operations()},
      {"operations that filter images", filtering_operations()},
      {"operations on boxes", box_operations()},
      {"operations that sample", sampling_operations()},
      {"operations on complex numbers", complex_operations()},
      {"operations on spectra", spectral_operations()},
      {"windows and frames", windowed_operations()},
      {"losses and statistics", statistical_operations()},
      {"connectionist temporal classification", ctc_operations()},
      {"TensorFlow's formulas", formula_operations()},
      {"other TensorFlow calls", wrapper_operations()},
  };
  return kFamilies;
}

}  // namespace

const Rule* find_rule(std::string_view class_name) {
  for (const Family& family : families()) {
    for (const Rule& rule : family.rules) {
      if (std::ranges::find(rule.classes, class_name) != rule.classes.end()) {
        return &rule;
      }
    }
  }
  return nullptr;
}

std::vector<LayerFamily> supported_layers() {
  std::vector<LayerFamily> result;
  for (const Family& family : families()) {
    std::vector<std::string> names;
    for (const Rule& rule : family.rules) {
      names.insert(names.end(), rule.classes.begin(), rule.classes.end());
    }
    std::ranges::sort(names);
    result.push_back({family.name, std::move(names)});
  }
  return result;
}

}  // namespace graftwork::keras
