#include <nlohmann/json.hpp>

#include "draw/scene.h"

namespace graftwork::drawing {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kPage =
#include "draw/page.html.inc"
    ;

Json to_json(const Scene& scene) {
  Json boxes = Json::array();
  for (const Box& box : scene.boxes) {
    boxes.push_back({{"name", box.name}, {"title", box.title}, {"members", box.members}});
  }
  Json weights = Json::array();
  for (const auto& [weight, is_stripped, box, note] : scene.weights) {
    const TensorLabel& tensor = weight.tensor;
    weights.push_back({{"name", tensor.name},
                       {"type", format_type(ValueType::tensor(tensor.dtype, tensor.shape))},
                       {"bytes", tensor.bytes},
                       {"zeros", weight.zero_share ? Json(*weight.zero_share) : Json()},
                       {"twoFour", weight.is_two_four},
                       {"stripped", is_stripped},
                       {"precision", note.precision},
                       {"error", note.error ? Json(*note.error) : Json()},
                       {"box", box ? Json(*box) : Json()}});
  }
  return {{"title", scene.title}, {"boxes", boxes}, {"weights", weights}};
}

}  // namespace

std::string to_html(const Scene& scene, const std::string& svg) {
  // Without a "<", no name can end the script element that holds the data.
  std::string data;
  for (const char letter : to_json(scene).dump(-1, ' ', true, Json::error_handler_t::replace)) {
    data += letter == '<' ? std::string("\\u003c") : std::string{letter};
  }
  constexpr std::string_view kPicture = "{{picture}}";
  constexpr std::string_view kData = "{{data}}";
  std::string page(kPage);
  page.replace(page.find(kData), kData.size(), data);  // It comes after the picture.
  return page.replace(page.find(kPicture), kPicture.size(),
                      svg.substr(std::min(svg.find("<svg"), svg.size())));
}

}  // namespace graftwork::drawing
