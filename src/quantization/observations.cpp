#include "quantization/observations.h"

#include "internal/analysis/shapes.h"
#include "internal/analysis/weights.h"
#include "internal/rewrite/operators.h"

namespace graftwork::quantization {

using namespace rewrite;

namespace {

bool is_in_main_graph(const Value* value) { return value->graph().parent() == nullptr; }

Channels channels_of(const Weight& weight, const Weight::Use& use) {
  if (weight.kind == Kind::Product && sums_last_axis(*use.node, 0)) {
    return Channels::LastAxis;
  }
  return weight.kind == Kind::Convolution && is_in_main_graph(use.input) ? Channels::SecondAxis
                                                                         : Channels::None;
}

/// Leads the values of subgraphs out to the main graph, where they can be watched.
class Exposer {
 public:
  explicit Exposer(Model& model)
      : facts_(infer_shapes(model)),
        names_(model),
        builder_(model, *facts_, [this](const std::string& name) { return names_.fresh(name); }) {}

  /// All that the value holds in one run, as rows of that width.
  Value* expose(Value* value, int64_t width) {
    if (is_in_main_graph(value)) {
      return value;
    }
    width_ = width;
    builder_.set_insertion_point(value->graph());
    Value* rows = as_rows(cast(builder_.expr(value), DType::Float32));
    while (!is_in_main_graph(rows)) {
      Node& owner = *rows->graph().owner();
      if (owner.is("If")) {
        rows = out_of_branch(owner, *rows);
      } else if (owner.is("Loop")) {
        rows = out_of_loop(owner, *rows);
      } else if (owner.is("Scan")) {
        rows = out_of_scan(owner, *rows);
      } else {
        return nullptr;
      }
    }
    return rows;
  }

 private:
  ValueType rows_type() const {
    return {.dtype = DType::Float32, .shape = std::vector<Dimension>{{}, {.size = width_}}};
  }

  Value* as_rows(const Expr& x) { return op("Reshape", {x, x.ints({-1, width_})}).value(); }

  Expr no_rows() {
    return builder_.constant(Tensor::from_numbers(DType::Float32, {0, width_}, {}));
  }

  /// The outputs from that slot on move up.
  Value* add_result(Node& owner, size_t slot, const ValueType& type) {
    for (size_t later = owner.outputs().size(); later > slot; --later) {
      Value* const moved = owner.output(later - 1);
      owner.set_output(later - 1, nullptr);
      owner.set_output(later, moved);
    }
    Value& result = owner.graph().add_value(names_.fresh("watched"));
    owner.set_output(slot, &result);
    facts_->assume(result, type);
    return &result;
  }

  Value* out_of_branch(Node& owner, Value& rows) {
    const size_t slot = rows.graph().outputs().size();
    for (Graph* const branch : subgraphs_of(owner)) {
      builder_.set_insertion_point(*branch);
      branch->add_output(branch == &rows.graph() ? rows : *op("Identity", {no_rows()}).value(),
                         rows_type());
    }
    return add_result(owner, slot, rows_type());
  }

  /// As one more carried value, since the iterations' sizes may differ.
  Value* out_of_loop(Node& owner, Value& rows) {
    Graph& body = rows.graph();
    const size_t carried = body.inputs().size() - 2;
    builder_.set_insertion_point(owner.graph(), &owner);
    owner.set_input(carried + 2, no_rows().value());
    Value& so_far = body.add_input(names_.fresh("watched"), rows_type());
    facts_->assume(so_far, rows_type());
    builder_.set_insertion_point(body);
    Value* const all = concat({builder_.expr(&so_far), builder_.expr(&rows)}).value();
    std::vector<std::pair<Value*, ValueType>> outputs;
    for (Value* const output : body.outputs()) {
      outputs.emplace_back(output, body.output_type(outputs.size()));
    }
    outputs.emplace(outputs.begin() + static_cast<ptrdiff_t>(carried) + 1, all, rows_type());
    body.clear_outputs();
    for (const auto& [output, type] : outputs) {
      body.add_output(*output, type);
    }
    return add_result(owner, carried, rows_type());
  }

  Value* out_of_scan(Node& owner, Value& rows) {
    const size_t slot = rows.graph().outputs().size();
    rows.graph().add_output(rows, rows_type());
    for (const char* const name : {"scan_output_axes", "scan_output_directions"}) {
      if (Shape list = owner.attribute_or(name, Shape()); !list.empty()) {
        list.push_back(0);
        owner.set_attribute({name, list});
      }
    }
    builder_.set_insertion_point(owner.graph());
    return as_rows(builder_.expr(add_result(owner, slot, {.dtype = DType::Float32})));
  }

  std::unique_ptr<Inference> facts_;
  NameSupply names_;
  Builder builder_;
  int64_t width_ = 1;
};

}  // namespace

void Observations::watch(const Value* value, Channels channels, bool wants_histogram, int64_t width,
                         Floats multipliers) {
  if (channels == Channels::None && places_.contains({value, Channels::SecondAxis})) {
    channels = Channels::SecondAxis;
  }
  const auto [place, is_new] = places_.try_emplace({value, channels}, entries_.size());
  if (is_new) {
    entries_.push_back({value, {nullptr, channels, false, std::move(multipliers)}, width});
  }
  entries_[place->second].watch.wants_histogram |= wants_histogram;
}

void Observations::watch_input(const Weight& weight, const Weight::Use& use, bool wants_histogram) {
  const Channels channels = channels_of(weight, use);
  watch(use.input, channels, wants_histogram, channels == Channels::LastAxis ? weight.width() : 1);
}

void Observations::gather(const Model& model, std::span<const calibration::Batch> batches,
                          const CalibrationOptions& options, std::vector<std::string>& warnings) {
  if (entries_.empty()) {
    return;
  }
  Twin twin(model);
  Exposer exposer(twin.model);
  std::vector<calibration::Watch> watches;
  for (Entry& entry : entries_) {
    entry.watch.value = exposer.expose(twin.values.at(entry.value), entry.width);
    if (entry.watch.value != nullptr) {
      watches.push_back(entry.watch);
    }
  }
  std::vector<Observation> seen = observe(twin.model, batches, watches, options, warnings);
  for (auto next = seen.begin(); const Entry& entry : entries_) {
    observations_.push_back(entry.watch.value != nullptr ? std::move(*next++) : Observation());
  }
}

const Observation* Observations::of(const Value* value, Channels channels) const {
  const auto place = places_.find({value, channels});
  return place != places_.end() ? &observations_.at(place->second) : nullptr;
}

const Observation* Observations::of(const Value* value) const {
  const Observation* const by_channel = of(value, Channels::SecondAxis);
  return by_channel != nullptr ? by_channel : of(value, Channels::None);
}

const Observation* Observations::of_input(const Weight& weight, const Weight::Use& use) const {
  const Channels channels = channels_of(weight, use);
  return channels == Channels::LastAxis ? of(use.input, channels) : of(use.input);
}

}  // namespace graftwork::quantization
