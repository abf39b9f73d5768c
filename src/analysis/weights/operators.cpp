#include "analysis/weights/operators.h"

#include <string_view>
#include <unordered_map>

#include "graftwork/formats/onnx/check.h"

namespace graftwork::analysis {
namespace {

using RuleTable = std::unordered_map<std::string_view, OperatorRule>;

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

void add(RuleTable& table, std::initializer_list<std::string_view> names,
         const OperatorRule& rule) {
  for (const std::string_view name : names) {
    table.emplace(name, rule);
  }
}

void add_data_movement(RuleTable& table) {
  add(table, {"Identity"}, {Form::Copy});
  add(table, {"Cast", "CastLike"}, {Form::Cast, {kData, kIgnored}});
  add(table, {"QuantizeLinear"}, {Form::Quantize, {kData, kScale, kZero}});
  add(table, {"DequantizeLinear"}, {Form::Dequantize, {kData, kScale, kZero}});
  add(table, {"DequantizePacked"}, {Form::DequantizeBlocks});
  add(table, {"Unpack"}, {Form::Unpack, {kData, kShape}});
  add(table, {"Transpose"}, {Form::Transpose});
  add(table, {"Reshape"}, {Form::Reshape, {kData, kShape}});
  add(table, {"Flatten"}, {Form::Flatten});
  add(table, {"Squeeze"}, {Form::Squeeze, {kData, kShape}});
  add(table, {"Unsqueeze"}, {Form::Unsqueeze, {kData, kShape}});
  add(table, {"Slice", "Split", "Expand", "Tile", "Pad", "Resize", "Upsample"},
      {Form::Rearrange, {kData, kShape}});
  add(table, {"Floor", "Ceil", "Round", "Neg", "Clip"}, {Form::Rearrange});
  add(table, {"Concat"}, {Form::Rearrange, {kParameter}});
  add(table, {"Where"}, {Form::Other, {kIndex, kParameter}});
  add(table, {"Gather", "GatherElements", "GatherND"}, {Form::Rearrange, {kTable, kIndex}});
  add(table, {"Scatter", "ScatterElements", "ScatterND"}, {Form::Other, {kData, kIndex, kSetting}});
  add(table, {"OneHot"}, {Form::Other, {kIndex, kShape, kSetting}});
  add(table, {"TopK"}, {Form::Other, {kData, kShape}});
  add(table, {"Range", "ConstantOfShape"}, {Form::Other, {kShape}});
  add(table, {"Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"},
      {Form::Other, {kIgnored}});
}

void add_arithmetic(RuleTable& table) {
  add(table, {"Add", "Sum"}, {Form::Add, {kBias}});
  add(table, {"Sub"}, {Form::Subtract, {kBias}});
  add(table, {"Mul", "Div"}, {Form::Multiply, {kGain}});
  add(table, {"Sqrt", "Log", "Reciprocal"}, {Form::NeedsPositive});
  add(table, {"ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceL1", "ReduceL2"},
      {Form::Reduce, {kData, kShape}});
  add(table, {"Softmax", "LogSoftmax"}, {Form::Softmax});
  add(table, {"PRelu"}, {Form::Other, {kData, kParameter}});
  add(table, {"BatchNormalization"}, {Form::Other, {kData, kGain, kBias, kBias, Role::Variance}});
  add(table,
      {"LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization"},
      {Form::Other, {kData, kGain, kBias}});
  // Listed only so that common models are analysed without waiting for libonnx's operator table.
  add(table,
      {"Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "Pow", "Equal", "Less", "Greater",
       "GreaterOrEqual", "And", "Not", "MaxPool", "AveragePool", "GlobalAveragePool"},
      {});
  // A constant query, key or value is learned, as in attention pooling.
  add(table, {"Attention"}, {Form::Other, {kParameter, kParameter, kParameter, kSetting}});
}

void add_products(RuleTable& table) {
  add(table, {"Conv"}, {Form::Conv, {kParameter, kMatrix, kBias}});
  add(table, {"DeformConv"}, {Form::Conv, {kParameter, kMatrix, kSetting, kBias, kSetting}});
  add(table, {"ConvTranspose"}, {Form::ConvTranspose, {kParameter, kMatrix, kBias}});
  add(table, {"MatMul"}, {Form::MatMul, {kMatrix}});
  add(table, {"Gemm"}, {Form::MatMul, {kMatrix, kMatrix, kBias}});
  add(table, {"GroupedMatMul"}, {Form::MatMul, {kData, kMatrix, kIndex, kBias}});
  add(table, {"CausalConvWithState"}, {Form::Other, {kData, kParameter, kBias, kSetting}});
  add(table, {"Einsum"}, {Form::Einsum, {kMatrix}});
  add(table, {"RNN", "GRU", "LSTM"},
      {Form::Recurrent, {kData, kMatrix, kMatrix, kBias, kIndex, kSetting, kSetting, kBias}});
  add(table, {"ConvInteger"}, {Form::Conv, {kData, kMatrix, kZero}, {{1, {}, 3}}});
  add(table, {"MatMulInteger"},
      {Form::MatMul, {kMatrix, kMatrix, kZero}, {{0, {}, 2}, {1, {}, 3}}});
  add(table, {"QLinearConv"},
      {Form::Conv,
       {kData, kScale, kZero, kMatrix, kScale, kZero, kScale, kZero, kBias},
       {{3, 4, 5}}});
  add(table, {"QLinearMatMul"},
      {Form::MatMul,
       {kMatrix, kScale, kZero, kMatrix, kScale, kZero, kScale, kZero},
       {{0, 1, 2}, {3, 4, 5}}});
}

const RuleTable& standard_rules() {
  static const RuleTable table = [] {
    RuleTable rules;
    add_data_movement(rules);
    add_arithmetic(rules);
    add_products(rules);
    return rules;
  }();
  return table;
}

/// ONNX Runtime's own operators, which its optimizer and quantizer put into models.
const RuleTable& microsoft_rules() {
  static const RuleTable table = {
      {"FusedConv", {Form::Conv, {kParameter, kMatrix, kBias}}},
      {"FusedGemm", {Form::MatMul, {kMatrix, kMatrix, kBias}}},
      {"Attention", {Form::MatMul, {kData, kMatrix, kBias, kSetting}}},
      {"QAttention",
       {Form::MatMul,
        {kData, kMatrix, kBias, kScale, kScale, kIndex, kZero, kZero, kSetting},
        {{1, 4, 7}}}},
      {"DynamicQuantizeMatMul",
       {Form::MatMul, {kData, kMatrix, kScale, kZero, kBias}, {{1, 2, 3}}}},
      {"MatMulIntegerToFloat",
       {Form::MatMul, {kData, kMatrix, kScale, kScale, kZero, kZero, kBias}, {{1, 3, 5}}}},
      {"QGemm",
       {Form::MatMul,
        {kData, kScale, kZero, kMatrix, kScale, kZero, kBias, kScale, kZero},
        {{3, 4, 5}}}},
      {"MatMulNBits", {Form::Other, {kData, Role::PluginInput, kScale, kZero, kIndex, kBias}}},
      {"GatherBlockQuantized", {Form::Other, {kTable, kIndex, kScale, kZero}}},
      {"RotaryEmbedding", {}},
      {"FusedMatMul", {Form::MatMul, {kMatrix}}},
      {"MatMulBnb4", {Form::Other, {kData, Role::PluginInput, kScale}}},
      {"QLinearAdd",
       {Form::Other,
        {kBias, kScale, kZero, kBias, kScale, kZero, kScale, kZero},
        {{0, 1, 2}, {3, 4, 5}}}},
      {"QLinearMul",
       {Form::Other,
        {kGain, kScale, kZero, kGain, kScale, kZero, kScale, kZero},
        {{0, 1, 2}, {3, 4, 5}}}},
      {"BiasGelu", {Form::Other, {kData, kBias}}},
      {"FastGelu", {Form::Other, {kData, kBias}}},
      {"SkipLayerNormalization", {Form::Other, {kData, kParameter, kGain, kBias}}},
      {"SkipSimplifiedLayerNormalization", {Form::Other, {kData, kParameter, kGain, kBias}}},
      {"EmbedLayerNormalization",
       {Form::Other, {kIndex, kIndex, kTable, kTable, kTable, kGain, kBias, kIndex}}},
      {"QEmbedLayerNormalization",
       {Form::Other,
        {kIndex, kIndex, kTable, kTable, kTable, kGain, kBias, kIndex, kScale, kScale, kScale,
         kScale, kScale, kZero},
        {{2, 8, 13}, {3, 9, 14}, {4, 10, 15}, {5, 11, 16}, {6, 12, 17}}}},
  };
  return table;
}

const OperatorRule* find_in(const RuleTable& table, std::string_view type) {
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

const OperatorRule& rule_for_operator(const Node& node) {
  static const OperatorRule other;
  static const OperatorRule plugin = {Form::Plugin, {Role::PluginInput}};

  const Operator& op = node.op;
  if (node.attribute("plugin_version") != nullptr ||
      node.attribute("plugin_namespace") != nullptr) {
    return plugin;
  }
  const OperatorRule* rule = nullptr;
  // The endings take in TensorRT's and ONNX Runtime's variants, such as TRT_FP8QuantizeLinear.
  if (op.type.ends_with("DequantizeLinear")) {
    rule = find_in(standard_rules(), "DequantizeLinear");
  } else if (op.type.ends_with("QuantizeLinear") && op.type != "DynamicQuantizeLinear") {
    rule = find_in(standard_rules(), "QuantizeLinear");
  } else if (is_default_domain(op.domain)) {
    rule = find_in(standard_rules(), op.type);
  } else if (op.domain == "com.microsoft") {
    rule = find_in(microsoft_rules(), op.type);
  }
  if (rule != nullptr) {
    return *rule;
  }
  return is_standard_operator(op) ? other : plugin;
}

}  // namespace

const OperatorRule& rule_for(const Step& step) {
  static const OperatorRule pass = {Form::Copy};
  static const OperatorRule unstack = {Form::Unstack};
  static const OperatorRule control;
  switch (step.kind) {
    case Step::Kind::Pass:
      return pass;
    case Step::Kind::Unstack:
      return unstack;
    case Step::Kind::Control:
      return control;
    default:
      return rule_for_operator(*step.node);
  }
}

}  // namespace graftwork::analysis
