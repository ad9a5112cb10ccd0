#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace ternd::gguf {

template <typename... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;

// A value with the exact type that it has in the file.
using Value = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool,
                            std::string, uint64_t, int64_t, double>;

template <typename T>
inline constexpr bool kIsArray = false;
template <typename T>
inline constexpr bool kIsArray<std::vector<T>> = true;

// Such as "u32" or "string[]".
std::string type_name(const Value& value);

// A file's keys, in order. The typed getters give nothing for an absent key, convert between
// widths, and throw an Error that names the key if its value is of another kind.
class Metadata {
 public:
  using Entry = std::pair<std::string, Value>;

  void set(std::string key, Value value);  // a key that exists keeps its place
  const Value* find(std::string_view key) const;
  const std::vector<Entry>& entries() const { return entries_; }

  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;  // integers too
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::string> string(std::string_view key) const;
  std::optional<std::vector<int64_t>> integers(std::string_view key) const;
  const std::vector<float>* floats(std::string_view key) const;
  const std::vector<std::string>* strings(std::string_view key) const;

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> index_;  // into entries_
};

}  // namespace ternd::gguf
