#include "graftwork/formats/onnx/save.h"

#include <atomic>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/load.h"
#include "graftwork/weights/prune.h"
#include "graftwork/weights/strip.h"
#include "helpers.h"

namespace graftwork::test {
namespace {

namespace fs = std::filesystem;

class CountingSource final : public ByteSource {
 public:
  using ByteSource::ByteSource;
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  void read_range(uint64_t /*offset*/, Bytes out) const override {
    std::ranges::fill(out, std::byte{1});
    bytes_read_ += out.size();
  }

  mutable std::atomic<uint64_t> bytes_read_ = 0;
};

Model linear_model(const Tensor& weight) {
  Model model = {.format_version = 8, .opsets = {{.version = 17}}};
  Graph& graph = *model.graph;
  graph.name = "linear";
  Value& input = graph.add_input("x", ValueType::tensor(DType::Float32, {1, weight.shape()[0]}));
  Value& matrix = graph.add_initializer("w", {.tensor = weight});
  graph.add_output(*graph.append({.type = "MatMul"}, {&input, &matrix}, {"y"}).outputs().front(),
                   ValueType::tensor(DType::Float32, {1, weight.shape()[1]}));
  return model;
}

class Save : public testing::Test {
 protected:
  const fs::path& folder() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

TEST(Laziness, PassesOnATerabyteReadAlmostNothing) {
  const auto source = std::make_shared<CountingSource>(uint64_t{1} << 40);
  const Tensor weight(DType::Float32, {1 << 19, 1 << 19}, source);
  Model pruned = linear_model(weight);
  EXPECT_EQ(prune(pruned).pruned.size(), 1);
  check_onnx(pruned);
  EXPECT_EQ(source->bytes_read(), 0);

  Model stripped = linear_model(weight);
  EXPECT_EQ(strip(stripped).stripped.size(), 1);
  EXPECT_LE(source->bytes_read(), 4096);
}

TEST_F(Save, AThrowFromTheProgressCallbackLeavesNoFile) {
  const Model model =
      linear_model({DType::Float32, {1024, 1024}, std::make_shared<CountingSource>(4 << 20)});
  const auto cancel = [](const Progress& progress) {
    if (progress.done > progress.total / 2) {
      throw Error(ErrorCode::Io, "cancelled");
    }
  };
  EXPECT_ERROR(save_onnx(model, folder() / "m.onnx", {.execution = {.on_progress = cancel}}),
               "cancelled");
  EXPECT_TRUE(fs::is_empty(folder()));
}

TEST_F(Save, AModelStaysReadableAfterItsFileIsReplaced) {
  const std::vector<double> numbers = {1, 2, 3, 4};
  Model built = linear_model(Tensor::from_numbers(DType::Float32, {4, 1}, numbers));
  const std::vector<std::string> words = {"a", "", "bc"};
  built.graph->add_initializer("words", {.tensor = Tensor::from_strings({3}, words)});
  const fs::path path = folder() / "m.onnx";
  save_onnx(built, path);

  Model model = load_onnx(path);
  const Tensor dense = model.graph->find_value("w")->initializer()->tensor;
  prune(model);
  save_onnx(model, path);
  save_onnx(model, path);

  const Model again = load_onnx(path);
  EXPECT_EQ(dense.leading_numbers(4), numbers);
  EXPECT_EQ(again.graph->find_value("w")->initializer()->tensor.leading_numbers(4),
            std::vector<double>({0, 0, 3, 4}));
  EXPECT_EQ(again.graph->find_value("words")->initializer()->tensor.leading_strings(3), words);
}

}  // namespace
}  // namespace graftwork::test
