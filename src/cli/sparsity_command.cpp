#include <fmt/format.h>

#include "cli/model_io.h"
#include "graftwork/weights/checkpoint.h"

namespace graftwork::cli {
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

class SparsityCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"sparsity",
            "Show each weight's share of zeros and whether it is 2:4",
            "graftwork sparsity pruned.onnx",
            {"inspect", "sparsity"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(ReadingCommand::arguments(), {console().threads_argument()});
  }

  void run() override {
    const SparsityOptions options = {.execution = console().execution()};
    const SparsityReport report = input_is_checkpoint()
                                      ? measure_sparsity(open_dense(input()), options)
                                      : measure_sparsity(load(), options);
    Json document = {{"input", input()}, {"weights", Json::array()}};
    std::vector<Text::Row> rows = {
        {"weight", "type", "zeros", "2:4", "likely to gain on TensorRT"}};
    uint64_t gaining = 0;
    uint64_t sparse = 0;
    uint64_t prunable = 0;
    for (const SparsityReport::Weight& weight : report.weights) {
      document["weights"].push_back(weight_to_json(weight));
      rows.push_back(weight_to_row(weight));
      gaining += weight.hindrance.empty() ? 1 : 0;
      sparse += weight.is_two_four ? 1 : 0;
      prunable += !weight.is_two_four && weight.obstacle == Obstacle::None ? 1 : 0;
    }
    Text text;
    text.table(rows);
    text.line(fmt::format("Of {}: {} valid 2:4, {} more that prune would make so",
                          count_weights(report.weights), sparse, prunable));
    text.line(fmt::format("Likely to gain on TensorRT, by rules of thumb: {}", gaining));
    console().report(std::move(document), text, {});
  }
};

}  // namespace

std::unique_ptr<Command> make_sparsity_command(Console& console) {
  return std::make_unique<SparsityCommand>(console);
}

}  // namespace graftwork::cli
