#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/formats/onnx/save.h"
#include "graftwork/network/handles.h"
#include "graftwork/network/profiles.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

/// A size, or the name of a free dimension: `{"batch", 3, 224, 224}`.
struct Dim {
  Dim(int64_t size) : dimension{.size = size} {}
  Dim(int size) : dimension{.size = size} {}
  Dim(const char* name) : dimension{.symbol = name} {}
  Dim(std::string name) : dimension{.symbol = std::move(name)} {}

  Dimension dimension;
};

ValueType tensor_type(DType dtype, const std::vector<Dim>& shape);

struct NetworkOptions {
  std::string name = "network";
  int64_t opset = 22;
  DType dtype = DType::Float32;  ///< Of parameters and constants, unless a scope sets another.
};

struct ParameterOptions {
  DType dtype = DType::Undefined;  ///< By default the scope's.

  /// Its name in a checkpoint. By default its modules' names and its own, joined with dots.
  std::string key;

  /// Leaves it unfilled even though a checkpoint is bound.
  bool is_unfilled = false;

  /// What `fill_xavier` gives it instead of random values, as 1 for a gain or 0 for a bias.
  std::optional<double> usual_value;
};

/// What becomes of parameters that are still unfilled when the model is made.
enum class Unfilled : uint8_t { Refuse, Strip };

/// Builds an ONNX model layer by layer, or edits a loaded one. Each call is checked at once, and an
/// error gives the caller's file and line. Weights stay lazy.
///
/// Networks share nothing, so each may have its own thread. One network is not thread-safe.
class Network {
 public:
  using Variables = std::vector<Variable>;
  using Attributes = std::vector<Attribute>;

  /// Restores the module and the default type when it ends, by an exception too.
  class [[nodiscard]] Scope {
   public:
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    friend class Network;

    Scope(std::weak_ptr<network::State> state, size_t depth)
        : state_(std::move(state)), depth_(depth) {}

    std::weak_ptr<network::State> state_;
    size_t depth_;
  };

  explicit Network(const NetworkOptions& options = {});

  /// Throws if the graph is not sound.
  explicit Network(Model model);

  Network(Network&&) = default;
  Network& operator=(Network&&) = default;
  ~Network() = default;

  // Scopes

  /// Layers made meanwhile are named "outer/name/MatMul_0". The name may hold slashes.
  Scope module(const std::string& name);
  Scope with_dtype(DType dtype);
  DType default_dtype() const;
  int64_t opset() const;

  // Building

  Variable input(const std::string& name, DType dtype, const std::vector<Dim>& shape,
                 Location where = std::source_location::current());

  /// Another `dtype` than the variable's adds a Cast.
  Variable mark_output(const Variable& variable, const std::string& name,
                       DType dtype = DType::Undefined,
                       Location where = std::source_location::current());

  /// Any operator of the network's opset, or a function of a loaded model.
  Layer add_layer(const Operator& op, const Variables& inputs, const Attributes& attributes = {},
                  size_t output_count = 1, Location where = std::source_location::current());

  /// An operator of another domain, such as one of ONNX Runtime's own. It is not checked, and its
  /// outputs are taken to have those types. One with no type is left out, and comes back so.
  Variables add_foreign_layer(const Operator& op, const Variables& inputs,
                              const Attributes& attributes,
                              const std::vector<ValueType>& output_types,
                              Location where = std::source_location::current());

  /// As `add_layer`, for a standard operator with one output.
  Variable op(const std::string& type, const Variables& inputs, const Attributes& attributes = {},
              Location where = std::source_location::current());

  /// A graph for an attribute of If, Loop or Scan. `build` may use the variables around it.
  Graph* body(const std::vector<ValueType>& input_types,
              const std::function<Variables(const Variables&)>& build,
              Location where = std::source_location::current());

  Variable constant(const Tensor& tensor);

