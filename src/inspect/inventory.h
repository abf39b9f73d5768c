#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/sparse/dense_view.h"

// A model or a checkpoint as a flat list of named things, which two files can be compared by.
namespace graftwork {

struct InventoryItem {
  std::string part;
  std::string name;
  std::string summary;
  std::map<std::string, std::string> traits;
  std::optional<Tensor> tensor;
};

using Inventory = std::vector<InventoryItem>;

Inventory take_inventory(const Model& model);
Inventory take_inventory(const DenseView& view);

}  // namespace graftwork
