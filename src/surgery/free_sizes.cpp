#include "internal/surgery/free_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "surgery/size_holders.h"

// A size is free if the model is sound with some other in its place. It need not take every one:
// an image's may have to be a multiple of 32, and a sequence's may end with a table of positions.
namespace graftwork {
namespace {

using namespace surgery;

// What a size that was free before is set to, so that the shapes after it can be worked out.
constexpr int64_t kStandInSize = 64;

constexpr int64_t kLargestVariedSize = int64_t{1} << 40;

// None gives 1, which would broadcast.
constexpr std::array<int64_t (*)(int64_t), 3> kVariations = {
    [](int64_t size) { return std::max<int64_t>(2 * size, 2); },
    [](int64_t size) { return size >= 4 ? size / 2 : size + 2; },
    [](int64_t size) { return size >= 3 ? size - 1 : size + 3; },
};

struct InputAxis {
  Value* input = nullptr;
  size_t index = 0;
  Dimension* dimension = nullptr;  ///< In the input's type, where each trial sets it.
  Dimension declared;
  std::optional<int64_t> before;  ///< If it was fixed.

  /// Of the size that was freed here or, under the same name, elsewhere.
  std::optional<size_t> freed;
};

class SizeTrials {
 public:
  SizeTrials(Model& model, const std::vector<TypedValue>& before, const RuntimeOptions& runtime)
      : model_(&model),
        options_{.first_iteration_only = true, .is_trial = true, .runtime = runtime} {
    std::unordered_map<const Value*, const ValueType*> old_types;
    for (const auto& [value, type] : before) {
      old_types.emplace(value, &type);
    }
    for (Value* const input : model.graph->inputs()) {
      const auto old = old_types.find(input);
      add_axes(*input, old != old_types.end() ? *old->second : input->type);
    }
    for (InputAxis& axis : axes_) {
      if (const auto named = freed_by_name_.find(axis.declared.symbol);
          named != freed_by_name_.end()) {
        axis.freed = named->second;
      }
    }
  }

  ~SizeTrials() {
    for (InputAxis& axis : axes_) {
      *axis.dimension = std::move(axis.declared);
    }
  }
  SizeTrials(const SizeTrials&) = delete;
  SizeTrials& operator=(const SizeTrials&) = delete;

  /// Sizes often depend on each other, as a batch and its mask do, so they are tried all together,
  /// then with those that were equal, and then alone.
  void run() {
    std::vector<VariedSize> resized;
    for (const InputAxis& axis : axes_) {
      *axis.dimension = {.size = axis.before.value_or(resting_size(axis))};
      if (axis.before && axis.declared.is_fixed() && axis.before != axis.declared.size) {
        resized.push_back({axis.input, axis.index, *axis.before});
      }
    }
    if (freed_.empty() && resized.empty()) {
      return;
    }
    original_ = std::make_unique<Evaluation>(*model_, options_);
    require_new_sizes(resized);
    if (freed_.empty() || !find_holder([](size_t /*each*/) { return true; })) {
      return;
    }
    std::map<int64_t, std::optional<InferenceFailure>> holders_by_size;
    for (size_t index = 0; index < freed_.size(); ++index) {
      const int64_t size = freed_[index].original;
      if (!holders_by_size.contains(size)) {
        holders_by_size[size] =
            find_holder([&](size_t each) { return freed_[each].original == size; });
      }
      const std::optional<InferenceFailure>& holder = holders_by_size[size];
      if (holder && find_holder([&](size_t each) { return each == index; })) {
        throw held(freed_[index], *holder);
      }
    }
  }

 private:
  using Choice = std::function<bool(size_t)>;

  Error held(const VariedSize& size, const InferenceFailure& holder) const {
    return {ErrorCode::InvalidInput,
            fmt::format("holds axis {} of '{}' at {}: {}; keep that size, or export the model with "
                        "it free",
                        size.axis, size.input->name(), size.original, holder.cause),
            model_->origin.path(), describe(*holder.node)};
  }

  /// For sizes that were fixed, and are now fixed at others.
  void require_new_sizes(const std::vector<VariedSize>& resized) {
    if (resized.empty()) {
      return;
    }
    set_sizes([](size_t /*each*/) { return false; }, nullptr, /*others_follow=*/false);
    const Evaluation trial(*model_, options_);
    if (const auto holder = find_size_holder(*model_->graph, *original_, trial, resized)) {
      throw held(resized.front(), *holder);
    }
  }

  void add_axes(Value& input, const ValueType& old) {
    auto& shape = input.type.shape;
    for (size_t index = 0; shape && index < shape->size(); ++index) {
      InputAxis& axis =
          axes_.emplace_back(InputAxis{&input, index, &(*shape)[index], (*shape)[index]});
      if (old.shape && old.shape->size() == shape->size() && (*old.shape)[index].is_fixed()) {
        axis.before = (*old.shape)[index].size;
      }
      const std::string& name = axis.declared.symbol;
      if (axis.before && !axis.declared.is_fixed() &&
          (name.empty() || freed_by_name_.emplace(name, freed_.size()).second)) {
        axis.freed = freed_.size();
        freed_.push_back({&input, index, std::min(*axis.before, kLargestVariedSize)});
      }
    }
  }

  int64_t resting_size(const InputAxis& axis) const {
    if (axis.freed) {
      return freed_[*axis.freed].original;
    }
    return axis.declared.is_fixed() ? axis.declared.size.value_or(0) : kStandInSize;
  }

  /// With `others_follow`, a size that was free before is taken to be the varied one of its axis.
  /// Returns false if that makes no difference.
  bool set_sizes(const Choice& is_varied, int64_t (*vary)(int64_t), bool others_follow) {
    std::map<size_t, int64_t> by_axis;
    for (const InputAxis& axis : axes_) {
      const bool varies = axis.freed && is_varied(*axis.freed);
      *axis.dimension = {.size = varies ? vary(resting_size(axis)) : resting_size(axis)};
      if (varies) {
        by_axis.emplace(axis.index, vary(resting_size(axis)));
      }
    }
    bool has_followers = false;
    for (const InputAxis& axis : axes_) {
      if (others_follow && !axis.freed && !axis.declared.is_fixed() &&
          by_axis.contains(axis.index)) {
        axis.dimension->size = by_axis[axis.index];
        has_followers = true;
      }
    }
    return has_followers == others_follow;
  }

  /// What fails in the first trial, unless any trial passes.
  std::optional<InferenceFailure> find_holder(const Choice& is_varied) {
    std::vector<VariedSize> varied;
    for (const InputAxis& axis : axes_) {
      if (axis.freed && is_varied(*axis.freed)) {
        varied.push_back({axis.input, axis.index, resting_size(axis)});
      }
    }
    std::optional<InferenceFailure> first;
    for (const auto vary : kVariations) {
      for (const bool others_follow : {true, false}) {
        if (!set_sizes(is_varied, vary, others_follow)) {
          continue;
        }
        std::optional<InferenceFailure> holder =
            find_size_holder(*model_->graph, *original_, Evaluation(*model_, options_), varied);
        if (!holder) {
          return std::nullopt;
        }
        first = first ? first : holder;
      }
    }
    return first;
  }

  Model* model_;
  EvaluationOptions options_;
  std::vector<InputAxis> axes_;
  std::vector<VariedSize> freed_;
  std::map<std::string, size_t> freed_by_name_;
  std::unique_ptr<Evaluation> original_;
};

}  // namespace

void require_free_sizes(Model& model, const std::vector<TypedValue>& before,
                        const RuntimeOptions& runtime) {
  SizeTrials(model, before, runtime).run();
}

}  // namespace graftwork