  /// Of the default type unless another is given.
  Variable scalar(double value, DType dtype = DType::Undefined,
                  Location where = std::source_location::current());

  /// An int64 vector.
  Variable integers(const std::vector<int64_t>& values);

  // Parameters

  /// Takes its values from the bound checkpoint if there is one, and is unfilled otherwise. Asking
  /// for one key twice gives the same variable. Floats of another type are cast lazily.
  Variable parameter(const std::string& name, const Shape& shape,
                     const ParameterOptions& options = {},
                     Location where = std::source_location::current());

  /// One that the network owns.
  Variable parameter(const std::string& name, const Tensor& values,
                     Location where = std::source_location::current());

  /// Fills each unfilled parameter from `tensors`, and those to come. Throws, with nothing changed,
  /// if one is missing or misshapen.
  void bind(TensorMap tensors);

  /// A safetensors file or a Hugging Face folder, dense or compressed.
  void bind_checkpoint(const std::filesystem::path& path);

  /// Also replaces the values of a filled parameter, or of a loaded model's initializer.
  void fill(const std::string& key, const Tensor& values);

  /// Gives each unfilled parameter uniform values within sqrt(6 / (fan in + fan out)).
  void fill_xavier(uint64_t seed = 0);

  std::vector<std::string> unfilled_parameters() const;

  // Plugins

  Layer add_plugin(const PluginSpec& plugin, const Variables& inputs,
                   const std::vector<ValueType>& output_types,
                   Location where = std::source_location::current());

  /// Whether `plugin_or` takes the plugin of that name. None is enabled at first.
  void enable_plugin(const std::string& name, bool is_enabled = true);
  bool is_plugin_enabled(const std::string& name) const;

  /// The layers that `build` makes, or one plugin layer that has them as its fallback function.
  /// They may read `inputs` and constants, and nothing else.
  Variables plugin_or(const PluginSpec& plugin, const Variables& inputs,
                      const std::function<Variables()>& build,
                      Location where = std::source_location::current());

  // Profiles

  /// It is checked against the whole network when the model is made.
  void add_profile(ProfileSpec profile, Location where = std::source_location::current());
  std::vector<Profile> profiles() const;

  // Queries. Each is O(1) or O(result).

  Variables inputs() const;
  Variables outputs() const;

  /// Of the main graph, in no fixed order once it has been rewritten.
  std::vector<Layer> layers() const;

  /// Of a module and the modules inside it, in the order in which they were made or loaded.
  std::vector<Layer> layers_in(const std::string& module) const;

  std::optional<Layer> find_layer(const std::string& name) const;
  std::optional<Variable> find_variable(const std::string& name) const;

  // Rewriting

  /// Gives `replacement` to the users of `variable`, except those that it is computed from. An
  /// output keeps its name. If the shape changes, the whole network is inferred again, and a layer
  /// that would become invalid makes it throw with nothing changed.
  void replace_all_uses(const Variable& variable, const Variable& replacement,
                        Location where = std::source_location::current());

  /// Throws if one of its outputs is in use. Constants and parameters that only it used go too.
  void remove(const Layer& layer, Location where = std::source_location::current());

  /// Removes the layers that no output depends on, and returns their number. O(network).
  size_t remove_unused();

  // Results. Each is O(network).

  /// See `structural_hash`.
  std::string hash(bool with_weights = false) const;

  /// `warnings` tell of plugin nodes that needed another name, as in `replace_regions`.
  Model to_model(Unfilled unfilled = Unfilled::Refuse,
                 std::vector<std::string>* warnings = nullptr) const;

  SaveReport save(const std::filesystem::path& path, Unfilled unfilled = Unfilled::Refuse,
                  const SaveOptions& options = {}) const;

 private:
  friend class Variable;

  explicit Network(std::shared_ptr<network::State> state) : state_(std::move(state)) {}
  network::State& state() const;

  std::shared_ptr<network::State> state_;
};

}  // namespace graftwork
