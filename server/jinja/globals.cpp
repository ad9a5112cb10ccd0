#include "engine/base/error.h"
#include "server/base/c_library.h"
#include "server/jinja/builtins.h"
#include "server/jinja/namespace.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {
namespace {

constexpr size_t kMaxRange = 100'000;  // as in Jinja's sandbox

class Joiner final : public Object {
 public:
  explicit Joiner(Value separator) : separator_(std::move(separator)) {}

  std::string_view type_name() const override { return "joiner"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override {
    arguments.expect_none();
    return std::exchange(used_, true) ? separator_ : Text();
  }

 private:
  Value separator_;
  bool used_ = false;
};

class Cycler final : public Object {
 public:
  explicit Cycler(Values items) : items_(std::move(items)) {}

  std::string_view type_name() const override { return "cycler"; }
  Value attribute(const Value& name) override {
    if (name.view() == "current") return items_[position_];
    if (name.view() == "next") return bind_builtin(next, Value(shared_from_this()));
    if (name.view() == "reset") return bind_builtin(reset, Value(shared_from_this()));
    return Value::undefined(name);
  }

 private:
  static Value next(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    Cycler& cycler = *self.as<Cycler>();
    const size_t following = (cycler.position_ + 1) % cycler.items_.size();
    return cycler.items_[std::exchange(cycler.position_, following)];
  }

  static Value reset(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    self.as<Cycler>()->position_ = 0;
    return Value::none();
  }

  Values items_;
  size_t position_ = 0;
};

Value range(const Value&, const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const int64_t stop = (second.value ? second : first).required().integer();
  const int64_t step = third.integer_or(1);
  if (step == 0) fail("the step of a range is zero");
  Values numbers;
  int64_t number = second.value ? first.required().integer() : 0;
  while (step > 0 ? number < stop : number > stop) {
    if (numbers.size() == kMaxRange) fail("a range has more than {} items", kMaxRange);
    numbers.push_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return numbers;
}

Value dict(const Value&, const Arguments& arguments) { return map_from(arguments); }

Value make_namespace(const Value&, const Arguments& arguments) {
  return Value(make_object<Namespace>(map_from(arguments)));
}

Value joiner(const Value&, const Arguments& arguments) {
  return Value(make_object<Joiner>(arguments.bind("sep")[0].value_or(Text(", "))));
}

Value cycler(const Value&, const Arguments& arguments) {
  if (arguments.positional.empty()) fail("a cycler needs at least one item");
  return Value(make_object<Cycler>(arguments.positional));
}

Value raise_exception(const Value&, const Arguments& arguments) {
  fail("{}", to_string(arguments.only("message")).view());
}

// `now` is in seconds since 1970.
Value format_time(const Value& now, const Arguments& arguments) {
  const Text& pattern = arguments.only("format").text();
  MeteredVector<char> buffer(16 * pattern.size() + 1);  // "%c" grows the most, to 24 bytes
  const size_t size =
      format_local_time({buffer.data(), buffer.size()}, pattern.view(), now.integer());
  return Text({buffer.data(), size},
              pattern.foreign().empty() ? Origin::kTemplate : Origin::kForeign);
}

constexpr NamedBuiltin kFunctions[] = {
    {"cycler", cycler},
    {"dict", dict},
    {"joiner", joiner},
    {"namespace", make_namespace},
    {"raise_exception", raise_exception},
    {"range", range},
};

}  // namespace

Map make_globals(std::chrono::system_clock::time_point now) {
  Map globals;
  for (const auto& [name, function] : kFunctions) globals.set(name, bind_builtin(function, {}));
  const int64_t seconds = std::chrono::system_clock::to_time_t(now);
  globals.set("strftime_now", bind_builtin(format_time, seconds));
  return globals;
}

}  // namespace ternd::jinja
