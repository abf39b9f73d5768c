#include "graftwork/graph/hash.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "internal/base/parallel.h"
#include "internal/base/scratch.h"

namespace graftwork {
namespace {

constexpr uint64_t kChunkBytes = uint64_t{512} << 10;
constexpr uint64_t kLongestListOfAxes = 8;  // A longer int32 vector may be a quantized bias.
constexpr uint64_t kLargestSetting = uint64_t{64} << 10;

class Sha256 {
 public:
  using Digest = std::array<unsigned char, 32>;

  Sha256() {
    if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
      throw Error(ErrorCode::Unsupported, "OpenSSL offers no SHA-256");
    }
  }

  void add_bytes(ConstBytes bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }
  void add(uint64_t number) { add_bytes(std::as_bytes(std::span(&number, 1))); }

  /// With its length, so that no two sequences of items give the same bytes.
  void add(std::string_view text) {
    add(text.size());
    add_bytes(bytes_of(text));
  }

  Digest finish() {
    Digest digest{};
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return digest;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

bool is_setting(const Tensor& tensor, const Value* value) {
  const auto is_scale = [](const Use& use) {
    return use.slot != 0 && (use.node->is("Resize") || use.node->is("Upsample"));
  };
  return tensor.byte_size() <= kLargestSetting &&
         (tensor.shape().empty() ||
          (tensor.dtype() == DType::Int32 && tensor.element_count() <= kLongestListOfAxes) ||
          tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Bool ||
          (value != nullptr && std::ranges::any_of(value->uses(), is_scale)));
}

/// The nodes as a search from the outputs finishes them, which no renaming or reordering changes.
/// Those that lead to no output come last.
std::vector<const Node*> canonical_order(const Graph& graph) {
  std::vector<const Node*> roots;
  for (const Value* const output : graph.outputs()) {
    roots.push_back(output->producer());
  }
  for (const Node& node : graph.nodes()) {
    roots.push_back(&node);
  }
  std::vector<const Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<const Node*, bool>> pending;  // Each with whether its sources are done.
  for (const Node* const root : roots) {
    pending.emplace_back(root, false);
    while (!pending.empty()) {
      const auto [node, is_ready] = pending.back();
      pending.pop_back();
      if (is_ready) {
        order.push_back(node);
      } else if (node != nullptr && &node->graph() == &graph && seen.insert(node).second) {
        pending.emplace_back(node, true);
        for (const Value* const value : values_read_by(*node)) {
          pending.emplace_back(value->producer(), false);
        }
      }
    }
  }
  return order;
}

class ModelHasher {
 public:
  explicit ModelHasher(const HashOptions& options) : options_(&options) {}

  std::string hash(const Model& model) {
    add_opsets(model.opsets);
    add_graph(*model.graph);
    for (const auto& [id, function] : function_table(model)) {
      add_operator(id);
      add_opsets(function->opsets);
      add_attributes(function->defaults, nullptr);
      add_graph(*function->body);
    }
    for (const Sha256::Digest& digest : hash_tensors()) {
      sha_.add_bytes(std::as_bytes(std::span(digest)));
    }
    return fmt::format("{:02x}", fmt::join(sha_.finish(), ""));
  }

 private:
  std::vector<Sha256::Digest> hash_tensors() const {
    std::vector<Sha256::Digest> digests(tensors_.size());
    parallel_for(tensors_.size(), options_->execution, [&](uint64_t index) {
      const Tensor& tensor = tensors_[index];
      Sha256 sha;
      for (uint64_t offset = 0; !tensor.is_absent() && offset < tensor.byte_size();
           offset += kChunkBytes) {
        const Scratch chunk(std::min(kChunkBytes, tensor.byte_size() - offset));
        tensor.source()->read(offset, chunk.bytes());
        sha.add_bytes(chunk.bytes());
      }
      digests[index] = sha.finish();
    });
    return digests;
  }

  void add_opsets(const std::vector<Opset>& opsets) {
    std::map<std::string, int64_t> versions;
    for (const Opset& opset : opsets) {
      versions.emplace(is_default_domain(opset.domain) ? "" : opset.domain, opset.version);
    }
    sha_.add(fmt::format("{}", versions));
  }

  void add_operator(const Operator& op) {
    sha_.add(format_operator(op));
    sha_.add(op.overload);
  }

  /// A dimension's name counts only by which others share it.
  void add_type(ValueType type) {
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      std::string& symbol = (*type.shape)[axis].symbol;
      symbol = symbol.empty()
                   ? ""
                   : fmt::format("#{}", symbols_.emplace(symbol, symbols_.size()).first->second);
    }
    sha_.add(format_type(type));
  }

  void add_tensor(const Tensor& tensor, bool values_count) {
    add_type(ValueType::tensor(tensor.dtype(), tensor.shape()));
    if (options_->with_weights || (values_count && tensor.is_readable())) {
      tensors_.push_back(tensor);
    }
  }

  void add_sparse(const SparseConstant& sparse) {
    sha_.add(format_shape(sparse.shape));
    add_tensor(sparse.values.tensor, false);
    add_tensor(sparse.indices.tensor, false);
  }

  /// A value goes by the order in which it is first met.
  void add_value(const Value* value) {
    const auto [entry, is_new] = numbers_.emplace(value, numbers_.size());
    sha_.add(entry->second);
    if (is_new && value->initializer() != nullptr) {
      add_tensor(value->initializer()->tensor, is_setting(value->initializer()->tensor, value));
    } else if (is_new && value->sparse_initializer() != nullptr) {
      add_sparse(*value->sparse_initializer());
    }
  }

  void add_values(std::span<Value* const> values) {
    sha_.add(values.size());
    for (const Value* const value : values) {
      add_value(value);
    }
  }

  void add_attributes(std::span<const Attribute> attributes, const Value* constant_output) {
    std::map<std::string_view, const Attribute*> by_name;
    for (const Attribute& attribute : attributes) {
      by_name.emplace(attribute.name, &attribute);
    }
    sha_.add(by_name.size());
    for (const auto& [name, attribute] : by_name) {
      sha_.add(name);
      sha_.add(attribute->value.index());
      sha_.add(fmt::format("{}{}{}{}", attribute->reference, attribute->all<float>(),
                           attribute->all<int64_t>(), attribute->all<std::string>()));
      if (attribute->reference.empty() && attribute->get<std::monostate>() != nullptr) {
        sha_.add(attribute->unmodelled);
      }
      for (const Constant& constant : attribute->all<Constant>()) {
        add_tensor(constant.tensor, constant_output != nullptr
                                        ? is_setting(constant.tensor, constant_output)
                                        : constant.tensor.element_count() == 1);
      }
      for (const SparseConstantPtr& sparse : attribute->all<SparseConstantPtr>()) {
        add_sparse(*sparse);
      }
      for (const Graph* const graph : attribute->all<Graph*>()) {
        add_graph(*graph);
      }
    }
  }

  void add_graph(const Graph& graph) {
    add_values(graph.inputs());
    for (const Value* const input : graph.inputs()) {
      add_type(input->type);
    }
    sha_.add(graph.node_count());
    for (const Node* const node : canonical_order(graph)) {
      add_operator(node->op);
      add_values(node->inputs());
      add_values(node->outputs());
      add_attributes(node->attributes(), node->is("Constant") ? node->output(0) : nullptr);
    }
    add_values(graph.outputs());
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      add_type(graph.output_type(index));
    }
  }

  const HashOptions* options_;
  Sha256 sha_;
  std::unordered_map<const Value*, uint64_t> numbers_ = {{nullptr, 0}};
  std::unordered_map<std::string, size_t> symbols_;
  std::vector<Tensor> tensors_;  ///< Those whose values count.
};

}  // namespace

std::string structural_hash(const Model& model, const HashOptions& options) {
  return ModelHasher(options).hash(model);
}

}  // namespace graftwork
