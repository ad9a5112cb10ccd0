#include "server/hub/repository.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fstream>

#include "engine/base/values.h"
#include "server/base/files.h"

namespace ternd::hub {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr int kMaxPages = 200;
constexpr size_t kMaxPageBytes = 64 << 20;

std::string text_field(const json::value& object, std::string_view name) {
  const json::value* field = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  return field && field->is_string() ? std::string(field->get_string()) : "";
}

// Gives an empty string for anything but a checksum, since the hub masks the checksums of a gated
// repository.
std::string hex_or_empty(const std::string& text, size_t digits) {
  const std::string hex = lower_case(text);
  const bool is_hex = hex.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hex && hex.size() == digits ? hex : "";
}

RemoteFile read_entry(const json::value& entry) {
  constexpr int64_t kMaxFileBytes = int64_t{1} << 50;
  const json::value* size = entry.get_object().if_contains("size");
  if (!size || !size->is_int64() || size->get_int64() < 0 || size->get_int64() > kMaxFileBytes) {
    fail("the listing gives no valid size for '{}'", printable(text_field(entry, "path")));
  }
  RemoteFile file{.path = text_field(entry, "path"), .size = size->get_int64()};
  const json::value* large = entry.get_object().if_contains("lfs");
  if (large && large->is_object()) {
    file.sha256 = hex_or_empty(text_field(*large, "oid"), 64);
  } else {
    file.git_sha1 = hex_or_empty(text_field(entry, "oid"), 40);
  }
  return file;
}

void read_page(const std::string& body, std::vector<RemoteFile>& files) {
  boost::system::error_code error;
  const json::value entries = json::parse(body, error);
  if (error || !entries.is_array()) fail("the reply is not a list of files");
  for (const json::value& entry : entries.get_array()) {
    if (text_field(entry, "type") == "file") files.push_back(read_entry(entry));
  }
}

// Reads `<https://host/path?query>; rel="next"`. Only the query is used, so that the token stays
// with the endpoint whatever host the link names.
std::string next_page_query(const std::string& link) {
  const size_t relation = link.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t begin = link.find('?', link.rfind('<', relation));
  const size_t end = link.rfind('>', relation);
  return begin < end && end != std::string::npos ? link.substr(begin, end - begin) : "";
}

std::string read_endpoint() {
  std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://");
  }
  return endpoint;
}

// A token pasted or read from a file often brings a line ending.
std::string read_token(const std::string& given) {
  std::string token =
      printable(given.empty() ? environment_variable("HF_TOKEN").value_or("") : given);
  std::erase(token, ' ');
  return token;
}

std::chrono::seconds read_stall_limit() {
  const std::string seconds = environment_variable("HF_HUB_DOWNLOAD_TIMEOUT").value_or("30");
  try {
    return std::chrono::seconds(parse_int(seconds, 1, INT32_MAX));
  } catch (const Error& error) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT: {}", error.what());
  }
}

}  // namespace

Repository::Repository(std::string name, const Access& access, Retrier retrier)
    : name_(std::move(name)),
      retrier_(std::move(retrier)),
      endpoint_(read_endpoint()),
      token_(read_token(access.token)),
      is_offline_(access.is_offline),
      stall_limit_(read_stall_limit()) {}

std::vector<RemoteFile> Repository::list() const {
  std::vector<RemoteFile> files;
  std::string query = "?recursive=true";
  const auto read_next_page = [&] {
    std::string body;
    const auto append = [&](int64_t, std::string_view bytes) {
      if (body.append(bytes).size() > kMaxPageBytes) fail("the listing is too large");
    };
    const GetReply reply = get(fmt::format("api/models/{}/tree/main{}", name_, query), {}, append);
    read_page(body, files);
    query = next_page_query(reply.link);
  };
  for (int page = 0; !query.empty(); ++page) {
    if (page == kMaxPages) fail("the listing of {} does not end", name_);
    retrier_.run("list " + name_, read_next_page, [] { return 0; });
  }
  return files;
}

