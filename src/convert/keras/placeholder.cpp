#include "graftwork/convert/keras.h"

namespace graftwork::keras {

bool is_keras(const std::filesystem::path& /*path*/) { return false; }

Model lower(const std::filesystem::path& path, int64_t /*opset*/) {
  throw Error(ErrorCode::Unsupported, "Keras files cannot be read yet", path);
}

std::vector<LayerFamily> supported_layers() { return {}; }

std::function<std::vector<Tensor>(const std::vector<Tensor>&)> open_in_keras(
    const std::filesystem::path& path, const std::string& /*python*/) {
  throw Error(ErrorCode::Unsupported, "Keras files cannot be read yet", path);
}

}  // namespace graftwork::keras
