#include <iostream>

#include "graftwork/formats/onnx/load.h"
#include "graftwork/formats/onnx/save.h"
#include "graftwork/runtime/run.h"
#include "graftwork/weights/prune.h"

int main() {
  graftwork::Model model = graftwork::load_onnx("model.onnx");
  graftwork::prune(model);
  graftwork::save_onnx(model, "pruned.onnx");
  std::cout << graftwork::run_model(model).outputs.front().name << "\n";
}
