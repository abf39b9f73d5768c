#include "draw/scene.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "draw/overview.h"
#include "graftwork/graph/copy.h"
#include "internal/analysis/shapes.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/plugin/nodes.h"
#include "internal/tensor/cast.h"

namespace graftwork::drawing {
namespace {

constexpr uint64_t kMostShownValues = 6;
constexpr size_t kMostDetails = 8;
constexpr size_t kMostShownOperators = 3;

std::string describe_values(const Tensor& tensor) {
  if (!tensor.is_readable() || tensor.element_count() > kMostShownValues ||
      !can_cast(tensor.dtype(), DType::Float64)) {
    return format_type(ValueType::tensor(tensor.dtype(), tensor.shape()));
  }
  const std::string values =
      fmt::format("{:.6g}", fmt::join(tensor.leading_numbers(kMostShownValues), ", "));
  return tensor.shape().empty() ? values : "[" + values + "]";
}

std::string list_commonest(const std::map<std::string, size_t>& counts) {
  std::vector<std::string> types;
  for (const auto& [type, count] : counts) {
    types.push_back(type);
  }
  std::ranges::stable_sort(types, std::greater<>(),
                           [&](const auto& type) { return counts.at(type); });
  if (types.size() > kMostShownOperators) {
    types.resize(kMostShownOperators);
    types.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(types, ", "));
}

class Composer {
 public:
  Composer(const Model& model, const DrawOptions& options)
      : model_(copy_model(model)), options_(&options) {
    scene_.title =
        model.origin.model_file ? model.origin.path().filename().string() : model.graph->name;
    if (model.dialect != Dialect::Onnx) {
      return;
    }
    try {
      sort_nodes(model_);
      types_ = infer_shapes(model_);
      list_weights();
    } catch (const Error& error) {
      scene_.warnings.push_back(fmt::format("some types and marks are missing: {}", error.what()));
    }
  }

  Scene compose(std::optional<size_t> box_limit) && {
    const std::vector<Placed> nodes = select_nodes(model_, *options_);
    depth_ = options_->depth;
    if (!depth_ && box_limit) {
      depth_ = depth_within(nodes, *box_limit);
      if (depth_) {
        scene_.warnings.push_back(
            fmt::format("the model has {}, so it is drawn with the option `depth={}`",
                        count_of(nodes.size(), "node"), *depth_));
      }
    }
    const std::vector<Seat> seats =
        depth_ ? seat_nodes(nodes, *depth_, [this](const Node& node) { return is_plumbing(node); })
               : std::vector<Seat>(nodes.size());
    for (size_t index = 0; index < nodes.size(); ++index) {
      add_node(nodes[index], seats[index]);
    }
    for (const auto& [box, counts] : operator_counts_) {
      scene_.boxes[box].title = list_commonest(counts);
    }
    for (const Placed& placed : nodes) {
      connect(placed);
    }
    add_outputs();
    for (Box& box : scene_.boxes) {
      finish(box);
    }
    if (depth_) {
      tighten_frames(scene_);
    }
    return std::move(scene_);
  }

 private:
  void list_weights() {
    std::set<std::string> stripped;
    for (const ConstantSite& site : all_constants(model_)) {
      if (site.constant->tensor.is_absent()) {
        stripped.insert(site.name);
      }
    }
    for (const SparsityReport::Weight& weight :
         measure_sparsity(model_, {options_->execution}).weights) {
      rows_.emplace(weight.tensor.name, scene_.weights.size());
      scene_.weights.push_back({weight, stripped.contains(weight.tensor.name)});
    }
  }

  std::optional<Tensor> constant_in(const Value& value) const {
    const Value* const shared =
        value.producer() != nullptr ? shared_weight_of(*value.producer()) : nullptr;
    return model_.dialect == Dialect::Onnx
               ? fixed_tensor(shared != nullptr ? *shared : value, model_)
               : tf::constant_value(&value);
  }

  bool is_plugin(const Node& node) const {
    return model_.dialect == Dialect::Onnx && graftwork::is_plugin(node, model_);
  }

  std::string type_of(const Value& value) const {
    if (model_.dialect == Dialect::TensorFlow) {
      const ValueType type = is_graph_output(value) ? declared_type(value) : tf::stated_type(value);
      return type.is_known() ? format_type(type) : "";
    }
    const ValueType inferred = types_ ? declarable(types_->fact(&value).type) : ValueType();
    const ValueType& type = inferred.is_known() ? inferred : declared_type(value);
    return type.is_known() ? format_type(type) : "";
  }

  size_t add_box(Box box) {
    scene_.boxes.push_back(std::move(box));
    return scene_.boxes.size() - 1;
  }

