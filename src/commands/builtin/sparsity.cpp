#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/registry.h"
#include "graftwork/sparse/dense_view.h"
#include "graftwork/weights/checkpoint.h"

namespace graftwork::commands {
namespace {

Json weight_to_json(const SparsityReport::Weight& weight) {
  const bool blocked = weight.obstacle != Obstacle::None;
  Json entry = to_json(weight.tensor);
  entry["axis"] = or_null(weight.axis);
  entry["zero_share"] = or_null(weight.zero_share);
  entry["is_2_4"] = weight.is_two_four;
  entry["obstacle"] = blocked ? Json(name_of(weight.obstacle)) : Json();
  entry["reason"] = blocked ? Json(weight.reason) : Json();
  entry["likely_to_gain"] = weight.hindrance.empty();
  entry["hindrance"] = weight.hindrance.empty() ? Json() : Json(weight.hindrance);
  return entry;
}

Text::Row weight_to_row(const SparsityReport::Weight& weight) {
  Text::Row row = to_row(weight.tensor);
  row.push_back(weight.zero_share ? fmt::format("{:5.1f}%", 100 * *weight.zero_share) : "     -");
  if (weight.obstacle != Obstacle::None) {
    return concatenated(row, {"no: " + weight.reason});
  }
  return concatenated(row, {weight.is_two_four ? "yes" : "no",
                            weight.hindrance.empty() ? "yes" : "no: " + weight.hindrance});
}

class SparsityCommand final : public Command {
 public:
  Options options() override { return input_.options(); }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const SparsityOptions options = {.execution = context.execution()};
    const SparsityReport result = input_.is_checkpoint()
                                      ? measure_sparsity(open_dense(input_.source.path), options)
                                      : measure_sparsity(input_.load(), options);
    Report report = input_.start_report();
    auto& [document, text, warnings] = report;
    document["weights"] = Json::array();
    std::vector<Text::Row> rows = {
        {"weight", "type", "zeros", "2:4", "likely to gain on TensorRT"}};
    uint64_t gaining = 0;
    uint64_t sparse = 0;
    uint64_t prunable = 0;
    for (const SparsityReport::Weight& weight : result.weights) {
      document["weights"].push_back(weight_to_json(weight));
      rows.push_back(weight_to_row(weight));
      gaining += weight.hindrance.empty() ? 1 : 0;
      sparse += weight.is_two_four ? 1 : 0;
      prunable += !weight.is_two_four && weight.obstacle == Obstacle::None ? 1 : 0;
    }
    text.table(rows);
    text.line(fmt::format("Of {}: {} valid 2:4, {} more that prune would make so",
                          count_weights(result.weights), sparse, prunable));
    text.line(fmt::format("Likely to gain on TensorRT, by rules of thumb: {}", gaining));
    return {std::move(report)};
  }

 private:
  ModelInput input_{ModelInput::Formats::Onnx};
};

}  // namespace

void register_sparsity(Registry& registry) {
  registry.add<SparsityCommand>(
      {.name = "sparsity",
       .summary = "Show each weight's share of zeros and whether it is 2:4",
       .example = "graftwork sparsity pruned.onnx",
       .polygraphy_spelling = "inspect sparsity"});
}

}  // namespace graftwork::commands
