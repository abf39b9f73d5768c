#include "formats/onnx/file_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/export.h"
#include "formats/onnx/gate.h"
#include "formats/onnx/typed_data.h"
#include "graftwork/graph/verify.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/versions.h"

namespace graftwork::onnx_io {
namespace {

// Protobuf's parser stops a little short of 2 GiB.
constexpr uint64_t kLargestMessage = (uint64_t{1} << 31) - 64;

// Runtimes map large tensors into memory, which needs a page boundary.
constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kPageAlignedFrom = 65536;
constexpr uint64_t kSmallAlignment = 64;

/// Shape inference fails on a shape, a list of axes or a Resize scale that is in a data file.
bool may_be_read_by_inference(const Tensor& tensor) {
  const bool is_index_type = tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32;
  return tensor.shape().size() <= 1 && tensor.element_count() <= (is_index_type ? 1024 : 8);
}

/// Fails now, when the tensor can be named, and not in the middle of writing.
void require_readable(const Tensor& tensor, const std::string& name) {
  try {
    if (!tensor.is_absent() && !tensor.is_readable()) {
      tensor.source()->read_string(0, std::min<uint64_t>(tensor.byte_size(), 1));
    }
  } catch (const Error& error) {
    throw error.located({}, describe("tensor", name));
  }
}

struct DataFields {
  uint32_t number = kRawDataField;
  Rope bytes;
};

DataFields inline_data(const Tensor& tensor) {
  DataFields fields;
  const TypedDataSource* const typed = TypedDataSource::behind(tensor);
  if (const SourcePtr stored = typed != nullptr ? typed->stored_fields() : nullptr) {
    fields.number = typed->field_number();
    fields.bytes.append(stored);
  } else if (tensor.is_absent()) {
    fields.bytes.append(wire::delimited_prefix(kRawDataField, 0));
  } else if (tensor.dtype() == DType::String) {
    fields.number = kStringDataField;
    for (const std::string& text : tensor.leading_strings(tensor.element_count())) {
      fields.bytes.append(wire::delimited_prefix(kStringDataField, text.size()) + text);
    }
  } else {
    fields.bytes.append(wire::delimited_prefix(kRawDataField, tensor.byte_size()));
    fields.bytes.append(tensor.source());
  }
  return fields;
}

/// The header with the data where protobuf itself would write it: in order of field number.
Rope with_inline_data(const std::string& header, DataFields data) {
  const SourcePtr source = memory_source(header);
  wire::Reader reader(*source);
  size_t split = 0;
  for (wire::Range rest = {0, header.size()}; rest.size() != 0; split = rest.begin) {
    if (reader.take_field(rest).number > data.number) {
      break;
    }
  }
  Rope message;
  message.append(std::string_view(header).substr(0, split));
  message.append(std::move(data.bytes));
  message.append(std::string_view(header).substr(split));
  return message;
}

}  // namespace

FilePlan::FilePlan(const Model& model, const SaveOptions& options, const std::string& data_location,
                   Refer refer)
    : refer_(std::move(refer)) {
  require_known_versions(model);
  verify(model);
  verify_tensors(model);
  if (model.format_version <= 0) {
    throw Error(ErrorCode::InvalidInput, "the model has no IR version");
  }
  std::unordered_set<const Constant*> sparse_parts;
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    sparse_parts.insert({&sparse->values, &sparse->indices});
  }
  const auto stand_in = [&](const Constant& constant, const std::string& name,
                            onnx::TensorProto& proto) {
    require_readable(constant.tensor, name);
    proto.add_dims(static_cast<int64_t>(entries_.size()));
    entries_.push_back({&constant, name, sparse_parts.contains(&constant)});
  };
  const onnx::ModelProto proto = export_model(model, NodeOrder::Topological, stand_in);
  warnings_ = verify_operators(proto);
  if (proto.ByteSizeLong() > kLargestMessage) {
    throw Error(ErrorCode::LimitExceeded, "the graph alone is over protobuf's limit of 2 GiB");
  }
  skeleton_ = memory_source(proto.SerializeAsString());

  const bool came_external = std::ranges::any_of(entries_, [](const Entry& entry) {
    return entry.constant->placement == Placement::External;
  });
  Rule rule = options.layout == DataLayout::External ? Rule::BySize : Rule::AllInline;
  if (options.layout == DataLayout::Auto && (came_external || !model.origin.data_paths.empty())) {
    rule = Rule::AsLoaded;
  }
  lay_out(rule, options.external_threshold, data_location);
  if (model_file_->size() > kLargestMessage && options.layout == DataLayout::Auto) {
    lay_out(Rule::BySize, options.external_threshold, data_location);
  }
  if (model_file_->size() > kLargestMessage) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("the model file would take {}, over protobuf's limit of 2 GiB; let "
                            "more of its tensors be saved as external data",
                            format_bytes(model_file_->size())));
  }
}

bool FilePlan::goes_external(const Entry& entry, Rule rule, uint64_t threshold) {
  const Tensor& tensor = entry.constant->tensor;
  const bool has_no_raw_form =
      tensor.dtype() == DType::String ||
      (bits_of(tensor.dtype()) == 0 && TypedDataSource::behind(tensor) != nullptr);
  if (rule == Rule::AllInline || tensor.is_absent() || tensor.byte_size() == 0 || has_no_raw_form) {
    return false;
  }
  if (rule == Rule::AsLoaded && entry.constant->placement != Placement::Unspecified) {
    return entry.constant->placement == Placement::External;
  }
  return tensor.byte_size() >= threshold && !entry.is_sparse_part &&
         !may_be_read_by_inference(tensor);
}

void FilePlan::lay_out(Rule rule, uint64_t threshold, const std::string& data_location) {
  Rope data;
  std::unordered_map<const ByteSource*, uint64_t> offsets;  // Tied weights are written once.
  for (Entry& entry : entries_) {
    entry.data_offset.reset();
    if (!goes_external(entry, rule, threshold)) {
      continue;
    }
    const SourcePtr& source = entry.constant->tensor.source();
    // A reader that maps the file uses the elements where they lie.
    const uint64_t alignment = std::max(bits_of(entry.constant->tensor.dtype()) / 8, 1U);
    if (const auto range = refer_ ? refer_(*source) : std::nullopt;
        range && range->offset % alignment == 0) {
      entry.data_offset = range->offset;
      entry.other_location = range->location;
      continue;
    }
    const auto [place, is_new] = offsets.try_emplace(source.get());
    if (is_new) {
      data.pad_to(source->size() >= kPageAlignedFrom ? kPageBytes : kSmallAlignment);
      place->second = data.size();
      data.append(source);
    }
    entry.data_offset = place->second;
  }
  data_file_ = offsets.empty() ? nullptr : std::move(data).finish();
  model_file_ = model_file_for(data_location);
}

SourcePtr FilePlan::model_file_for(const std::string& data_location) const {
  return splice_skeleton(*skeleton_, [&](uint64_t index) {
    const Entry& entry = entries_.at(index);
    const Tensor& tensor = entry.constant->tensor;
    onnx::TensorProto header;
    export_tensor_header(*entry.constant, entry.name, header);
    if (!entry.data_offset) {
      return with_inline_data(header.SerializeAsString(), inline_data(tensor));
    }
    set_external_range(entry.other_location.empty() ? data_location : entry.other_location,
                       *entry.data_offset, tensor.byte_size(), header);
    Rope message;
    message.append(header.SerializeAsString());
    return message;
  });
}

}  // namespace graftwork::onnx_io
