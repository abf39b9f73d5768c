#include "weights/checkpoint_layouts.h"

#include <bit>
#include <functional>
#include <numeric>

#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"

namespace graftwork::weights {
namespace {

constexpr LayoutSet kEitherLinear = set_of(Layout::Linear, Layout::TransposedLinear);
constexpr LayoutSet kEitherStack = set_of(Layout::Stack, Layout::TransposedStack);

class LayoutFinder {
 public:
  explicit LayoutFinder(const Checkpoint& checkpoint) : tensors_(&checkpoint.tensors) {
    for (const std::string& type : model_types_of(checkpoint.config)) {
      if (const std::optional<size_t> architecture = table_.find_architecture(type)) {
        architectures_.push_back(*architecture);
      }
    }
    if (architectures_.empty()) {
      find_architectures_by_names();
    }
    for (const auto& [name, tensor] : *tensors_) {
      const LayoutSet shown = shown_by_shapes(name, tensor.shape()).value_or(0) & kEitherLinear;
      if (std::has_single_bit(shown) && in_any_architecture(name) == kEitherLinear) {
        gpt2_layers_ |= shown;
      }
    }
  }

  Layout layout_of(const std::string& name, const Shape& shape) {
    const std::vector<LayoutSet>& listed = table_.look_up(name, shape.size());
    LayoutSet possible = 0;
    for (const size_t architecture : architectures_) {
      possible |= listed[architecture];
    }
    // Convolutions share their names with transposed ones too freely for this.
    if (possible == 0 && shape.size() == 2 && module_of_weight(name)) {
      possible = in_any_architecture(name);
    }
    for (const Layout settled : {Layout::Router, Layout::Head, Layout::Table, Layout::Unknown}) {
      if ((possible & set_of(settled)) != 0) {
        return settled;
      }
    }
    const LayoutSet left = narrowed(possible, shown_by_shapes(name, shape));
    return std::has_single_bit(left) ? static_cast<Layout>(std::countr_zero(left))
                                     : Layout::Unknown;
  }

 private:
  void find_architectures_by_names() {
    architectures_.resize(table_.architecture_count());
    std::iota(architectures_.begin(), architectures_.end(), 0);
    for (const auto& [name, tensor] : *tensors_) {
      if (tensor.shape().size() >= 2 && module_of_weight(name)) {
        const std::vector<LayoutSet>& listed = table_.look_up(name, tensor.shape().size());
        std::erase_if(architectures_, [&](size_t each) { return listed[each] == 0; });
      }
    }
  }

  /// What a matrix of that name is anywhere. A router is told by its experts, not by its name.
  LayoutSet in_any_architecture(const std::string& name) {
    const std::vector<LayoutSet>& listed = table_.look_up(name, 2);
    const LayoutSet all =
        std::accumulate(listed.begin(), listed.end(), LayoutSet{0}, std::bit_or());
    return all & ~set_of(Layout::Router);
  }

  LayoutSet narrowed(LayoutSet possible, std::optional<LayoutSet> shown) const {
    if (possible == 0 && shown == kEitherLinear &&
        (gpt2_layers_ & set_of(Layout::TransposedLinear)) == 0) {
      return set_of(Layout::Linear);  // The only module of PyTorch with a matrix and a bias.
    }
    if (shown) {
      possible = possible == 0 || (*shown & kEitherStack) != 0 ? *shown : possible & *shown;
    }
    return possible == kEitherLinear ? gpt2_layers_ : possible;
  }

  const Shape* shape_of(const std::string& name, size_t rank) const {
    const auto found = tensors_->find(name);
    const bool fits = found != tensors_->end() && found->second.shape().size() == rank;
    return fits ? &found->second.shape() : nullptr;
  }

  /// The layouts that fit the tensor's neighbours; nothing if these do not tell.
  std::optional<LayoutSet> shown_by_shapes(const std::string& name, const Shape& shape) const {
    const std::optional<std::string> module = module_of_weight(name);
    if (!module) {
      return shown_by_projections(name);
    }
    if (shape.size() < 2) {
      return std::nullopt;
    }
    const bool is_matrix = shape.size() == 2;
    const LayoutSet plain = set_of(is_matrix ? Layout::Linear : Layout::Convolution);
    const LayoutSet transposed =
        set_of(is_matrix ? Layout::TransposedLinear : Layout::TransposedConvolution);
    if (const Shape* const bias = shape_of(*module + ".bias", 1)) {
      const LayoutSet fitting =
          (bias->front() == shape[0] ? plain : 0) | (bias->front() == shape[1] ? transposed : 0);
      // A convolution that fits neither way is a transposed one in groups.
      return fitting != 0 || !is_matrix ? std::optional(fitting) : std::nullopt;
    }
    const bool widens = last_component(*module) == "c_attn" || last_component(*module) == "c_fc";
    if (is_matrix && widens && shape[0] != shape[1]) {
      return shape[0] > shape[1] ? plain : transposed;
    }
    return std::nullopt;
  }

  /// Fused experts widen to twice what they then narrow from. Releases of transformers differ in
  /// which way round they store the same architecture.
  std::optional<LayoutSet> shown_by_projections(const std::string& name) const {
    const std::string_view parameter = last_component(name);
    const std::string module = name.substr(0, name.size() - parameter.size());
    const Shape* const up = shape_of(module + "gate_up_proj", 3);
    const Shape* const down = shape_of(module + "down_proj", 3);
    if (up == nullptr || down == nullptr ||
        (parameter != "gate_up_proj" && parameter != "down_proj")) {
      return std::nullopt;
    }
    const auto sums_over = [&](size_t in, size_t out) {
      return (*up)[in] == (*down)[out] && (*up)[out] - (*down)[in] == (*down)[in];
    };
    return (sums_over(2, 1) ? set_of(Layout::Stack) : 0) |
           (sums_over(1, 2) ? set_of(Layout::TransposedStack) : 0);
  }

  const TensorMap* tensors_;
  LayoutTable table_;
  std::vector<size_t> architectures_;
  LayoutSet gpt2_layers_ = 0;  ///< How the names that go both ways are seen to be stored here.
};

}  // namespace

std::map<std::string, Layout> find_layouts(const Checkpoint& checkpoint) {
  LayoutFinder finder(checkpoint);
  std::map<std::string, Layout> layouts;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.shape().size() >= 2) {
      layouts.emplace(name, finder.layout_of(name, tensor.shape()));
    }
  }
  return layouts;
}

std::optional<size_t> input_axis_of(Layout layout) {
  switch (layout) {
    case Layout::TransposedLinear:
    case Layout::TransposedConvolution:
      return 0;
    case Layout::Linear:
    case Layout::Convolution:
    case Layout::TransposedStack:
      return 1;
    case Layout::Stack:
      return 2;
    default:
      return std::nullopt;
  }
}

}  // namespace graftwork::weights