std::string Repository::read(const RemoteFile& file, int64_t begin, int64_t end) const {
  std::string bytes;
  const auto reached = [&] { return begin + std::ssize(bytes); };
  const auto append = [&](int64_t offset, std::string_view piece) {
    bytes += piece.substr(std::min(reached() - offset, std::ssize(piece)));
  };
  const auto read_rest = [&] {
    if (reached() < end) get(route_of(file), {reached(), end}, append);
    if (reached() < end) throw TransientError(fmt::format("it ended at byte {}", reached()));
  };
  retrier_.run("read from " + name_, read_rest, reached);
  return bytes;
}

void Repository::fetch(const RemoteFile& file, const fs::path& partial,
                       const Progress& progress) const {
  retrier_.run(
      fmt::format("download {} from {}", file.path, name_),
      [&] { fetch_once(file, partial, progress); }, [&] { return size_or_zero(partial); });
}

void Repository::fetch_once(const RemoteFile& file, const fs::path& partial,
                            const Progress& progress) const {
  std::ofstream output(partial, std::ios::binary | std::ios::app);
  const auto check_output = [&] {
    if (!output.flush()) fail_system_call("write", partial);
  };
  check_output();
  int64_t size = size_or_zero(partial);
  if (size >= file.size) return;

  const auto write = [&](int64_t offset, std::string_view bytes) {
    if (offset < size) fs::resize_file(partial, offset);
    size = offset + std::ssize(bytes);
    if (size > file.size) {
      output.close();  // Windows removes no file that is open
      fs::remove(partial);
      fail("it is longer than the {} bytes listed", file.size);
    }
    output.write(bytes.data(), std::ssize(bytes));
    check_output();
    progress("downloading", size, file.size);
  };
  get(route_of(file), {.begin = size}, write);
  if (size < file.size) {
    throw TransientError(fmt::format("it ended after {} of {} bytes", size, file.size));
  }
}

std::string Repository::route_of(const RemoteFile& file) const {
  constexpr auto kPlain = boost::urls::unreserved_chars + '/';
  return fmt::format("{}/resolve/main/{}", name_, boost::urls::encode(file.path, kPlain));
}

GetReply Repository::get(const std::string& route, const ByteRange& range,
                         decltype(GetRequest::on_data) on_data) const {
  if (is_offline_) fail("it is not in the cache, and --offline forbids a download");
  GetReply reply = http_get({.url = endpoint_ + '/' + route,
                             .bearer_token = token_,
                             .range = range,
                             .stall_limit = stall_limit_,
                             .on_data = std::move(on_data)});
  if (reply.status != 200 && reply.status != 206) explain(reply);
  return reply;
}

void Repository::explain(const GetReply& reply) const {
  const long status = reply.status;
  switch (status) {
    case 401:
      if (!token_.empty()) fail("the token of --hf-token or HF_TOKEN was not accepted (HTTP 401)");
      fail("it is private, gated or does not exist (HTTP 401); check the name, or set HF_TOKEN");
    case 403:
      fail("access is denied (HTTP 403); a gated model needs its terms accepted, and HF_TOKEN");
    case 404: fail("it does not exist (HTTP 404); check the name");
    default: break;
  }
  const std::string wait = reply.wait.count() > 0
                               ? fmt::format(", and it asks for a wait of {} s", reply.wait.count())
                               : "";
  if (status == 429) {
    throw BusyError(fmt::format("the hub has had too many requests (HTTP 429){}{}", wait,
                                token_.empty() ? "; HF_TOKEN raises its limit" : ""),
                    reply.wait);
  }
  if (status >= 500 || status == 408) {
    const std::string message = fmt::format("the server failed (HTTP {}){}", status, wait);
    if (wait.empty()) throw TransientError(message);
    throw BusyError(message, reply.wait);
  }
  fail("unexpected reply (HTTP {})", status);
}

}  // namespace ternd::hub
