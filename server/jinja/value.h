#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>

#include "server/jinja/object.h"
#include "server/jinja/text.h"

namespace ternd::jinja {

class Map;
class Value;
using Values = MeteredVector<Value>;

// A Python value, or Jinja's Undefined. Copies are cheap and share their content.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInt,
    kFloat,
    kString,
    kList,
    kTuple,
    kView,       // of a dict: has a length, but no indices
    kGenerator,  // from a filter such as `select`: true even when empty
    kDict,
    kObject,
  };

  Value() = default;                  // undefined
  template <std::same_as<bool> Bool>  // so that a pointer does not convert
  Value(Bool flag) : kind_(Kind::kBool), integer_(flag) {}
  Value(int64_t number) : kind_(Kind::kInt), integer_(number) {}
  Value(double number) : kind_(Kind::kFloat), real_(number) {}
  Value(Text text);
  Value(Values items, Kind kind = Kind::kList);
  Value(Map entries);
  explicit Value(std::shared_ptr<Object> object);

  static Value none();
  static Value count(size_t number) { return static_cast<int64_t>(number); }
  static Value string(std::string_view bytes) { return Text(bytes); }
  static Value markup(Text text);  // a string that `safe` or `escape` has vouched for
  static Value group(Value label, Values members);  // a tuple with `grouper` and `list`
  static Value undefined(const Value& name);        // its errors give the name
  // A number that 64 bits cannot hold. It prints as it was spelled, and is otherwise a float.
  static Value wide(double nearest, std::string_view spelling);

  Kind kind() const { return kind_; }
  bool is_undefined() const { return kind_ == Kind::kUndefined; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_integer() const { return kind_ == Kind::kBool || kind_ == Kind::kInt; }
  bool is_number() const { return is_integer() || kind_ == Kind::kFloat; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_markup() const { return markup_; }
  bool is_dict() const { return kind_ == Kind::kDict; }
  bool is_list_or_tuple() const { return kind_ == Kind::kList || kind_ == Kind::kTuple; }
  bool has_items() const { return kind_ >= Kind::kList && kind_ <= Kind::kGenerator; }
  bool is_true() const;
  std::string_view type_name() const;
  std::string_view wide_spelling() const;  // empty unless it is a wide number

  // Each throws an Error for a value of another kind.
  int64_t integer() const;
  double real() const;  // integers too
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Values& items() const;
  const Map& entries() const;

  // Changes are seen through every copy of this value.
  Values& mutable_items() const;
  Map& mutable_entries() const;

  // No other value sees changes made through these: the content is copied first if it is shared.
  Text& unshared_text();
  Values& unshared_items();

  const std::shared_ptr<Object>& object() const { return object_; }
  template <typename T>
  T* as() const {
    return dynamic_cast<T*>(object_.get());
  }

  void require_defined() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  Kind kind_ = Kind::kUndefined;
  bool markup_ = false;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<Object> object_;
};

// Python's `==`, and the order behind `<`, which throws an Error for values that have none.
bool equal(const Value& a, const Value& b);
std::partial_ordering compare(const Value& a, const Value& b);

}  // namespace ternd::jinja
