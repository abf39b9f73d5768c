#pragma once

#include <map>
#include <optional>
#include <set>

#include "graftwork/graph/model.h"
#include "graftwork/surgery/type_search.h"

// Frees the batch of a model that was exported for one size.
namespace graftwork::surgery {

using InputShapes = std::map<std::string, std::vector<Dimension>>;

struct Batch {
  int64_t size = 1;                    ///< As it was.
  bool is_certain = false;             ///< If not, it is a first axis that may as well be time.
  std::map<std::string, size_t> axes;  ///< By input.
  InputShapes free_shapes;             ///< Those inputs with the batch free, and else as they were.
};

/// Where the samples lie in a tensor: along `axis`, which may hold `outer` runs of them.
struct BatchPlace {
  size_t axis = 0;
  int64_t outer = 1;
};

struct FreedBatch {
  uint64_t rewritten_nodes = 0;
  std::map<std::string, BatchPlace> outputs;  ///< Those that are known to have a batch.
  std::set<std::string> outputs_without_batch;
  std::set<std::string> outputs_of_sizes;  ///< No sample goes into them, as into a shape.
  std::optional<Error> loss;  ///< Names the first node that takes a batch and gives none.
};

// find_batch.cpp

/// The fixed size that the shapes change and that is a batch: one that is called so, or else a
/// first axis.
std::optional<Batch> find_batch(const Model& model, const InputShapes& shapes);

// free_batch.cpp

/// Rewrites the sizes and constants that have the old batch in them. The inputs keep their shapes.
FreedBatch free_batch(Model& model, const Batch& batch, const RuntimeOptions& runtime);

// prove_batch.cpp

/// Throws `CheckFailed` unless `freed` gives for three batches at once what `original` gives for
/// each. Throws `Unsupported` if no run can tell.
void prove_batch(const Model& original, const Model& freed, const Batch& batch,
                 const FreedBatch& changes, const TypeSearch& how);

}  // namespace graftwork::surgery
