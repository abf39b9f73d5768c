#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

// TensorRT's optimization profiles: the sizes that an engine is built for.
namespace graftwork {

template <typename T>
struct MinOptMax {
  T min;
  T opt;
  T max;

  bool operator==(const MinOptMax&) const = default;
};

/// A profile as a user gives it.
struct ProfileSpec {
  /// By the name of a dimension, for every input that has it.
  std::map<std::string, MinOptMax<int64_t>> dimensions;

  /// By input, for one whose free dimensions have no names.
  std::map<std::string, MinOptMax<Shape>> shapes;

  /// By input, for each shape tensor: an input whose values decide the shape of something.
  std::map<std::string, MinOptMax<Shape>> values;
};

struct InputRange {
  std::string input;
  bool is_shape_tensor = false;  ///< If so, the range is of its values and not of its shape.
  MinOptMax<Shape> range;

  bool operator==(const InputRange&) const = default;
};

/// A range for each input that needs one, in the order of the inputs.
using Profile = std::vector<InputRange>;

/// Throws if a range is missing, needless or out of order, or if a node is invalid at the smallest,
/// the optimal or the largest sizes. The model must be sorted. Without the names of the
/// `shape_tensors` among the inputs, it finds them itself.
Profile resolve_profile(const Model& model, const ProfileSpec& spec,
                        const std::optional<std::set<std::string>>& shape_tensors = {});

/// Follows a model's profiles to the inputs of parts that are cut out of it.
class ProfileTracer {
 public:
  /// The model must be sorted, and may change afterwards.
  ProfileTracer(const Model& model, const std::vector<Profile>& profiles);

  /// Throws if a size or a shape tensor that the part takes depends on the data.
  std::vector<Profile> profiles_for(const Model& part) const;

 private:
  /// What is known of a tensor at one point of a profile.
  struct Known {
    std::optional<Shape> shape;
    std::optional<Shape> values;
  };
  using Point = std::map<std::string, Known>;

  std::vector<MinOptMax<Point>> points_;
};

/// In the model's metadata, under "graftwork.profiles".
void store_profiles(const std::vector<Profile>& profiles, Model& model);

/// Less the ranges that no longer fit an input, as after a cut. Throws if the entry is damaged.
std::vector<Profile> stored_profiles(const Model& model);

/// "--minShapes=x:1x3 --optShapes=x:4x3 --maxShapes=x:8x3", with "--profile=N" if there are
/// several.
std::string trtexec_flags(const std::vector<Profile>& profiles);

/// The options of ONNX Runtime's TensorRT provider, such as "trt_profile_min_shapes".
std::map<std::string, std::string> provider_options(const std::vector<Profile>& profiles);

}  // namespace graftwork
