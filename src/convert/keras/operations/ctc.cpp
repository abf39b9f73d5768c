// Connectionist temporal classification: its loss, and its greedy decoding.

#include "convert/control_flow.h"
#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

constexpr double kImpossible = -1e30;

// TensorFlow's log of 0 at the end, which decides the loss of labels that do not fit the frames.
constexpr double kUnlikelyEnd = -706.8936;

/// [batch, steps]: whether each is within its row's length.
Expr is_within(const Expr& x, const Expr& lengths) {
  return positions(x) < unsqueeze(as_int64(lengths), {1});
}

Expr differs_from_last(const Expr& labels) {
  return equal(positions(labels), 0) |
         !equal(labels, slice(convert::pad_axis(labels, 1, 1, 0), 1, 0, -1));
}

/// Each row's kept labels, and then the filler.
Expr moved_to_front(const Expr& labels, const Expr& is_kept, double filler) {
  const Expr ranks = where(is_kept, positions(labels), size_of(labels, 1));
  const Expr order = ops("TopK", 2, {ranks, size_of(labels, 1)}, {{"largest", 0}}).back();
  return op("GatherElements", {where(is_kept, labels, filler), order}, {{"axis", 1}});
}

Expr blank_of(Called call, const Expr& scores) {
  return op("Mod", {scores.scalar(call.integer("mask_index blank_index", 0)), size_of(scores, 2)});
}

/// [1, batch, steps], filled up with -1, and each one's score.
Outputs decoded(Called call) {
  if (call.text("strategy", "greedy") != "greedy") {
    throw bad_setting("strategy", call.setting("strategy"));
  }
  call.setting("beam_width");
  call.setting("top_paths");
  const Expr scores = call.floats();
  const Expr best = op("ArgMax", {scores}, {{"axis", 2}, {"keepdims", 0}});
  const Expr is_read = is_within(scores, call.tensor(1, "sequence_lengths"));
  Expr is_kept = is_read & !equal(best, blank_of(call, scores));
  if (call.flag("merge_repeated", true)) {
    is_kept = is_kept & differs_from_last(best);
  }
  return Exprs{
      unsqueeze(cast(moved_to_front(best, is_kept, -1), DType::Int32), {0}),
      -reduce("ReduceSum", where(is_read, reduce("ReduceMax", scores, {2}), 0), {1}, true)};
}

Outputs without_repeats(Called call) {
  const Expr labels = call.tensor();
  const Expr lengths = call.tensor(1, "seq_length");
  const Expr is_kept = is_within(labels, lengths) & differs_from_last(labels);
  const Expr counts = reduce("ReduceSum", as_int64(is_kept), {1});
  return Exprs{
      gather(moved_to_front(labels, is_kept, 0), iota(reduce("ReduceMax", counts, {0})), 1),
      cast(counts, lengths.dtype())};
}

/// The forward algorithm. Its states are a start and then each label, each followed by a blank.
Outputs alignment_loss(Called call) {
  const Expr logits = call.floats(1, "output logits");
  const bool is_time_major = call.flag("logits_time_major", call.is_from_tensorflow());
  const Expr logs = op("LogSoftmax", {is_time_major ? swapped(logits, 0, 1) : logits});
  const Expr blank = blank_of(call, logs);
  const Expr given = as_int64(call.tensor(0, "target labels"));
  const Expr lengths = as_int64(call.tensor(2, "target_length label_length"));
  const Expr labels = convert::pad_axis(where(is_within(given, lengths), given, blank), 1, 1, 0);
  const Expr states = iota(2 * size_of(labels, 1));
  const Expr is_label = equal(states / 2 * 2, states);
  const Expr classes = where(is_label, gather(labels, states / 2, 1), blank);
  const Expr may_skip =
      is_label & (gather(differs_from_last(labels), states / 2, 1) | equal(states, 2));
  const Expr is_read = is_within(logs, call.tensor(3, "output_length logit_length"));
  const auto step = [&](const Expr& time, const Exprs& state) {
    const auto from = [&](double back, const Expr& is_allowed) {
      const Expr earlier = gather(state[0], maximum(states - back, 0), 1);
      return unsqueeze(where(is_allowed, earlier, kImpossible), {2});
    };
    const Expr ways =
        concat({from(0, states > 0), from(1, states > 0), from(2, may_skip & (states > 0))}, 2);
    const Expr emitted = op("GatherElements", {gather(logs, time, 1), classes}, {{"axis", 1}});
    return Exprs{where(gather(is_read, as_vector(time), 1),
                       reduce("ReduceLogSumExp", ways, {2}) + emitted, state[0])};
  };
  const Expr start = expand(cast(states > 0, logs.dtype()) * kImpossible, shape_of(classes));
  const Expr last = convert::make_for(size_of(logs, 1), {start}, step).front();
  const Expr is_end = equal(states / 2, unsqueeze(lengths, {1}));
  return -reduce("ReduceLogSumExp", where(is_end, last, last + kUnlikelyEnd), {1});
}

}  // namespace

Rules ctc_operations() {
  return {
      operation("ops.CTCDecode", decoded),
      operation("ops.CTCLoss tf.nn.ctc_loss", alignment_loss),
      operation("tf.nn.collapse_repeated", without_repeats),
  };
}

}  // namespace graftwork::keras
