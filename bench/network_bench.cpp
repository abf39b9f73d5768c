// Builds a network of the given number of layers, with queries after each.

#include <iostream>

#include "graftwork/network/layers.h"
#include "internal/base/text.h"

int main(int argc, char** argv) {
  using namespace graftwork;
  const size_t count = argc == 2 ? to_number<size_t>(argv[1]).value_or(0) : 0;
  try {
    Network network;
    Variable x = network.input("x", DType::Float32, {"batch", 8});
    size_t found = 0;
    for (size_t index = 0; index < count; ++index) {
      const auto scope = network.module("layers/" + std::to_string(index / 10));
      const Variable y = index % 2 == 0 ? layers::relu(x) : x + 1;
      const Layer user = x.users().at(0);
      found += network.find_layer(user.name()) == y.producer() && !y.is_output() ? 1 : 0;
      x = y;
    }
    return count != 0 && found == count ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
