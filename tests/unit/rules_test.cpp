// What each rule does and leaves. tests/fold and tests/tensorflow check the numbers.

#include "internal/surgery/rules.h"
#include "rewritten.h"

namespace graftwork::rules {
namespace {

using test::rewritten;

TEST(Rules, RemoveIdentity) {
  EXPECT_EQ(rewritten({remove_identity()}, R"(g (float[2] x) => (float[2] y, float[2] z) {
              a = Identity(x)  b = Neg(a)  y = Identity(b)  z = Identity(x) })"),
            "y = Neg(x); z = Identity(x)");
}

TEST(Rules, RemoveIdentityOfConstant) {
  EXPECT_EQ(rewritten({remove_identity_of_constant()},
                      R"(g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
                        a = Identity(x)  b = Identity(w)  y = Add(a, b) })"),
            "y = Add(Identity(x), {1, 2})");
}

TEST(Rules, RemoveNoOp) {
  EXPECT_EQ(rewritten({remove_no_op()},
                      R"(g (float[2] x) => (double[2] y) <int64[1] s = {2}> {
                        a = Cast <to = 1> (x)  b = Reshape(a, s)  c = Expand(b, s)
                        y = Cast <to = 11> (c) })"),
            "y = Cast(x)");
}

TEST(Rules, MakeReshapeStatic) {
  const auto reshaped = [](const std::string& parts) {
    return rewritten({make_reshape_static()},
                     R"(g (float[n, m, 6] x) => (float[?, ?, ?] y) <int64[1] six = {6}> {
                       n = Shape <end = 1> (x)  m = Shape <start = 1, end = 2> (x)
                       s = Concat <axis = 0> ()" +
                         parts + ")  y = Reshape(x, s) }");
  };
  EXPECT_EQ(reshaped("n, m, six"), "y = Reshape(x, {0, 0, 6})");
  // A -1 for m would fail where n is 0.
  EXPECT_EQ(reshaped("n, six, m"), "y = Reshape(x, Concat[0](Shape(x), {6}, Shape(x)))");
}

TEST(Rules, ForwardEqualShape) {
  EXPECT_EQ(rewritten({forward_equal_shape()},
                      R"(g (float[n, m] x) => (float[n, m] y) <int64[2] both = {0, 1}> {
                        s = Shape(x)  t = Gather(s, both)  y = ConstantOfShape(t) })"),
            "y = ConstantOfShape(Shape(x))");
}

TEST(Rules, FuseAffine) {
  const std::string body = R"(
    <float[1, 2] w = {1, 2}, float[2] gain = {3, 4}, float[2] shift = {5, 6}> {
      a = Gemm(x, w)  b = Mul(gain, a)  y = Add(b, shift) })";
  EXPECT_EQ(rewritten({fuse_affine()}, "g (float[n, 1] x) => (float[n, 2] y)" + body),
            "y = Gemm(x, {3, 8}, {5, 6})");
  EXPECT_EQ(
      rewritten({fuse_affine()}, "g (float[n, 1] x) => (float[n, 2] y, float[n, 2] b)" + body),
      "y = Add(Gemm(x, {3, 8}), {5, 6}); b = Gemm(x, {3, 8})");
}

TEST(Rules, MergeTransposes) {
  EXPECT_EQ(rewritten({merge_transposes()},
                      R"(g (float[2, 3, 4] x) => (float[3, 4, 2] y, float[3, 2, 4] t) {
                        t = Transpose <perm = [1, 0, 2]> (x)
                        y = Transpose <perm = [0, 2, 1]> (t) })"),
            "y = Transpose[1, 2, 0](x); t = Transpose[1, 0, 2](x)");
}

TEST(Rules, RemoveIdentityTranspose) {
  EXPECT_EQ(rewritten({remove_identity_transpose()}, R"(g (float[2, 3] x) => (float[3, 2] y) {
              t = Transpose <perm = [0, 1]> (x)  y = Transpose(t) })"),
            "y = Transpose(x)");
}

TEST(Rules, TransposeToReshape) {
  const std::string graph = R"(g (float[n, 3, 1] x) => (float[n, 1, 3] y, float[3, n, 1] z) {
    y = Transpose <perm = [0, 2, 1]> (x)  z = Transpose <perm = [1, 0, 2]> (x) })";
  EXPECT_EQ(rewritten({transpose_to_reshape()}, graph),
            "y = Reshape(x, {0, 1, 3}); z = Transpose[1, 0, 2](x)");
  EXPECT_EQ(rewritten({settled_transpose_to_reshape()}, graph),
            "y = Transpose[0, 2, 1](x); z = Transpose[1, 0, 2](x)");
}

TEST(Rules, HoistShape) {
  EXPECT_EQ(rewritten({hoist_shape()}, R"(g (float[n, c, h, w] x) => (int64[4] y) {
              t = Transpose <perm = [0, 2, 3, 1]> (x)  y = Shape(t) })"),
            "y = Gather(Shape(x), {0, 2, 3, 1})");
}

TEST(Rules, SinkTranspose) {
  const auto sunk = [](const std::string& operand) {
    return rewritten({sink_transpose()},
                     R"(g (float[n, 2, 2] x, float[n, 2, 2] other) => (float[n, 2, 2] y)
                        <float[2, 2] w = {1, 2, 3, 4}> {
                       t = Transpose <perm = [0, 2, 1]> (x)  a = Add(t, w)
                       b = Softmax <axis = -1> (a)  y = Mul(b, )" +
                         operand + ") }");
  };
  EXPECT_EQ(sunk("t"), "y = Transpose[0, 2, 1](Mul(Softmax[1](Add(x, {1, 3, 2, 4})), x))");
  EXPECT_EQ(sunk("other"), "y = Mul(Transpose[0, 2, 1](Softmax[1](Add(x, {1, 3, 2, 4}))), other)");
}

}  // namespace
}  // namespace graftwork::rules
