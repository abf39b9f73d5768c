#include "graftwork/weights/adapter.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/base/message.h"
#include "internal/base/text.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/file.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/quant/config.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"
#include "internal/tensor/window.h"
#include "weights/adapter_config.h"
#include "weights/checkpoint_layouts.h"
#include "weights/checkpoint_transforms.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace weights {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";

/// What becomes of one tensor of the base. The names are the adapter's.
struct Adaptation {
  std::string whole;  ///< It takes the tensor's place first, if there is one.
  std::string down;   ///< LoRA's A, [rank, in].
  std::string up;     ///< Its B, [out, rank].
  double scale = 0;
  bool is_transposed = false;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Adaptation, whole, down, up, scale, is_transposed)

using Adaptations = std::map<std::string, Adaptation>;

Tensor as_matrix(const Tensor& tensor) {
  const int64_t rows = tensor.shape().at(0);
  return reshape_tensor(tensor, {rows, static_cast<int64_t>(tensor.element_count()) / rows});
}

std::span<const float> floats_in(const Window& window) {
  return {reinterpret_cast<const float*>(window.bytes().data()),
          window.bytes().size() / sizeof(float)};
}

/// weight + scale * left @ right, summed in float32 and rounded once.
Tensor add_product(const Tensor& weight, const Tensor& left, const Tensor& right, double scale) {
  const uint64_t rank = right.shape()[0];
  const uint64_t width = right.shape()[1];
  const uint64_t row_bytes = width * bits_of(weight.dtype()) / 8;
  const Tensor scaled =
      scale_tensor(cast_tensor(left, DType::Float32), {scale}, left.element_count());
  const Tensor wide = cast_tensor(right, DType::Float32);
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    const Window factors(*scaled.source(), first * rank * sizeof(float),
                         count * rank * sizeof(float));
    const Window rows(*wide.source(), 0, wide.byte_size());
    visit_float_rows(weight, width, first, count, [&](uint64_t row, std::span<float> values) {
      kernels::add_weighted_rows(floats_in(factors).subspan((row - first) * rank, rank),
                                 floats_in(rows), values);
      kernels::narrow_floats(values, float_format(weight.dtype()).value_or(kernels::FloatFormat()),
                             out.subspan((row - first) * row_bytes, row_bytes));
    });
  };
  return weight.with_source(std::make_shared<RowSource>(left.shape()[0], row_bytes, make,
                                                        rows_at_once_for(weight, row_bytes)));
}

Tensor adapted(const Tensor& original, const Adaptation& how, const TensorMap& adapter) {
  const auto require = [&](bool fits, const std::string& part) {
    if (!fits) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format(
              "is {} {}, which the adapter's '{}' of {} does not fit; is this its base model?",
              name_of(original.dtype()), format_shape(original.shape()), part,
              format_shape(adapter.at(part).shape())));
    }
  };
  Tensor weight = original;
  if (!how.whole.empty()) {
    const Tensor& whole = adapter.at(how.whole);
    require(whole.shape() == original.shape() && can_cast(whole.dtype(), original.dtype()),
            how.whole);
    weight = cast_tensor(whole, original.dtype());
  }
  if (how.down.empty()) {
    return weight;
  }
  for (const std::string& factor : {how.down, how.up}) {
    const Tensor& tensor = adapter.at(factor);
    require(tensor.shape().size() >= 2 && tensor.element_count() != 0 &&
                float_format(tensor.dtype()) && weight.shape().size() >= 2 &&
                weight.element_count() != 0 && float_format(weight.dtype()),
            factor);
  }
  Tensor left = as_matrix(adapter.at(how.up));
  Tensor right = as_matrix(adapter.at(how.down));
  if (how.is_transposed) {
    left = transpose_tensor(std::exchange(right, transpose_tensor(left, Shape{1, 0})), Shape{1, 0});
  }
  require(left.shape()[1] == right.shape()[0] && right.shape()[1] <= limits::kRowElements &&
              as_matrix(weight).shape() == Shape{left.shape()[0], right.shape()[1]},
          how.down);
  return add_product(weight, left, right, how.scale);
}

TensorMap adapt_all(TensorMap tensors, const Adaptations& adaptations, const TensorMap& adapter) {
  for (const auto& [name, how] : adaptations) {
    try {
      tensors.at(name) = adapted(tensors.at(name), how, adapter);
    } catch (const Error& error) {
      throw error.located({}, describe("tensor", name));
    }
  }
  return tensors;
}

/// Pairs the adapter's tensors with those of the base.
class AdapterMatcher {
 public:
  AdapterMatcher(const Checkpoint& base, const TensorMap& adapter, const ModelConfig& config)
      : base_(&base), adapter_(&adapter), config_(config), layouts_(find_layouts(base)) {}

  Adaptations match() && {
    for (const auto& [name, tensor] : *adapter_) {
      try {
        add(name);
      } catch (const Error& error) {
        throw error.located({}, describe("the adapter's tensor", name));
      }
    }
    if (adaptations_.empty()) {
      throw Error(ErrorCode::InvalidInput, "the adapter has no tensors");
    }
    return std::move(adaptations_);
  }

