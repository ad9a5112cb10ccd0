#include "server/hub/http_get.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <memory>

#include "engine/base/values.h"

namespace ternd::hub {
namespace {

using Clock = std::chrono::steady_clock;

bool is_transient(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return true;
    default: return false;
  }
}

class Transfer {
 public:
  explicit Transfer(const GetRequest& request) : request_(request) {
    if (!curl_) fail("cannot start libcurl");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_USERAGENT, "ternd");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 1L << 19);
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_write);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    ask_for(request.range);
    if (!request.bearer_token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
    }
    trust_configured_authorities();
  }

  GetReply perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_OK || passed_end_) return {status(), header("Link"), asked_wait()};
    if (code == CURLE_ABORTED_BY_CALLBACK) {
      throw TransientError(fmt::format("nothing arrived for {} s", request_.stall_limit.count()));
    }
    const std::string cause = message_[0] ? message_.data() : curl_easy_strerror(code);
    if (is_transient(code)) throw TransientError(cause);
    throw Error(cause);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(curl_.get(), option, value);
    if (code != CURLE_OK) fail("libcurl refused an option: {}", curl_easy_strerror(code));
  }

  void ask_for(const ByteRange& range) {
    if (range.begin == 0 && !range.end) return;
    const std::string last = range.end ? std::to_string(*range.end - 1) : "";
    set(CURLOPT_RANGE, fmt::format("{}-{}", range.begin, last).c_str());
  }

  // libcurl reads none of these variables by itself.
  void trust_configured_authorities() {
    for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
      if (const auto file = environment_variable(name)) set(CURLOPT_CAINFO, file->c_str());
    }
    if (const auto folder = environment_variable("SSL_CERT_DIR")) {
      // Windows' libcurl reads no such folder, and refuses the option.
      curl_easy_setopt(curl_.get(), CURLOPT_CAPATH, folder->c_str());
    }
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    const bool exists =
        curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK;
    return exists ? found->value : "";
  }

  // Reads the wait from Retry-After, or from huggingface.co's `RateLimit: "api";r=0;t=55`, whose t
  // is the time until its count starts again. It sends that with every reply.
  std::chrono::seconds asked_wait() const {
    constexpr curl_off_t kYear = curl_off_t{365} * 24 * 3600;
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    std::string limit = header("RateLimit");
    std::erase(limit, ' ');
    if (const size_t at = limit.find(";t="); at != std::string::npos && status() == 429) {
      seconds = std::max<curl_off_t>(seconds, std::strtoll(&limit[at + 3], nullptr, 10));
    }
    return std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, kYear));
  }

  int64_t first_offset() const {
    if (status() != 206) return 0;
    const std::string range = header("Content-Range");
    if (!range.starts_with(fmt::format("bytes {}-", request_.range.begin))) {
      fail("the server sent the wrong range, '{}'", printable(range));
    }
    return request_.range.begin;
  }

  void receive(std::string_view bytes) {
    if (status() != 200 && status() != 206) return;
    if (!offset_) offset_ = first_offset();
    const int64_t wanted = request_.range.end.value_or(INT64_MAX) - *offset_;
    passed_end_ = std::ssize(bytes) > wanted;
    bytes = bytes.substr(0, wanted);
    request_.on_data(*offset_, bytes);
    *offset_ += std::ssize(bytes);
    last_data_ = Clock::now();
  }

  // An exception may not cross libcurl's frames.
  static size_t on_write(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.receive({data, size});
      return transfer.passed_end_ ? 0 : size;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto& transfer = *static_cast<Transfer*>(self);
    return Clock::now() - transfer.last_data_ > transfer.request_.stall_limit;
  }

  const GetRequest& request_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::optional<int64_t> offset_;  // of the next byte
  bool passed_end_ = false;
  Clock::time_point last_data_ = Clock::now();
  std::exception_ptr failure_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

GetReply http_get(const GetRequest& request) { return Transfer(request).perform(); }

}  // namespace ternd::hub
