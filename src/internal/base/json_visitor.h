#pragma once

#include <nlohmann/json.hpp>

namespace graftwork {

/// Takes the events of `sax_parse` and ignores them, so that a subclass overrides just its own.
/// Returning false stops the parser.
class JsonVisitor : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(size_t /*size*/) override { return true; }
  bool start_array(size_t /*size*/) override { return true; }
  bool end_object() override { return true; }
  bool end_array() override { return true; }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }
};

}  // namespace graftwork
