#include "convert/rules.h"

namespace graftwork::convert {
namespace {

/// Gives the result, and the running mean and variance as they would be after this batch.
Exprs normalize_by_batch(const Call& call, const Expr& x, float epsilon) {
  Integers others = axes_between(0, x.rank());
  others.erase(others.begin() + 1);
  const Expr mean = reduce("ReduceMean", x, others, true);
  const Expr gap = x - mean;
  const Expr variance = reduce("ReduceMean", gap * gap, others, true);
  const Expr result =
      op("BatchNormalization", {x, call[1], call[2], as_vector(mean), as_vector(variance)},
         {{"epsilon", epsilon}});
  const Expr count = cast(as_scalar(op("Size", {x}) / size_of(x, 1)), x.dtype());
  const double share = call.number("exponential_avg_factor", 1);
  const auto blended = [&](const Expr& fresh, size_t slot) {
    return share == 1 ? fresh : call[slot] * (1 - share) + fresh * share;
  };
  return {result, blended(as_vector(mean), 3),
          blended(as_vector(variance) * count / maximum(count - 1, 1), 4)};
}

Results batch_norm(const Call& call) {
  const std::string format = call.text("data_format", "NHWC");
  const auto rank = std::ssize(format);
  const bool has_channels_last = !format.starts_with("NC");
  const float epsilon = call.number("epsilon", 1e-4F);
  const Expr x = cast(has_channels_last ? channels_first(call[0], rank) : call[0], call[1].dtype());
  Exprs results = call.flag("is_training", true)
                      ? normalize_by_batch(call, x, epsilon)
                      : Exprs{op("BatchNormalization", {x, call[1], call[2], call[3], call[4]},
                                 {{"epsilon", epsilon}}),
                              call[3], call[4]};
  results[0] = has_channels_last ? channels_last(results[0], rank) : results[0];
  return results;
}

Results global_batch_norm(const Call& call) {
  const Expr scale = op("Reciprocal", {op("Sqrt", {call[2] + call.number("variance_epsilon", 0)})});
  return (call[0] - call[1]) * (call.flag("scale_after_normalization") ? scale * call[4] : scale) +
         call[3];
}

Results local_response_norm(const Call& call) {
  const int64_t size = 2 * call.integer("depth_radius", 5) + 1;
  const float alpha = call.number("alpha", 1);
  const float beta = call.number("beta", 0.5F);
  if (alpha <= 0 || beta <= 0) {
    throw unsupported("has an alpha or a beta that is not positive, which ONNX Runtime refuses");
  }
  const Attributes attributes = {{"size", size},
                                 {"alpha", alpha * static_cast<float>(size)},
                                 {"beta", beta},
                                 {"bias", call.number("bias", 1)}};
  return channels_last(op("LRN", {channels_first(call[0], 4)}, attributes), 4);
}

}  // namespace

Family normalizations() {
  return {"Normalization",
          {
              {"BatchNormWithGlobalNormalization", global_batch_norm},
              {"FusedBatchNorm", batch_norm},
              {"FusedBatchNormV2", batch_norm},
              {"FusedBatchNormV3", batch_norm},
              {"LRN", local_response_norm},
          }};
}

}  // namespace graftwork::convert
