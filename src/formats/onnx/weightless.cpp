#include "internal/formats/onnx/weightless.h"

#include <algorithm>
#include <string_view>

namespace graftwork {
namespace {

constexpr std::string_view kModelMark = "TRT_WEIGHTLESS";
constexpr std::string_view kModelSuffix = "-TRT_WEIGHTLESS";
constexpr std::string_view kDenseMark = "TRT_WEIGHTLESS/";
constexpr std::string_view kSparseMark = "TRT_WEIGHTLESS/SPARSE_2_4";
constexpr std::string_view kSavedDocKey = "graftwork.doc_string";

void restore_doc(Constant& constant) {
  constant.doc.clear();
  const auto saved = std::ranges::find(constant.metadata, kSavedDocKey, &Property::key);
  if (saved != constant.metadata.end()) {
    constant.doc = saved->value;
    constant.metadata.erase(saved);
  }
}

}  // namespace

WeightlessMark weightless_mark(const Constant& constant) {
  if (!constant.doc.starts_with(kDenseMark)) {
    return WeightlessMark::None;
  }
  return constant.doc == kDenseMark ? WeightlessMark::Dense : WeightlessMark::Sparse;
}

void set_weightless_mark(Constant& constant, WeightlessMark mark) {
  if (weightless_mark(constant) != WeightlessMark::None) {
    restore_doc(constant);
  }
  if (mark == WeightlessMark::None) {
    return;
  }
  if (!constant.doc.empty()) {
    constant.metadata.push_back({.key = std::string(kSavedDocKey), .value = constant.doc});
  }
  constant.doc = mark == WeightlessMark::Sparse ? kSparseMark : kDenseMark;
}

void set_weightless_mark(Model& model, bool marked) {
  std::string& doc = model.doc;
  // Polygraphy leaves its mark on a reconstructed model, and adds another at each strip.
  while (doc.ends_with(kModelSuffix)) {
    doc.resize(doc.size() - kModelSuffix.size());
  }
  if (doc == kModelMark) {
    doc.clear();
  }
  if (marked) {
    doc += doc.empty() ? kModelMark : kModelSuffix;
  }
}

}  // namespace graftwork
