// Building, naming, parameters, plugins and profiles. Results come from ONNX Runtime.

#include <fmt/format.h>

#include <thread>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/formats/onnx/load.h"
#include "graftwork/network/layers.h"
#include "graftwork/runtime/compare.h"
#include "graftwork/runtime/runner.h"
#include "graftwork/tensor/measure.h"
#include "graftwork/weights/reconstruct.h"
#include "helpers.h"
#include "internal/formats/onnx/notes.h"

namespace graftwork {
namespace {

using namespace layers;
using Numbers = std::vector<double>;
using Variables = Network::Variables;

constexpr DType kFloat = DType::Float32;

Tensor floats(const Shape& shape, const Numbers& values) {
  return Tensor::from_numbers(kFloat, shape, values);
}

Numbers run(const Network& network, const Sample& inputs) {
  const Model model = network.to_model();
  check_onnx(model);
  return Runner(model, {}).run(inputs).outputs.at(0).tensor.leading_numbers(SIZE_MAX);
}

Network block(int64_t opset = 22, const std::vector<std::string>& plugins = {}) {
  Network network({.opset = opset});
  for (const std::string& name : plugins) {
    network.enable_plugin(name);
  }
  Variable x = network.input("x", kFloat, {"batch", "length", 8});
  for (const char* const name : {"layers/0", "layers/1"}) {
    const auto scope = network.module(name);
    const Variable normal = rms_norm(layer_norm(x, "ln"), "rms");
    x = x + attention(linear(normal, "q", 8), normal, gelu(silu(gelu_tanh(normal))),
                      {.heads = 2, .is_causal = true});
  }
  network.mark_output(x, "y");
  return network;
}

TEST(Network, InfersTypesAndComputes) {
  Network network;
  const Variable x = network.input("x", kFloat, {"batch", 2});
  const Variable y = 1 - linear(-x * 2, "fc", 3) / 4;
  EXPECT_EQ(format_type(y.type()), "float32 [batch, 3]");
  EXPECT_EQ(network.mark_output(y, "y", DType::Float64).producer().value().op().type, "Cast");
  network.bind(
      {{"fc.weight", floats({3, 2}, {1, 0, 0, 1, 1, 1})}, {"fc.bias", floats({3}, {0, 0, 4})}});
  EXPECT_EQ(run(network, {{"x", floats({1, 2}, {2, 4})}}), Numbers({2, 3, 3}));
}

TEST(Network, AMistakeIsReportedAtTheUsersLineAndLeavesNoTrace) {
  Network network;
  const Variable x = network.input("x", kFloat, {2, 3});
  const Variable half = network.input("half", DType::Float16, {2, 3});
  const auto here = [](int line) { return fmt::format("network_test.cpp:{}: ", line); };
  EXPECT_ERROR(x + half, here(__LINE__) + "layer 'Add_0': mixes float32 'x' with float16 'half'");
  EXPECT_ERROR(matmul(x, x), here(__LINE__));
  EXPECT_ERROR(reshape(x, {4, 2}), here(__LINE__));
  EXPECT_ERROR(gelu(cast(x, DType::Int32)), here(__LINE__));
  EXPECT_ERROR(network.op("Relu", {x}, {{"alpha", 1.0F}}), "alpha");
  EXPECT_ERROR(network.op("Nonsense", {x}), "add_plugin");
  EXPECT_ERROR(network.input("x", kFloat, {}), "is taken");
  EXPECT_ERROR(Network().op("Relu", {x}), "another network");
  const int line = __LINE__ + 1;
  const Layer sum = (x + x).producer().value();
  EXPECT_EQ(sum.name(), "Add_0");
  EXPECT_EQ(network.layers().size(), 2);
  network.mark_output(sum.output(), "y");
  EXPECT_EQ(notes_of(*network.to_model().graph->find_node("Add_0")).at("metadata graftwork.source"),
            fmt::format("network_test.cpp:{}", line));
}

TEST(Network, WhatWouldSilentlyGoWrongIsRefused) {
  Network network;
  const Variable x = network.input("x", DType::Float16, {1, 3, 2, 2});
  const auto half = network.with_dtype(DType::Float16);
  EXPECT_ERROR(x * Variable(), "is empty");
  EXPECT_ERROR(x + 1e-12, "would not survive");
  EXPECT_ERROR(conv(x, "conv", 4, {.kernel = 5}), "larger than");
  EXPECT_ERROR(network.op("Conv", {x, network.parameter("w", {4, 5, 1, 1})}), "channels");
  EXPECT_ERROR(transpose(x, {0}), "perm");
  network.enable_plugin("Twice");
  const auto twice = [&] { return Variables(2, relu(x)); };
  EXPECT_ERROR(network.plugin_or({.name = "Twice"}, {x}, twice), "once");
}

TEST(Network, ScopesNameLayersAndEndWithAnException) {
  Network network;
  const Variable x = network.input("x", kFloat, {2, 2});
  const auto outer = network.module("model/layers/0");
  const auto fail_inside = [&] {
    const auto inner = network.module("attention");
    const auto half = network.with_dtype(DType::Float16);
    EXPECT_EQ(matmul(x, x).name(), "model/layers/0/attention/MatMul_0_output_0");
    linear(x, "fc", 2);
  };
  EXPECT_ERROR(fail_inside(), "mixes float32 'x' with float16");
  EXPECT_EQ(network.default_dtype(), kFloat);
  EXPECT_EQ(relu(x).producer().value().module(), "model/layers/0");
  EXPECT_EQ(network.layers_in("model/layers/0/attention").front().name(),
            "model/layers/0/attention/MatMul_0");
  EXPECT_EQ(network.layers_in("model").size(), 3);
  EXPECT_TRUE(network.layers_in("mod").empty());
}

TEST(Network, TwoAreBuiltOnTwoThreads) {
  std::array<std::string, 2> results;
  const auto build = [&](size_t index) {
    for (int round = 0; round < 20; ++round) {
      const Network network = block();
      results.at(index) = network.hash() + network.layers().back().name();
    }
  };
  {
    const std::jthread other(build, 0);
    build(1);
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST(Network, LoopsTakeBodies) {
  Network network;
  const Variable x = network.input("x", kFloat, {2});
  const std::vector types = {tensor_type(DType::Int64, {}), tensor_type(DType::Bool, {}), x.type()};
  Variable inner;
  Graph* const body = network.body(types, [&](const Variables& inputs) {
    inner = inputs[2] * x;
    return Variables{inputs[1], inner};
  });
  EXPECT_ERROR(relu(inner), "only inside a body");
  EXPECT_ERROR(
      network.body({},
                   [&](const Variables&) { return Variables{matmul(relu(x), reshape(x, {3}))}; }),
      "reshaped");
  const Variable power =
      network.op("Loop", {network.scalar(2, DType::Int64), {}, x}, {{"body", body}});
  network.mark_output(reshape(power, {2}), "y");
  EXPECT_EQ(x.users().size(), 1);
  EXPECT_EQ(run(network, {{"x", floats({2}, {2, 3})}}), Numbers({8, 27}));
}

TEST(Network, ConvolutionAndBatchNormFollowTheirParameters) {
  Network network;
  const Variable x = network.input("x", kFloat, {1, 2, 3});
  network.mark_output(
      batch_norm(conv(x, "conv", 2, {.kernel = 2, .stride = 2, .padding = 1, .groups = 2}), "bn",
                 0),
      "y");
  network.fill("conv.weight", floats({2, 1, 2}, {1, 1, 1, -1}));
  network.fill("bn.running_var", floats({2}, {4, 1}));
  network.fill_xavier();
  EXPECT_EQ(run(network, {{"x", floats({1, 2, 3}, {2, 4, 6, 1, 2, 5})}}), Numbers({1, 5, -1, -3}));
}

TEST(Network, AMissingOrMisshapenParameterIsNamed) {
  Network network;
  const Variable x = network.input("x", kFloat, {1, 2});
  linear(x, "fc", 1);
  const Tensor bias = floats({1}, {0});
  EXPECT_ERROR(network.bind({{"fc.bias", bias}, {"fc.weights", bias}}),
               "parameter 'fc.weight': is not in the checkpoint; did you mean 'fc.weights'");
  EXPECT_ERROR(network.bind({{"fc.bias", bias}, {"fc.weight", bias}}),
               "is float32 [1, 2], but its values are float32 [1]");
  EXPECT_EQ(network.unfilled_parameters().size(), 2);
  network.bind({{"fc.bias", bias}, {"fc.weight", floats({1, 2}, {1, 2})}});
  EXPECT_ERROR(linear(x, "other", 1), "'other.weight'");
  EXPECT_EQ(network.parameter("own", bias).name(), "own");
}

TEST(Network, UnfilledParametersAreRefusedStrippedOrSeeded) {
  const test::TemporaryFolder folder;
  Network network = block();
  EXPECT_ERROR(network.save(folder.path() / "m.onnx"), "still unfilled");
  network.save(folder.path() / "m.onnx", Unfilled::Strip);
  Model stripped = load_onnx(folder.path() / "m.onnx");
  EXPECT_EQ(reconstruct(stripped).filled.size(), network.unfilled_parameters().size());
  check_onnx(stripped);

  const auto seeded = [&](uint64_t seed) {
    Network loaded(load_onnx(folder.path() / "m.onnx"));
    loaded.fill_xavier(seed);
    return loaded;
  };
  EXPECT_EQ(seeded(1).hash(true), seeded(1).hash(true));
  EXPECT_NE(seeded(1).hash(true), seeded(2).hash(true));
  EXPECT_EQ(seeded(1).hash(), network.hash());
  const Model filled = seeded(1).to_model();
  const Statistics values =
      summarize_tensor(filled.graph->find_value("layers.0.q.weight")->initializer()->tensor);
  EXPECT_NEAR(values.max, std::sqrt(6.0 / 16), 0.1);
  EXPECT_EQ(filled.doc, "");
  network.fill_xavier(1);
  EXPECT_EQ(seeded(1).hash(true), network.hash(true));
}

TEST(Network, PluginsAndOldOpsetsComputeWhatThePlainFormDoes) {
  const std::vector<std::string> all = {"LayerNorm", "RMSNorm",  "SiLU",
                                        "GeluErf",   "GeluTanh", "ScaledDotProductAttention"};
  const auto model_of = [](Network network) {
    network.fill_xavier();
    return network.to_model();
  };
  const Model plain = model_of(block());
  const Model fused = model_of(block(22, all));
  check_onnx(fused);
  EXPECT_EQ(fused.functions.size(), all.size());
  EXPECT_TRUE(compare_models(plain, fused).comparison.matches());
  EXPECT_TRUE(compare_models(plain, model_of(block(13))).comparison.matches());
}

TEST(Network, APluginsFieldsReadBack) {
  Network network;
  const Variable x = network.input("x", kFloat, {"n"});
  const Tensor table = Tensor::from_numbers(DType::Int8, {2}, Numbers{1, -2});
  const PluginSpec spec = {
      "Mine", "2", "space", {{"k", int64_t{3}}, {"table", Constant{.tensor = table}}}};
  network.mark_output(relu(network.add_plugin(spec, {x}, {x.type()}).output()), "y");
  const Network loaded(network.to_model());
  const PluginSpec read = loaded.find_layer("Mine_0").value().plugin().value();
  EXPECT_EQ(read.name + read.version + read.name_space, "Mine2space");
  EXPECT_EQ(read.fields.at(0).all<int64_t>()[0], 3);
  EXPECT_EQ(test::all_bytes(read.fields.at(1).all<Constant>()[0].tensor), test::all_bytes(table));
  EXPECT_FALSE(loaded.find_layer("Relu_0").value().plugin());
  EXPECT_EQ(format_type(loaded.outputs()[0].type()), "float32 [n]");
}

TEST(Network, ProfilesAreCheckedStoredAndPrinted) {
  const auto with = [](const std::vector<ProfileSpec>& specs) {
    Network network;
    const Variable x = network.input("x:0", kFloat, {"batch", 6});
    network.mark_output(network.op("Reshape", {x, network.input("shape", DType::Int64, {2})}), "y");
    for (const ProfileSpec& spec : specs) {
      network.add_profile(spec);
    }
    return stored_profiles(network.to_model());
  };
  const ProfileSpec good = {.dimensions = {{"batch", {1, 2, 4}}},
                            .values = {{"shape", {{2, 3}, {4, 3}, {8, 3}}}}};
  EXPECT_EQ(
      trtexec_flags(with({good})),
      R"(--minShapes=\'x:0\':1x6,shape:2x3 --optShapes=\'x:0\':2x6,shape:4x3 --maxShapes=\'x:0\':4x6,shape:8x3)");
  EXPECT_TRUE(trtexec_flags(with({good, good})).starts_with("--profile=0 --minShapes"));
  EXPECT_EQ(provider_options(with({good, good})).at("trt_profile_max_shapes"),
            "x:0:4x6,shape:8x3,x:0:4x6,shape:8x3");
  EXPECT_ERROR(with({{.dimensions = good.dimensions}}), "is a shape tensor");
  EXPECT_ERROR(with({{.values = good.values}}), "no range for 'batch'");
  EXPECT_ERROR(with({{.dimensions = {{"batch", {3, 2, 4}}}, .values = good.values}}),
               "min <= opt <= max");
  EXPECT_ERROR(with({{.dimensions = {{"batch", {1, 2, 5}}}, .values = good.values}}),
               "at the profile's largest sizes");
  ProfileSpec extra = good;
  extra.values["x:0"] = {{1}, {1}, {1}};
  EXPECT_ERROR(with({extra}), "is data and not a shape tensor");
}

}  // namespace
}  // namespace graftwork
