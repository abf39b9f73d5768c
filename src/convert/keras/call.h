#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>

#include "convert/keras/settings.h"

namespace graftwork::keras {

/// A tensor, and the mask that Keras attaches to it. Copies share the mask, as they are one object
/// in Keras, where a layer may take it away for those that run later.
class Masked {
 public:
  // NOLINTNEXTLINE(*-explicit-*): most results have no mask.
  Masked(Expr data, Expr mask = {}) : data_(data), mask_(std::make_shared<Expr>(mask)) {}

  const Expr& data() const { return data_; }

  /// Of bool, and usually shaped like the data less its last axis. Not given if there is none.
  const Expr& mask() const { return *mask_; }
  bool has_mask() const { return mask_->is_given(); }
  void detach_mask() const { *mask_ = {}; }

 private:
  Expr data_;
  std::shared_ptr<Expr> mask_;
};

using Values = std::vector<Masked>;

struct Argument {
  std::string keyword;  ///< Empty if it is given by position.
  Setting literal;
  Values tensors;  ///< Those that `literal` names.
  bool is_read = false;
};

/// What the calls of one conversion share.
struct CallContext {
  Builder* builder = nullptr;
  int version = 0;
  int minor_version = 0;

  /// So that a layer that is called twice stores its weights once.
  std::map<std::pair<const LayerSpec*, std::string>, Expr> parameters;

  /// Lowers a wrapped layer. Gives nothing if it was refused.
  std::function<Values(const LayerSpec&, const Masked&)> apply;
};

/// A layer's weight, whose shape must be `shape`. There -1 stands for any size.
Tensor weight_of(const LayerSpec& layer, size_t index, const Shape& shape);

/// One call of a layer. As with `Settings`, an argument that nothing reads is refused.
class Call {
 public:
  /// For an argument that can only be given by keyword.
  static constexpr size_t kByKeyword = std::numeric_limits<size_t>::max();

  /// The arguments by position come first.
  Call(CallContext& context, const LayerSpec& layer, std::vector<Argument> arguments);

  Builder& builder() const { return *context_->builder; }
  int version() const { return context_->version; }
  const LayerSpec& layer() const { return *layer_; }

  /// Whether the file is from Keras 3.`minor` or later.
  bool is_since_keras3(int minor) const {
    return version() == 3 && context_->minor_version >= minor;
  }

  /// From Keras 3.16 on, recurrent layers and TimeDistributed use a mask but do not hand it on.
  bool sequence_layers_drop_masks() const { return is_since_keras3(16); }

  /// Whether the inputs' masks were given as the argument `mask`, and did not come with them.
  bool has_explicit_mask() { return !argument(kByKeyword, {"mask"}).tensors.empty(); }

  /// By its position or any of its names. Null and without tensors if it is missing.
  const Argument& argument(size_t position, std::initializer_list<std::string_view> names);
  bool flag(size_t position, std::string_view name, bool fallback = false);

  /// The tensors of the first argument. Layers cast floats to float32, and operations do not.
  const Values& inputs() { return argument(0, {}).tensors; }

  /// These throw unless there is exactly one.
  const Masked& input();
  Expr uncast_input();
  Expr float_input();
  Expr float_input(size_t rank);

  Tensor weight(size_t index, const Shape& shape) const { return weight_of(*layer_, index, shape); }

  /// A constant named "model.layer.name".
  Expr parameter(const std::string& name, const Tensor& values);

  Values apply(const LayerSpec& inner, const Masked& input) const {
    return context_->apply(inner, input);
  }

  /// Throws for an argument that has not been read.
  void finish() const;

 private:
  void take_explicit_mask();

  CallContext* context_;
  const LayerSpec* layer_;
  std::vector<Argument> arguments_;
  Expr before_cast_;
};

}  // namespace graftwork::keras