 private:
  void add(const std::string& name) {
    const std::string own = name.substr(name.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    for (const auto& [down, up] : {std::pair(".lora_A.weight", ".lora_B.weight"),
                                   std::pair(".lora_embedding_A", ".lora_embedding_B")}) {
      if (own.ends_with(down) || own.ends_with(up)) {
        const size_t ending = std::string_view(down).size();
        const std::string stem = name.substr(0, name.size() - ending);
        add_factors(own.substr(0, own.size() - ending), stem + down, stem + up);
        return;
      }
    }
    if (is_adapter_factor(own)) {
      throw Error(ErrorCode::Unsupported, "is not one of LoRA's two factors");
    }
    adaptations_[find_in_base(absl::StrReplaceAll(own, {{".base_layer.", "."}}))].whole = name;
  }

  void add_factors(const std::string& module, const std::string& down, const std::string& up) {
    if (!adapter_->contains(down) || !adapter_->contains(up) ||
        adapter_->at(down).shape().empty()) {
      throw Error(ErrorCode::InvalidInput, "lacks its other factor");
    }
    const std::string name = find_in_base(module + ".weight");
    const Layout layout = layouts_.contains(name) ? layouts_.at(name) : Layout::Unknown;
    Adaptation& how = adaptations_[name];
    how.down = down;
    how.up = up;
    how.scale = config_.scale_for(module, adapter_->at(down).shape()[0]);
    // PEFT goes by the layer's class, whatever the config says.
    how.is_transposed = down.ends_with("embedding_A") || layout == Layout::TransposedLinear ||
                        (layout == Layout::Unknown && config_.is_transposed());
  }

  /// Each class wraps the model inside it in other modules. A name must fit one tensor alone.
  std::string find_in_base(const std::string& name) const {
    const TensorMap& tensors = base_->tensors;
    std::string inner = name;
    while (inner.starts_with("model.") || inner.starts_with("language_model.")) {
      inner.erase(0, inner.find('.') + 1);
    }
    const bool is_of_the_text = name.find("language_model.") != std::string::npos;
    for (const std::string& each : {name, is_of_the_text ? "language_model.model." + inner : name,
                                    name.substr(name.find('.') + 1), "model." + inner}) {
      if (tensors.contains(each)) {
        return untied(each);
      }
    }
    const auto fits = [&](const TensorMap::value_type& entry) {
      return entry.first.substr(entry.first.find('.') + 1) == name;
    };
    if (std::ranges::count_if(tensors, fits) != 1) {
      throw Error(
          ErrorCode::InvalidInput,
          fmt::format(
              "has no '{}' in the base model, which may be another, lack that head, or be saved "
              "under older names; use PEFT's merge_and_unload",
              name));
    }
    return untied(std::ranges::find_if(tensors, fits)->first);
  }

  /// A head that is tied to a table is not stored, and would change with it.
  std::string untied(const std::string& name) const {
    const auto has_tokens = [&](const TensorMap::value_type& entry) {
      return spans_vocabulary(*base_, entry.first, entry.second.shape());
    };
    if (!base_->config || !has_tokens(*base_->tensors.find(name))) {
      return name;
    }
    const PythonJson ties = json_of(*base_->config).value("tie_word_embeddings", PythonJson());
    if (ties == true || (ties != false && std::ranges::count_if(base_->tensors, has_tokens) == 1)) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("changes '{}', to which the config may tie an output head; untie "
                              "them in the base model first",
                              name));
    }
    return name;
  }

  const Checkpoint* base_;
  const TensorMap* adapter_;
  LoraConfig config_;
  std::map<std::string, Layout> layouts_;
  Adaptations adaptations_;
};

Message stamp_of(const InputFile& file) { return {file.size(), file.modified()}; }

TensorMap apply_adapting(const TensorMap& inputs, const std::string& bytes) {
  const Message settings = decode_message(bytes);
  const auto file = std::make_shared<const InputFile>(settings.at("file").get<std::string>());
  if (stamp_of(*file) != settings.at("stamp")) {
    throw Error(ErrorCode::Io, "has changed, or is another file on a worker", file->path());
  }
  return adapt_all(inputs, settings.at("adaptations"), read_safetensors(file).tensors);
}

}  // namespace

const Transform& adapting_transform() {
  static constexpr Transform kAdapting = {"merge adapter", apply_adapting};
  return kAdapting;
}

}  // namespace weights

AdapterPlan plan_merge_adapter(const DenseView& base, const fs::path& adapter) {
  quant::require_unquantized(base.checkpoint);
  const fs::path config = adapter / "adapter_config.json";
  if (std::error_code ignored; !fs::exists(config, ignored)) {
    throw Error(ErrorCode::NotFound, "is not a folder with an adapter_config.json", adapter);
  }
  const auto file =
      std::make_shared<const InputFile>(resolve_inner_path("adapter_model.safetensors", adapter));
  const TensorMap tensors = read_safetensors(file).tensors;
  weights::Adaptations adaptations;
  try {
    adaptations =
        weights::AdapterMatcher(base.checkpoint, tensors, ModelConfig(read_text_file(config)))
            .match();
  } catch (const Error& error) {
    throw error.located(error.subject().empty() ? config : adapter);
  }
  // One edit for all, so that the file is opened once.
  TensorEdit edit = {.transform = &weights::adapting_transform(),
                     .settings = encode_message({{"file", fs::absolute(file->path()).string()},
                                                 {"stamp", weights::stamp_of(*file)},
                                                 {"adaptations", adaptations}})};
  AdapterReport report;
  for (const auto& [name, how] : adaptations) {
    edit.inputs.push_back(name);
    (how.down.empty() ? report.replaced : report.adapted).push_back(name);
  }
  return {{{std::move(edit)}}, std::move(report)};
}

TensorMap merge_adapter_tensors(const TensorMap& base, const TensorMap& adapter,
                                const ModelConfig& config) {
  const Checkpoint checkpoint = {.tensors = base};
  quant::require_unquantized(checkpoint);
  return weights::adapt_all(base, weights::AdapterMatcher(checkpoint, adapter, config).match(),
                            adapter);
}

}  // namespace graftwork
