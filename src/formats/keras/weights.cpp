#include "formats/keras/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

/// A layer's learned weights come before its statistics.
struct WeightCount {
  size_t learned = 0;
  size_t statistics = 0;

  size_t total() const { return learned + statistics; }
};

bool is_on_by_default(const Setting& flag) { return flag.is_null() || flag.is_true(); }

size_t one_if(bool condition) { return condition ? 1 : 0; }

WeightCount count_weights(const LayerSpec& layer) {
  const std::string& kind = layer.class_name;
  const Setting& config = layer.config;
  const size_t bias = one_if(is_on_by_default(config["use_bias"]));
  const size_t affine =
      one_if(is_on_by_default(config["scale"])) + one_if(is_on_by_default(config["center"]));
  if (kind.starts_with("SeparableConv") || kind.starts_with("ConvLSTM") || kind == "LSTM" ||
      kind == "GRU" || kind == "SimpleRNN") {
    return {2 + bias};
  }
  if (kind == "Dense" || kind == "TernaryDense" || kind.starts_with("Conv") ||
      kind.starts_with("DepthwiseConv") || kind.starts_with("LocallyConnected")) {
    return {1 + bias};
  }
  const size_t projections = (4 + one_if(config["use_gate"].is_true())) * (1 + bias);
  const std::map<std::string_view, WeightCount> counts = {
      {"AdditiveAttention", {one_if(is_on_by_default(config["use_scale"]))}},
      {"Attention",
       {one_if(config["use_scale"].is_true()) + one_if(config["score_mode"].text() == "concat")}},
      {"BatchNormalization", {affine, 2}},
      {"EinsumDense", {1 + one_if(!config["bias_axes"].is_null())}},
      {"Embedding", {1}},
      {"GroupNormalization", {affine}},
      {"LayerNormalization", {affine}},
      {"LayerScale", {1}},
      {"GroupedQueryAttention", {projections}},
      {"MultiHeadAttention", {projections}},
      {"ReversibleEmbedding", {2 - one_if(is_on_by_default(config["tie_weights"]))}},
      {"SpectralNormalization", {0, 1}},
      {"STFTSpectrogram",
       {2 - one_if(config["mode"].text() == "real" || config["mode"].text() == "imag")}},
      {"Normalization", {0, 3 * one_if(config["mean"].is_null())}},
      {"PReLU", {1}},
      {"RMSNormalization", {1}},
  };
  const auto found = counts.find(kind);
  return found != counts.end() ? found->second : WeightCount();
}

std::string count_fault(size_t stored, size_t wanted) {
  return fmt::format("the file has {} for it, but it takes {}", count_of(stored, "weight"), wanted);
}

/// Where a weight goes.
struct Place {
  Tensor* weight;
  bool is_trainable;
};

void put_trainable_first(std::vector<Place>& places) {
  std::ranges::stable_partition(places, &Place::is_trainable);
}

/// An .h5 file has one list for a layer and all that is nested in it, with the trainable weights
/// first. Keras 2 also sorts each frozen model within it that way.
std::vector<Place> places_in(LayerSpec& layer, int version) {
  const bool is_trainable = is_on_by_default(layer.config["trainable"]);
  const WeightCount count = count_weights(layer);
  layer.weights.resize(count.total());
  std::vector<Place> places;
  for (Tensor& weight : layer.weights) {
    places.push_back({&weight, is_trainable && places.size() < count.learned});
  }
  for (LayerSpec& inner : layer.layers) {
    const std::vector<Place> more = places_in(inner, version);
    places.insert(places.end(), more.begin(), more.end());
  }
  if (version == 2 && !is_trainable) {
    put_trainable_first(places);
    for (Place& place : places) {
      place.is_trainable = false;
    }
  }
  return places;
}

/// A long list is split into "weight_names0", "weight_names1" and so on.
std::vector<std::string> read_weight_names(Hdf5File& file, const std::string& group) {
  std::vector<std::string> names = file.strings(group, "weight_names");
  for (size_t number = 0;; ++number) {
    const auto part = file.strings(group, fmt::format("weight_names{}", number));
    if (part.empty()) {
      return names;
    }
    names.insert(names.end(), part.begin(), part.end());
  }
}

/// In an archive, a layer's group is named by its class and its place among those of that class.
class ArchiveBinder {
 public:
  ArchiveBinder(Hdf5File& file, ReadMember read, int version)
      : file_(&file), read_(std::move(read)), version_(version) {}

