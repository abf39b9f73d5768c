#pragma once

#include <cstdint>

// The fields of a GraphDef's messages. What the IR does not model of each is kept:
//   Model::unmodelled      the GraphDef less its nodes and functions
//   Node::unmodelled       the NodeDef less its name, operator, inputs and attributes
//   Function::unmodelled   the FunctionDef less its signature, nodes and results
//   Graph::unmodelled      a function's signature less its name, inputs and outputs
//   ValueType::unmodelled  the ArgDef of a function's input or output
namespace graftwork::tf {

struct GraphField {
  enum : uint8_t { kNodes = 1, kLibrary = 2, kVersions = 4, kDebugInfo = 5 };
};

struct LibraryField {
  enum : uint8_t { kFunctions = 1 };
};

struct NodeField {
  enum : uint8_t { kName = 1, kOperator = 2, kInputs = 3, kDevice = 4, kAttributes = 5 };
};

struct FunctionField {
  enum : uint8_t {
    kSignature = 1,
    kNodes = 3,
    kResults = 4,
    kAttributes = 5,
    kControlResults = 6,
    kInputAttributes = 7,
    kResourceIds = 8,
  };
};

struct SignatureField {
  enum : uint8_t { kName = 1, kInputs = 2, kOutputs = 3, kControlOutputs = 20 };
};

struct ArgumentField {
  enum : uint8_t { kName = 1, kType = 3 };
};

}  // namespace graftwork::tf