  /// It has no weight and no subgraph, as the nodes that work out shapes and masks.
  bool is_plumbing(const Node& node) const {
    const auto is_weight = [&](const Value* input) {
      const std::optional<Tensor> tensor = input != nullptr ? constant_in(*input) : std::nullopt;
      return tensor && tensor->element_count() > kMostShownValues &&
             (rows_.contains(input->name()) || model_.dialect != Dialect::Onnx);
    };
    return !is_plugin(node) && subgraphs_of(node).empty() &&
           std::ranges::none_of(node.inputs(), is_weight);
  }

  size_t box_for(const Placed& placed, const Seat& seat) {
    const Node& node = *placed.node;
    std::vector<std::string> path = placed.module;
    path.resize(std::min<size_t>(path.size(), depth_.value_or(SIZE_MAX)));
    std::vector<std::string> frames = path;
    frames.resize(std::min<size_t>(path.size(), depth_.value_or(SIZE_MAX) - 1));
    const std::string& name =
        node.name().empty() && node.output(0) != nullptr ? node.output(0)->name() : node.name();
    if (seat.kind == BoxKind::Operator) {
      const bool plugin = is_plugin(node);
      return add_box({.kind = plugin ? BoxKind::Plugin : BoxKind::Operator,
                      .name = name,
                      .title = plugin ? node.op.type + " (plugin)" : format_operator(node.op),
                      .module = std::move(frames),
                      .is_focus = placed.is_focus});
    }
    const auto [entry, is_new] = groups_.emplace(seat.id, scene_.boxes.size());
    if (is_new) {
      const bool is_run = seat.kind == BoxKind::Run;
      add_box({.kind = seat.kind,
               .name = is_run ? name : fmt::format("{}", fmt::join(path, "/")),
               .title = is_run ? "" : path.back(),
               .module = std::move(frames)});
    }
    if (seat.kind == BoxKind::Run) {
      ++operator_counts_[entry->second][format_operator(node.op)];
    }
    return entry->second;
  }

  void add_constant(const Value& value, const Tensor& tensor, size_t index) {
    Box& box = scene_.boxes[index];
    std::string detail = describe_values(tensor);
    if (const auto row = rows_.find(value.name()); row != rows_.end()) {
      WeightRow& weight = scene_.weights[row->second];
      box.weight_bytes += weight.box == index ? 0 : tensor.byte_size();
      weight.box = weight.box.value_or(index);
      box.has_two_four = box.has_two_four || weight.weight.is_two_four;
      box.members.push_back(value.name());
      detail += weight.weight.is_two_four ? " 2:4" : "";
    }
    box.has_stripped = box.has_stripped || tensor.is_absent();
    if (!box.is_group() && box.details.size() < kMostDetails) {
      box.details.push_back(detail + (tensor.is_absent() ? " stripped" : ""));
    }
  }

  void add_precision(const Node& node, size_t index) {
    const std::optional<PrecisionNote> note = precision_note_of(node);
    if (!note || is_quantization(node.op)) {
      return;
    }
    Box& box = scene_.boxes[index];
    box.precisions.insert(note->precision);
    box.error = std::max(box.error, note->error);
    const Value* weight = node.input(node.op.type.starts_with("Gather") ? 0 : 1);
    while (weight != nullptr && weight->producer() != nullptr && !constant_in(*weight)) {
      weight = weight->producer()->input(0);
    }
    if (weight == nullptr || !constant_in(*weight)) {
      return;
    }
    const Tensor codes = constant_in(*weight).value_or(Tensor());
    const auto [row, is_new] = rows_.emplace(weight->name(), scene_.weights.size());
    if (is_new) {
      scene_.weights.push_back(
          {{{weight->name(), codes.dtype(), codes.shape(), codes.byte_size()}}});
    }
    scene_.weights[row->second].box = index;
    scene_.weights[row->second].note = *note;
  }

  size_t segment_of(const Node& inner, const std::map<std::string, size_t>& segments) const {
    const Node* node = &inner;
    while (&node->graph() != model_.graph.get() && node->graph().owner() != nullptr) {
      node = node->graph().owner();
    }
    for (const Value* const output : node->outputs()) {
      if (output != nullptr && segments.contains(output->name())) {
        return segments.at(output->name());
      }
    }
    return kHost;
  }

  void add_node(const Placed& placed, const Seat& seat) {
    const Node& node = *placed.node;
    const size_t index = boxes_[&node] = box_for(placed, seat);
    for (const Value* const input : node.inputs()) {
      if (const auto tensor = input != nullptr ? constant_in(*input) : std::nullopt) {
        add_constant(*input, *tensor, index);
      }
    }
    add_precision(node, index);
    Box& box = scene_.boxes[index];
    ++box.node_count;
    box.members.push_back(node.name());
    for (const Value* const output : node.outputs()) {
      box.members.push_back(output != nullptr ? output->name() : "");
    }
    if (options_->segments) {
      box.segments.insert(segment_of(node, *options_->segments));
    }
    if (box.kind == BoxKind::Module && is_plugin(node) && box.details.empty()) {
      box.details.emplace_back("has plugins");
    }
  }

