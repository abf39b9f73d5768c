#include "analysis/weights/operators.h"

#include <string_view>
#include <unordered_map>

#include "graftwork/formats/onnx/check.h"

namespace graftwork::analysis {
namespace {

using TraitsTable = std::unordered_map<std::string_view, OperatorTraits>;

constexpr Role kData = Role::Setting;
constexpr Role kSetting = Role::Setting;
constexpr Role kIgnored = Role::Unused;
constexpr Role kShape = Role::Shape;
constexpr Role kIndex = Role::Index;
constexpr Role kScale = Role::QuantizationScale;
constexpr Role kZero = Role::ZeroPoint;
constexpr Role kMatrix = Role::Matrix;
constexpr Role kTable = Role::Embedding;
constexpr Role kGain = Role::Gain;
constexpr Role kBias = Role::Bias;
constexpr Role kParameter = Role::Parameter;

void add(TraitsTable& table, std::initializer_list<std::string_view> names,
         const OperatorTraits& traits) {
  for (const std::string_view name : names) {
    table.emplace(name, traits);
  }
}

void add_data_movement(TraitsTable& table) {
  add(table, {"Identity"}, {OpKind::Copy});
  add(table, {"Cast", "CastLike"}, {OpKind::Cast, {kData, kIgnored}});
  add(table, {"QuantizeLinear"}, {OpKind::Quantize, {kData, kScale, kZero}});
  add(table, {"DequantizeLinear"}, {OpKind::Dequantize, {kData, kScale, kZero}});
  add(table, {"DequantizePacked"}, {OpKind::DequantizeBlocks});
  add(table, {"Unpack"}, {OpKind::Unpack, {kData, kShape}});
  add(table, {"Transpose"}, {OpKind::Transpose});
  add(table, {"Reshape"}, {OpKind::Reshape, {kData, kShape}});
  add(table, {"Flatten"}, {OpKind::Flatten});
  add(table, {"Squeeze"}, {OpKind::Squeeze, {kData, kShape}});
  add(table, {"Unsqueeze"}, {OpKind::Unsqueeze, {kData, kShape}});
  add(table, {"Slice", "Split", "Expand", "Tile", "Pad", "Resize", "Upsample"},
      {OpKind::Rearrange, {kData, kShape}});
  add(table, {"Floor", "Ceil", "Round", "Neg", "Clip"}, {OpKind::Rearrange});
  add(table, {"Concat"}, {OpKind::Rearrange, {kParameter}});
  add(table, {"Where"}, {OpKind::Other, {kIndex, kParameter}});
  add(table, {"Gather", "GatherElements", "GatherND"}, {OpKind::Rearrange, {kTable, kIndex}});
  add(table, {"Scatter", "ScatterElements", "ScatterND"},
      {OpKind::Other, {kData, kIndex, kSetting}});
  add(table, {"OneHot"}, {OpKind::Other, {kIndex, kShape, kSetting}});
  add(table, {"TopK"}, {OpKind::Other, {kData, kShape}});
  add(table, {"Range", "ConstantOfShape"}, {OpKind::Other, {kShape}});
  add(table, {"Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"},
      {OpKind::Other, {kIgnored}});
}

void add_arithmetic(TraitsTable& table) {
  add(table, {"Add", "Sum"}, {OpKind::Add, {kBias}});
  add(table, {"Sub"}, {OpKind::Subtract, {kBias}});
  add(table, {"Mul", "Div"}, {OpKind::Multiply, {kGain}});
  add(table, {"Sqrt", "Log", "Reciprocal"}, {OpKind::NeedsPositive});
  add(table, {"ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceL1", "ReduceL2"},
      {OpKind::Reduce, {kData, kShape}});
  add(table, {"Softmax", "LogSoftmax"}, {OpKind::Softmax});
  add(table, {"PRelu"}, {OpKind::Other, {kData, kParameter}});
  add(table, {"BatchNormalization"}, {OpKind::Other, {kData, kGain, kBias, kBias, Role::Variance}});
  add(table,
      {"LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization"},
      {OpKind::Other, {kData, kGain, kBias}});
  // Listed only so that common models are analysed without waiting for libonnx's operator table.
  add(table,
      {"Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "Pow", "Equal", "Less", "Greater",
       "GreaterOrEqual", "And", "Not", "MaxPool", "AveragePool", "GlobalAveragePool"},
      {});
  // A constant query, key or value is learned, as in attention pooling.
  add(table, {"Attention"}, {OpKind::Other, {kParameter, kParameter, kParameter, kSetting}});
}

void add_products(TraitsTable& table) {
  add(table, {"Conv"}, {OpKind::Conv, {kParameter, kMatrix, kBias}});
  add(table, {"DeformConv"}, {OpKind::Conv, {kParameter, kMatrix, kSetting, kBias, kSetting}});
  add(table, {"ConvTranspose"}, {OpKind::ConvTranspose, {kParameter, kMatrix, kBias}});
  add(table, {"MatMul"}, {OpKind::MatMul, {kMatrix}});
  add(table, {"Gemm"}, {OpKind::MatMul, {kMatrix, kMatrix, kBias}});
  add(table, {"GroupedMatMul"}, {OpKind::MatMul, {kData, kMatrix, kIndex, kBias}});
  add(table, {"CausalConvWithState"}, {OpKind::Other, {kData, kParameter, kBias, kSetting}});
  add(table, {"Einsum"}, {OpKind::Einsum, {kMatrix}});
  add(table, {"RNN", "GRU", "LSTM"},
      {OpKind::Recurrent, {kData, kMatrix, kMatrix, kBias, kIndex, kSetting, kSetting, kBias}});
  add(table, {"ConvInteger"}, {OpKind::Conv, {kData, kMatrix, kZero}, {{1, {}, 3}}});
  add(table, {"MatMulInteger"},
      {OpKind::MatMul, {kMatrix, kMatrix, kZero}, {{0, {}, 2}, {1, {}, 3}}});
  add(table, {"QLinearConv"},
      {OpKind::Conv,
       {kData, kScale, kZero, kMatrix, kScale, kZero, kScale, kZero, kBias},
       {{3, 4, 5}}});
  add(table, {"QLinearMatMul"},
      {OpKind::MatMul,
       {kMatrix, kScale, kZero, kMatrix, kScale, kZero, kScale, kZero},
       {{0, 1, 2}, {3, 4, 5}}});
}

const TraitsTable& standard_operators() {
  static const TraitsTable table = [] {
    TraitsTable traits;
    add_data_movement(traits);
    add_arithmetic(traits);
    add_products(traits);
    return traits;
  }();
  return table;
}

/// ONNX Runtime's own operators, which its optimizer and quantizer put into models.
const TraitsTable& microsoft_operators() {
  static const TraitsTable table = {
      {"FusedConv", {OpKind::Conv, {kParameter, kMatrix, kBias}}},
      {"FusedGemm", {OpKind::MatMul, {kMatrix, kMatrix, kBias}}},
      {"Attention", {OpKind::MatMul, {kData, kMatrix, kBias, kSetting}}},
      {"QAttention",
       {OpKind::MatMul,
        {kData, kMatrix, kBias, kScale, kScale, kIndex, kZero, kZero, kSetting},
        {{1, 4, 7}}}},
      {"DynamicQuantizeMatMul",
       {OpKind::MatMul, {kData, kMatrix, kScale, kZero, kBias}, {{1, 2, 3}}}},
      {"MatMulIntegerToFloat",
       {OpKind::MatMul, {kData, kMatrix, kScale, kScale, kZero, kZero, kBias}, {{1, 3, 5}}}},
      {"QGemm",
       {OpKind::MatMul,
        {kData, kScale, kZero, kMatrix, kScale, kZero, kBias, kScale, kZero},
        {{3, 4, 5}}}},
      {"MatMulNBits", {OpKind::Other, {kData, Role::PluginInput, kScale, kZero, kIndex, kBias}}},
      {"GatherBlockQuantized", {OpKind::Other, {kTable, kIndex, kScale, kZero}}},
      {"RotaryEmbedding", {}},
      {"FusedMatMul", {OpKind::MatMul, {kMatrix}}},
      {"MatMulBnb4", {OpKind::Other, {kData, Role::PluginInput, kScale}}},
      {"QLinearAdd",
       {OpKind::Other,
        {kBias, kScale, kZero, kBias, kScale, kZero, kScale, kZero},
        {{0, 1, 2}, {3, 4, 5}}}},
      {"QLinearMul",
       {OpKind::Other,
        {kGain, kScale, kZero, kGain, kScale, kZero, kScale, kZero},
        {{0, 1, 2}, {3, 4, 5}}}},
      {"BiasGelu", {OpKind::Other, {kData, kBias}}},
      {"FastGelu", {OpKind::Other, {kData, kBias}}},
      {"SkipLayerNormalization", {OpKind::Other, {kData, kParameter, kGain, kBias}}},
      {"SkipSimplifiedLayerNormalization", {OpKind::Other, {kData, kParameter, kGain, kBias}}},
      {"EmbedLayerNormalization",
       {OpKind::Other, {kIndex, kIndex, kTable, kTable, kTable, kGain, kBias, kIndex}}},
      {"QEmbedLayerNormalization",
       {OpKind::Other,
        {kIndex, kIndex, kTable, kTable, kTable, kGain, kBias, kIndex, kScale, kScale, kScale,
         kScale, kScale, kZero},
        {{2, 8, 13}, {3, 9, 14}, {4, 10, 15}, {5, 11, 16}, {6, 12, 17}}}},
  };
  return table;
}

const OperatorTraits* find_in(const TraitsTable& table, std::string_view type) {
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

const OperatorTraits& traits_of_operator(const Node& node) {
  static const OperatorTraits other;
  static const OperatorTraits plugin = {OpKind::Plugin, {Role::PluginInput}};

  const Operator& op = node.op;
  if (node.attribute("plugin_version") != nullptr ||
      node.attribute("plugin_namespace") != nullptr) {
    return plugin;
  }
  const OperatorTraits* traits = nullptr;
  // The endings take in TensorRT's and ONNX Runtime's variants, such as TRT_FP8QuantizeLinear.
  if (op.type.ends_with("DequantizeLinear")) {
    traits = find_in(standard_operators(), "DequantizeLinear");
  } else if (op.type.ends_with("QuantizeLinear") && op.type != "DynamicQuantizeLinear") {
    traits = find_in(standard_operators(), "QuantizeLinear");
  } else if (is_default_domain(op.domain)) {
    traits = find_in(standard_operators(), op.type);
  } else if (op.domain == "com.microsoft") {
    traits = find_in(microsoft_operators(), op.type);
  }
  if (traits != nullptr) {
    return *traits;
  }
  return is_standard_operator(op) ? other : plugin;
}

}  // namespace

const OperatorTraits& traits_of(const Step& step) {
  static const OperatorTraits pass = {OpKind::Copy};
  static const OperatorTraits unstack = {OpKind::Unstack};
  static const OperatorTraits control;
  switch (step.kind) {
    case Step::Kind::Pass:
      return pass;
    case Step::Kind::Unstack:
      return unstack;
    case Step::Kind::Control:
      return control;
    default:
      return traits_of_operator(*step.node);
  }
}

}  // namespace graftwork::analysis
