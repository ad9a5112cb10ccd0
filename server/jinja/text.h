#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "server/jinja/budget.h"
#include "server/jinja/unicode.h"

namespace ternd::jinja {

enum class Origin { kTemplate, kForeign };

// A string that remembers which of its bytes are foreign: from outside the template. Every
// operation on strings is built from these few, so the record survives whatever a template does.
class Text {
 public:
  // Appends what a character becomes.
  using Rewrite = std::function<void(Character character, std::string& out)>;

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate) {
    append(bytes, origin);
  }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  // The foreign ranges are sorted, and do not touch each other.
  std::span<const ByteRange> foreign() const { return foreign_; }

  // The source of an append is never this text itself.
  void append(std::string_view bytes, Origin origin = Origin::kTemplate);
  void append(const Text& source) { append(source, 0, source.size()); }
  void append(const Text& source, size_t begin, size_t end);
  void append_rewritten(const Text& source, const Rewrite& rewrite);

  Text slice(size_t begin, size_t end) const;

 private:
  void mark_foreign(size_t begin, size_t end);

  std::basic_string<char, std::char_traits<char>, MeteredAllocator<char>> bytes_;
  MeteredVector<ByteRange> foreign_;
};

}  // namespace ternd::jinja