  void bind(LayerSpec& layer, const std::string& prefix) {
    if (layer.is_model()) {
      bind_model(layer, prefix + "layers");
    } else if (layer.class_name == "StackedRNNCells") {
      bind_model(layer, prefix + "cell/cells");
    } else if (layer.class_name == "Bidirectional" && !layer.layers.empty()) {
      bind(layer.layers.front(), prefix + "forward_layer/");
      bind(layer.layers.back(), prefix + "backward_layer/");
    } else if (!layer.layers.empty()) {
      bind(layer.layers.front(), prefix + "layer/");
    } else if (!layer.is_operation) {
      bind_own_weights(layer, prefix);
    }
  }

 private:
  void bind_model(LayerSpec& model, const std::string& prefix) {
    std::map<std::string, size_t> counts;
    for (LayerSpec& layer : model.layers) {
      // A shared layer is stored where it is first met. Only Keras 3 counts it again.
      std::vector<std::string>& namesakes = prefixes_[{layer.class_name, layer.name}];
      if (layer.is_repeated && namesakes.size() == 1) {
        counts[layer.slot] += one_if(version_ == 3);
        bind(layer, std::string(namesakes.front()));
      } else if (!layer.is_operation && layer.class_name != "InputLayer") {
        const size_t number = counts[layer.slot]++;
        const std::string suffix = number == 0 ? "" : fmt::format("_{}", number);
        const std::string group = fmt::format("{}/{}{}/", prefix, layer.slot, suffix);
        namesakes.push_back(group);
        bind(layer, group);
      }
    }
  }

  void bind_own_weights(LayerSpec& layer, const std::string& prefix) {
    read_variables(layer, prefix);
    read_variables(layer, prefix + "cell/");
    if (layer.class_name == "MultiHeadAttention" || layer.class_name == "GroupedQueryAttention") {
      for (const char* const part : {"query", "key", "gate", "value", "output"}) {
        read_variables(layer, fmt::format("{}{}_dense/", prefix, part));
        read_variables(layer, fmt::format("{}_{}_dense/", prefix, part));
      }
    }
    if (const size_t wanted = count_weights(layer).total(); wanted != layer.weights.size()) {
      layer.weights_fault = count_fault(layer.weights.size(), wanted);
    }
    if (layer.class_name.ends_with("Lookup") || layer.class_name == "TextVectorization") {
      read_vocabulary(layer, prefix);
    }
  }

  void read_vocabulary(LayerSpec& layer, const std::string& prefix) {
    if (const SourcePtr text = read_("assets/" + prefix + "vocabulary.txt", false)) {
      layer.vocabulary = text->read_string(0, text->size());
    }
    if (const std::string path = prefix + "vars/idf_weights"; file_->has(path)) {
      layer.weights = {file_->tensor(path)};
    }
  }

  void read_variables(LayerSpec& layer, const std::string& prefix) {
    if (count_weights(layer).total() == 0) {
      return;  // The weights of a layer that is not known may be anything, such as strings.
    }
    for (size_t index = 0; file_->has(fmt::format("{}vars/{}", prefix, index)); ++index) {
      layer.weights.push_back(file_->tensor(fmt::format("{}vars/{}", prefix, index)));
    }
  }

  Hdf5File* file_;
  ReadMember read_;
  int version_;

  /// Of the layers so far, by class and name.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> prefixes_;
};

}  // namespace

void bind_h5_weights(Hdf5File& file, LayerSpec& model, int version) {
  for (LayerSpec& layer : model.layers) {
    const std::string group = "model_weights/" + layer.name;
    const std::vector<std::string> names = read_weight_names(file, group);
    std::vector<Place> places = places_in(layer, version);
    if (is_on_by_default(layer.config["trainable"])) {
      put_trainable_first(places);
    }
    if (names.size() != places.size()) {
      layer.weights_fault = count_fault(names.size(), places.size());
      continue;
    }
    for (size_t index = 0; index < names.size(); ++index) {
      *places[index].weight = file.tensor(group + "/" + names[index]);
    }
  }
}

void bind_archive_weights(Hdf5File& file, const ReadMember& read, LayerSpec& model, int version) {
  ArchiveBinder(file, read, version).bind(model, "");
}

}  // namespace graftwork::keras