  /// An input gets a box when it is first read, and so does what comes from a node that is not
  /// drawn.
  std::optional<size_t> source_of(const Value& value, const Placed* reader) {
    if (const auto drawn = boxes_.find(value.producer()); drawn != boxes_.end()) {
      return drawn->second;
    }
    if (constant_in(value) || value.sparse_initializer() != nullptr) {
      return std::nullopt;
    }
    const bool is_of_a_body =
        reader != nullptr && value.is_input() && value.graph().owner() != nullptr;
    if (is_of_a_body && scene_.boxes[boxes_.at(reader->node)].kind == BoxKind::Module) {
      return std::nullopt;
    }
    const auto [entry, is_new] = ports_.emplace(&value, scene_.boxes.size());
    if (is_new) {
      add_box({.kind = BoxKind::Port,
               .name = value.name(),
               .title = value.name(),
               .module = is_of_a_body ? scene_.boxes[boxes_.at(reader->node)].module
                                      : std::vector<std::string>()});
    }
    return entry->second;
  }

  void add_edge(std::optional<size_t> from, size_t to, const std::string& label) {
    if (!from || from == to) {
      return;
    }
    const auto [entry, is_new] = drawn_edges_.emplace(std::pair(*from, to), scene_.edges.size());
    if (is_new) {
      scene_.edges.push_back({*from, to});
    }
    // A mask that every layer reads is labelled once.
    const bool is_repeat = scene_.boxes[to].is_group() && !labelled_.emplace(*from, label).second;
    std::vector<std::string>& labels = scene_.edges[entry->second].labels;
    if (!is_repeat && !label.empty() && std::ranges::count(labels, label) == 0) {
      labels.push_back(label);
    }
  }

  void connect(const Placed& placed) {
    const size_t box = boxes_.at(placed.node);
    for (const Value* const input : placed.node->inputs()) {
      if (input != nullptr) {
        add_edge(source_of(*input, &placed), box, type_of(*input));
      }
    }
    for (const Node* const earlier : placed.node->control_inputs()) {
      if (const auto drawn = boxes_.find(earlier); drawn != boxes_.end()) {
        add_edge(drawn->second, box, "after");
      }
    }
    for (const Graph* const body : subgraphs_of(*placed.node)) {
      for (const Value* const output : body->outputs()) {
        if (const auto drawn = boxes_.find(output->producer()); drawn != boxes_.end()) {
          add_edge(drawn->second, box, type_of(*output));
        }
      }
    }
  }

  void add_outputs() {
    for (const Value* const output : model_.graph->outputs()) {
      if (options_->around.empty() || boxes_.contains(output->producer())) {
        const std::optional<size_t> source = source_of(*output, nullptr);
        add_edge(source,
                 add_box({.kind = BoxKind::Port, .name = output->name(), .title = output->name()}),
                 type_of(*output));
      }
    }
    for (const Value* const input : model_.graph->inputs()) {
      if (options_->around.empty()) {
        source_of(*input, nullptr);
      }
    }
  }

  static void finish(Box& box) {
    std::vector<std::string> places;
    for (const size_t segment : box.segments) {
      places.push_back(segment == kHost ? "host" : fmt::format("segment-{}", segment));
    }
    if (!places.empty()) {
      places.resize(std::min(places.size(), kMostDetails));
      box.details.push_back(fmt::format("{}", fmt::join(places, ", ")));
    }
    if (!box.precisions.empty()) {
      box.details.push_back(fmt::format("{}", fmt::join(box.precisions, ", ")));
    }
    if (box.error) {
      box.details.push_back(
          fmt::format("error {}{:.2f}%", box.is_group() ? "up to " : "", 100 * *box.error));
    }
    if (!box.is_group()) {
      return;
    }
    std::string summary = count_of(box.node_count, "node");
    summary += box.weight_bytes != 0 ? ", " + format_bytes(box.weight_bytes) : "";
    summary += box.has_two_four ? ", 2:4" : "";
    box.details.insert(box.details.begin(), summary + (box.has_stripped ? ", stripped" : ""));
  }

  Model model_;
  const DrawOptions* options_;
  std::unique_ptr<Inference> types_;
  std::optional<uint64_t> depth_;
  Scene scene_;
  std::map<std::string, size_t> rows_;
  std::unordered_map<const Node*, size_t> boxes_;
  std::unordered_map<const Value*, size_t> ports_;
  std::map<size_t, size_t> groups_;  ///< Boxes, by the id of their seat.
  std::map<size_t, std::map<std::string, size_t>> operator_counts_;  ///< By the box of a run.
  std::map<std::pair<size_t, size_t>, size_t> drawn_edges_;
  std::set<std::pair<size_t, std::string>> labelled_;
};

}  // namespace

Scene compose_scene(const Model& model, const DrawOptions& options,
                    std::optional<size_t> box_limit) {
  return Composer(model, options).compose(box_limit);
}

}  // namespace graftwork::drawing
