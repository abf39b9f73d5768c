#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/network/network.h"

// Common layers, for opset 11 and later. One that takes a name is a module of that name, with
// parameters that are named and laid out as PyTorch's are. Where a plugin is named, the network's
// configuration chooses between it and the plain form.
namespace graftwork::layers {

struct LinearOptions {
  bool has_bias = true;
  bool is_transposed = false;  ///< Whether the weight is [in, out], as GPT-2's are.
  std::string weight_key;      ///< To tie the weight to another parameter.
};

Variable linear(const Variable& x, const std::string& name, int64_t out_features,
                const LinearOptions& options = {},
                Location where = std::source_location::current());

/// Each size holds for all the spatial axes.
struct ConvOptions {
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool has_bias = true;
};

Variable conv(const Variable& x, const std::string& name, int64_t out_channels,
              const ConvOptions& options = {}, Location where = std::source_location::current());

Variable embedding(const Variable& indices, const std::string& name, int64_t rows, int64_t width,
                   Location where = std::source_location::current());

/// Over the last axis. The plugins are "LayerNorm" and "RMSNorm".
Variable layer_norm(const Variable& x, const std::string& name, float epsilon = 1e-5F,
                    Location where = std::source_location::current());
Variable rms_norm(const Variable& x, const std::string& name, float epsilon = 1e-6F,
                  Location where = std::source_location::current());

Variable batch_norm(const Variable& x, const std::string& name, float epsilon = 1e-5F,
                    Location where = std::source_location::current());

Variable relu(const Variable& x, Location where = std::source_location::current());
Variable softmax(const Variable& x, int64_t axis = -1,
                 Location where = std::source_location::current());

/// The plugins are "SiLU", "GeluErf" and "GeluTanh".
Variable silu(const Variable& x, Location where = std::source_location::current());
Variable gelu(const Variable& x, Location where = std::source_location::current());
Variable gelu_tanh(const Variable& x, Location where = std::source_location::current());

Variable matmul(const Variable& left, const Variable& right,
                Location where = std::source_location::current());

/// Element by element.
Variable power(const Operand& base, const Operand& exponent);
Variable equal(const Operand& left, const Operand& right);

/// Python's `start:stop:step`. A variable there holds one integer.
struct Slice {
  using Bound = std::optional<std::variant<int64_t, Variable>>;

  Bound start;
  Bound stop;
  Bound step;
};

struct NewAxis {};
struct Ellipsis {};
using Subscript = std::variant<int64_t, Variable, Slice, NewAxis, Ellipsis>;

/// NumPy's `x[subscripts]`: `subscript(x, {Ellipsis(), -1, Slice{.step = 2}})`. A variable among
/// them holds integers, and at most one may be more than a scalar.
Variable subscript(const Variable& x, const std::vector<Subscript>& subscripts,
                   Location where = std::source_location::current());

/// The variable itself if it has that type.
Variable cast(const Variable& x, DType dtype, Location where = std::source_location::current());

/// As in ONNX, 0 keeps a size and -1 takes what is left.
Variable reshape(const Variable& x, const std::vector<int64_t>& shape,
                 Location where = std::source_location::current());
Variable transpose(const Variable& x, const std::vector<int64_t>& permutation,
                   Location where = std::source_location::current());
std::vector<Variable> split(const Variable& x, int64_t axis, const std::vector<int64_t>& sizes,
                            Location where = std::source_location::current());

/// 0, 1, 2 and so on for each place along an axis, as int64.
Variable positions(const Variable& x, int64_t axis = 1,
                   Location where = std::source_location::current());

/// [queries, keys]: 0 where a key's position is not after the query's, and far below zero
/// elsewhere.
Variable causal_mask(const Variable& query_positions, const Variable& key_positions, DType dtype,
                     Location where = std::source_location::current());

struct AttentionOptions {
  int64_t heads = 1;
  int64_t key_heads = 0;  ///< For grouped queries. 0 means as many as `heads`.

  /// For the scores, which are [batch, heads, queries, keys]. Floats are added to them; bools are
  /// true where a query may see a key.
  Variable mask;

  bool is_causal = false;      ///< The last query sees the last key.
  std::optional<float> scale;  ///< By default 1 / sqrt(size of a head).
  float soft_cap = 0;          ///< If it is not 0, a score x becomes cap * tanh(x / cap).
};

/// On [batch, length, heads * size]. The plugin is "ScaledDotProductAttention", which has no cap.
Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionOptions& options,
                   Location where = std::source_location::current());

/// Each is [batch, key heads, length, size].
struct KeyValueCache {
  Variable key;
  Variable value;
};

/// The inputs "past_key_values.N.key" and ".value", with the sizes "batch_size" and
/// "past_sequence_length".
KeyValueCache past_input(Network& network, int64_t layer, int64_t key_heads, int64_t head_size,
                         Location where = std::source_location::current());

/// The outputs "present.N.key" and ".value".
void mark_present(const KeyValueCache& present, int64_t layer,
                  Location where = std::source_location::current());

struct CachedAttention {
  Variable output;
  KeyValueCache present;
};

/// As `attention`, where the queries also see the keys and values of `past`.
CachedAttention cached_attention(const Variable& query, const Variable& key, const Variable& value,
                                 const KeyValueCache& past, const AttentionOptions& options,
                                 Location where = std::source_location::current());

// `padding_mask` is [batch, past + length], and is 0 at padding, wherever that lies. `tokens` is
// [batch, length, ...].

/// [batch, length]: how many real tokens come before each new one.
Variable token_positions(const Variable& padding_mask, const Variable& tokens,
                         Location where = std::source_location::current());

/// Bools of [batch, 1, length, past + length]: each token sees itself and the real ones before it,
/// or with a `window` only that many in all.
Variable decoder_mask(const Variable& padding_mask, const Variable& tokens, int64_t window = 0,
                      Location where = std::source_location::current());

/// The cosines and sines that all the layers of a model share.
struct RotaryTable {
  Variable cos;
  Variable sin;
  int64_t head_size = 0;  ///< If a head is wider than the table, the rest of it is not rotated.
};

/// theta^(-2i / head_size) for each pair i.
std::vector<double> rotary_frequencies(int64_t head_size, double theta = 10000);

/// `positions` is [length] or [batch, length]. The angles are computed in float32.
RotaryTable rotary_table(const Variable& positions, const std::vector<double>& frequencies,
                         DType dtype, Location where = std::source_location::current());

/// Rotates each head of [batch, length, heads * size], pairing its two halves as Llama does.
Variable rotary_embedding(const Variable& x, const RotaryTable& table,
                          Location where = std::source_location::current());

}  // namespace graftwork::layers
