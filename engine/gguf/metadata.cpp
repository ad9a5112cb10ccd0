#include "engine/gguf/metadata.h"

#include <array>
#include <type_traits>

#include "engine/base/error.h"

namespace ternd::gguf {
namespace {

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <typename T>
constexpr bool kIsIntegerArray = false;
template <typename T>
constexpr bool kIsIntegerArray<std::vector<T>> = kIsInteger<T>;

[[noreturn]] void fail_type(std::string_view key, const Value& value, std::string_view wanted) {
  fail("metadata key {} must be {}, but has type {}", key, wanted, type_name(value));
}

template <typename Integer>
int64_t widen(std::string_view key, Integer value) {
  if (!std::in_range<int64_t>(value)) fail("metadata key {} is too large: {}", key, value);
  return static_cast<int64_t>(value);
}

template <typename T>
const T* exactly(std::string_view key, const Value* value, std::string_view wanted) {
  if (value == nullptr) return nullptr;
  if (!std::holds_alternative<T>(*value)) fail_type(key, *value, wanted);
  return &std::get<T>(*value);
}

template <typename T>
std::optional<T> copy_of(const T* value) {
  return value != nullptr ? std::optional<T>(*value) : std::nullopt;
}

}  // namespace

std::string type_name(const Value& value) {
  constexpr std::array kScalars = {"u8",  "i8",   "u16",    "i16", "u32", "i32",
                                   "f32", "bool", "string", "u64", "i64", "f64"};
  static_assert(2 * kScalars.size() == std::variant_size_v<Value>);
  const std::string scalar = kScalars[value.index() % kScalars.size()];
  return value.index() < kScalars.size() ? scalar : scalar + "[]";
}

void Metadata::set(std::string key, Value value) {
  const auto [place, is_new] = index_.try_emplace(key, entries_.size());
  if (is_new) {
    entries_.emplace_back(std::move(key), std::move(value));
  } else {
    entries_[place->second].second = std::move(value);
  }
}

const Value* Metadata::find(std::string_view key) const {
  const auto place = index_.find(key);
  return place == index_.end() ? nullptr : &entries_[place->second].second;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto convert = [&]<typename T>(const T& held) -> int64_t {
    if constexpr (kIsInteger<T>) return widen(key, held);
    fail_type(key, *value, "an integer");
  };
  return std::visit(convert, *value);
}

std::optional<double> Metadata::real(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto convert = [&]<typename T>(const T& held) -> double {
    if constexpr (kIsInteger<T> || std::is_floating_point_v<T>) return static_cast<double>(held);
    fail_type(key, *value, "a number");
  };
  return std::visit(convert, *value);
}

std::optional<bool> Metadata::boolean(std::string_view key) const {
  return copy_of(exactly<bool>(key, find(key), "a boolean"));
}

std::optional<std::string> Metadata::string(std::string_view key) const {
  return copy_of(exactly<std::string>(key, find(key), "a string"));
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto convert = [&]<typename T>(const T& held) -> std::vector<int64_t> {
    if constexpr (kIsIntegerArray<T>) {
      std::vector<int64_t> wide;
      wide.reserve(held.size());
      for (const auto element : held) wide.push_back(widen(key, element));
      return wide;
    }
    fail_type(key, *value, "an array of integers");
  };
  return std::visit(convert, *value);
}

const std::vector<float>* Metadata::floats(std::string_view key) const {
  return exactly<std::vector<float>>(key, find(key), "an array of f32");
}

const std::vector<std::string>* Metadata::strings(std::string_view key) const {
  return exactly<std::vector<std::string>>(key, find(key), "an array of strings");
}

}  // namespace ternd::gguf
