#pragma once

#include "internal/quant/lazy_matrix.h"
#include "language/decoder_graph.h"

// The parts of a decoder's graph, by their files.
namespace graftwork::language {

inline constexpr const char* kRuntimeDomain = "com.microsoft";

/// What all the parts are built with. A module's name is also its key in the checkpoint.
class Modules {
 public:
  Modules(const DecoderSpec& spec, DecoderWeights& weights, const GraphOptions& options);

  class [[nodiscard]] Scope {
   public:
    Scope(Modules& modules, const std::string& name);
    ~Scope() { modules_->path_ = std::move(outer_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Modules* modules_;
    std::string outer_;
    Network::Scope inner_;
  };

  std::string key(std::initializer_list<std::string_view> parts) const;
  bool is_fused() const { return options->form == Form::Fused; }

  /// In the type that it is stored in, or else that of the network.
  Variable stored_matrix(const std::string& key, const Shape& shape);
  Variable linear(const Variable& x, const std::string& name, int64_t outputs, bool has_bias);
  Variable project(const Variable& x, const Variable& matrix, bool has_inputs_first) const;
  Variable norm(const Variable& x, const std::string& name);
  Variable activate(const Variable& x);

  /// One of ONNX Runtime's operators, whose result has the type of `like`.
  Variable runtime_op(const std::string& type, const Network::Variables& inputs,
                      const Network::Attributes& attributes, const Variable& like);

  /// Gives the parameters their tensors.
  Model finish();

  const DecoderSpec* spec;
  DecoderWeights* weights;
  const GraphOptions* options;
  Network network;
  DecoderGraph result;
  std::shared_ptr<quant::RecentParts> recent_parts = std::make_shared<quant::RecentParts>();

 private:
  std::string path_;
};

// self_attention.cpp

/// All the layers' attention, with the masks and the angles that they share.
class SelfAttention {
 public:
  /// `mask` is [batch, past + length].
  SelfAttention(Modules& modules, const Variable& tokens, const Variable& mask);

  /// The tokens, which fail the run if fused attention would misread their padding.
  const Variable& checked_tokens() const { return tokens_; }
  const Variable& positions();

  Variable build(const Variable& x, int64_t layer);
  void mark_cache();

 private:
  Network::Variables projections(const Variable& x);
  Variable normalized(const Variable& x, const std::string& name, int64_t heads);
  Variable fused(const Network::Variables& qkv, int64_t layer);
  Variable standard(Network::Variables qkv, int64_t layer);
  void prepare_fused();

  Modules* modules_;
  const DecoderSpec* spec_;
  Variable tokens_;
  Variable mask_;
  bool is_fused_;
  Variable positions_;
  Variable last_places_;
  Variable total_length_;
  std::map<int64_t, Variable> masks_;  ///< By window.
  std::vector<layers::RotaryTable> tables_;
  std::vector<layers::KeyValueCache> past_;
  std::vector<layers::KeyValueCache> present_;
};

// rope_tables.cpp

/// For the new tokens' `positions`. `longest` is a scalar: the real tokens of the longest sequence.
layers::RotaryTable table_at(const Rope& rope, const Variable& positions, const Variable& longest,
                             DType dtype);

/// [positions, pairs], for at least `total` positions or the whole context.
layers::RotaryTable whole_table(const Rope& rope, int64_t context, const Variable& total,
                                const Variable& longest, DType dtype);

// feed_forward.cpp

Variable feed_forward(Modules& modules, const Variable& x, const LayerSpec& layer);

}  // namespace graftwork::language
