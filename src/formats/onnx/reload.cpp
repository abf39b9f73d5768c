#include "internal/formats/onnx/reload.h"

#include <unordered_map>

#include "formats/onnx/export.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {

Model as_if_reloaded(const Model& model) {
  const std::vector<ConstantSite> sites = all_constants(model);
  std::unordered_map<const Constant*, int64_t> numbers;
  for (const ConstantSite& site : sites) {
    numbers.emplace(site.constant, std::ssize(numbers));
  }
  // A dense constant travels as its number. Sparse ones, which are small, travel whole.
  const auto stand_in = [&](const Constant& constant, const std::string& name,
                            onnx::TensorProto& proto) {
    const auto number = numbers.find(&constant);
    onnx_io::export_whole(
        number == numbers.end() ? constant : Constant{Tensor::from_integers({&number->second, 1})},
        name, proto);
  };
  Model copy = from_message({onnx_io::export_model(model, onnx_io::NodeOrder::Topological, stand_in)
                                 .SerializeAsString()});
  for (const ConstantSite& site : all_constants(copy)) {
    const double number = site.constant->tensor.leading_numbers(1).front();
    *site.constant = *sites.at(static_cast<size_t>(number)).constant;
  }
  copy.origin = model.origin;
  return copy;
}

}  // namespace graftwork
