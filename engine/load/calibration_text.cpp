#include "engine/load/calibration_text.h"

#include <string_view>

#include "engine/tokenizer/tokenizer.h"

namespace ternd {
namespace {

// A little of each kind of thing that a model reads, with few words twice.
constexpr std::string_view kText =
    R"(A river carries more than water. Sand, clay and broken stone travel with it, and where the current slows they settle into banks that farmers have worked since about 3000 BC. Towns grew at the crossings, because a bridge was costly and everyone had to use it.

"Could you tell me why my script keeps failing?" she asked. "It worked on Tuesday!"
Sure. The file is opened before the folder exists, so try this:

```python
def save_report(path: str, rows: list[dict]) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as out:
        json.dump({"count": len(rows), "items": rows}, out)
    return 0
```

1. If x + 2y = 17 and y = 4, then x is 9.
2. Le train partira demain matin; 今天的天气很好。

In the following season, the club won 12 of its 30 games (its best record in Europe), although critics described the defence as slow and the owners sold the stadium. Researchers later showed that such proteins bind only at low temperatures, which may explain how the species survives winter. Nobody expected the election to be close, and the government resigned within a week.
)";

}  // namespace

std::vector<Token> calibration_tokens(const gguf::Metadata& metadata, int vocabulary, int count) {
  // A synthetic model has no tokenizer, and to it any tokens are as good as others.
  std::vector<Token> tokens(kText.begin(), kText.end());
  if (metadata.find("tokenizer.ggml.model") != nullptr) {
    tokens = Tokenizer(metadata).encode(kText, {.add_special = true});
  }
  if (std::ssize(tokens) > count) tokens.resize(count);
  for (Token& token : tokens) token = static_cast<Token>(static_cast<uint32_t>(token) % vocabulary);
  return tokens;
}

}  // namespace ternd
