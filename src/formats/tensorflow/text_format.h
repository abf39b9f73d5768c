#pragma once

#include <string>
#include <string_view>

#include "graftwork/tensor/source.h"
#include "internal/base/output_file.h"
#include "internal/base/parallel.h"

// Protobuf's text format, to and from the wire format. libprotobuf would hold every weight in
// memory, as text and as bytes. `message` is a name from schema.txt.
namespace graftwork::tf {

/// The name of the first field; empty if the text does not start with one.
std::string first_field_name(const SourcePtr& text);

/// The binary message. Long strings stay in the text until they are read. Throws on a fault, giving
/// its line.
SourcePtr parse_text(const SourcePtr& text, std::string_view message);

/// Returns the number of bytes written. Throws on a field that the schema lacks.
uint64_t print_text(const ByteSource& binary, std::string_view message, const OutputFile& output,
                    ProgressMeter& meter);

}  // namespace graftwork::tf
