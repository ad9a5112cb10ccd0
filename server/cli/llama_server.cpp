#include "server/cli/llama_server.h"

#include <curl/curl.h>

#include <memory>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/quote.h"
#include "server/base/request_limits.h"

namespace ternd {
namespace {

namespace json = boost::json;

constexpr std::string_view kTexts[] = {
    "The lighthouse keeper climbed the stairs each evening, and wrote the weather in a book.",
    "def mean(values):\n    total = sum(values)\n    return total / len(values)\n",
    "In 1969, 3 astronauts flew 384,400 km; they didn't stay for long.",
    "Le café est fermé le lundi. Сегодня идёт дождь. "
    "今日は晴れです。🙂",
};
constexpr int kPredictionsPerText = 3;
constexpr int kLikeliestTokens = 5;

constexpr long kConnectSeconds = 10;
constexpr long kReplySeconds = 600;
constexpr size_t kMaxReplyBytes = 1 << 20;
constexpr size_t kMaxQuotedBytes = 200;

size_t append_to_reply(char* data, size_t, size_t size, void* reply) noexcept {
  auto& text = *static_cast<std::string*>(reply);
  if (text.size() + size > kMaxReplyBytes) return 0;
  text.append(data, size);
  return size;
}

std::string post(const std::string& url, const std::string& body) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!curl || !headers) fail("cannot start libcurl");
  std::string reply;
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, kReplySeconds);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, append_to_reply);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &reply);

  const CURLcode code = curl_easy_perform(curl.get());
  if (code == CURLE_WRITE_ERROR) fail("{} does not answer as llama-server does: too long", url);
  if (code != CURLE_OK) fail("cannot reach {}: {}", url, curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status != 200) fail("{} answered {}: {}", url, status, excerpt(reply, kMaxQuotedBytes));
  return reply;
}

// Gives the list that `read` makes of the reply. `read` may throw anything if the reply has another
// form.
template <typename Read>
auto ask_server(const std::string& url, const json::object& request, Read read) {
  const std::string reply = post(url, json_text(request));
  try {
    auto list = read(try_parse_json(reply, RequestLimits().json_depth).value());
    if (list.empty()) fail("the list is empty");
    return list;
  } catch (const std::exception&) {
    fail("{} does not answer as llama-server does: {}", url, excerpt(reply, kMaxQuotedBytes));
  }
}

std::vector<Token> tokenize(const std::string& url, std::string_view text, bool add_special) {
  const json::object request{{"content", text}, {"add_special", add_special}};
  return ask_server(url + "/tokenize", request, [](const json::value& reply) {
    std::vector<Token> tokens;
    for (const json::value& id : reply.at("tokens").as_array()) {
      tokens.push_back(id.to_number<Token>());
    }
    return tokens;
  });
}

// llama-server reports nothing for a drawn token that is half a character, so it is made to draw
// `letter`. Its log-probabilities are from before that bias.
std::vector<TokenLogprob> likeliest_after(const std::string& url, std::span<const Token> prompt,
                                          Token letter) {
  json::array biases;
  biases.emplace_back(json::array{letter, 1000});
  const json::object request{{"prompt", json::array(prompt.begin(), prompt.end())},
                             {"n_predict", 1},
                             {"n_probs", kLikeliestTokens},
                             {"logit_bias", std::move(biases)}};
  return ask_server(url + "/completion", request, [](const json::value& reply) {
    std::vector<TokenLogprob> likeliest;
    const json::value& report = reply.at("completion_probabilities").at(0);
    for (const json::value& entry : report.at("top_logprobs").as_array()) {
      likeliest.push_back(
          {entry.at("id").to_number<Token>(), entry.at("logprob").to_number<float>()});
    }
    return likeliest;
  });
}

}  // namespace

std::vector<selftest::PeerAnswer> ask_llama_server(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/v1")) url.erase(url.rfind('/'));
  const Token letter = tokenize(url, "a", false).back();
  std::vector<selftest::PeerAnswer> answers;
  for (const std::string_view text : kTexts) {
    selftest::PeerAnswer answer{std::string(text), tokenize(url, text, true)};
    const auto tokens = static_cast<int>(answer.tokens.size());
    for (int part = 1; part <= kPredictionsPerText; ++part) {
      const int length = divide_up(tokens * part, kPredictionsPerText);
      answer.predictions.push_back(
          {length, likeliest_after(url, std::span(answer.tokens).first(length), letter)});
    }
    answers.push_back(std::move(answer));
  }
  return answers;
}

}  // namespace ternd
