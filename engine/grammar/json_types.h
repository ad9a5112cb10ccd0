#pragma once

#include <boost/json/value.hpp>
#include <span>

namespace ternd {

// A set of JSON's types. A whole number is an integer however it is written.
struct JsonTypes {
  enum Bit : unsigned {
    kString = 1,
    kInteger = 2,
    kFraction = 4,
    kBoolean = 8,
    kNull = 16,
    kArray = 32,
    kObject = 64,
    kNumber = kInteger | kFraction,
    kAll = 127,
  };

  static Bit of(const boost::json::value& value);
  // Reads a value of `type`; empty if unknown.
  static JsonTypes named(const boost::json::value& name);

  bool has(Bit type) const { return (bits & type) != 0; }

  unsigned bits = 0;
};

// The items of an array, or else the one value, or nothing for a null pointer.
std::span<const boost::json::value> one_or_many(const boost::json::value* value);

// The target of a `$ref`. Null unless it is a JSON pointer into `root`: nothing is ever fetched.
const boost::json::value* follow_reference(const boost::json::value& root,
                                           const boost::json::value& reference);

}  // namespace ternd
