#include "server/tenants/cluster/options.h"

#include <libpq-fe.h>

#include <memory>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/files.h"

namespace ternd {
namespace {

constexpr size_t kNowhere = std::string::npos;

// A name with an escape in it could be any.
bool may_be_secret(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != kNowhere; };
  return has("password") || has("secret") || has("_key") || has("%");
}

}  // namespace

std::string ClusterOptions::read_password() const try {
  if (password_file.empty()) return {};
  const std::string text = read_text_file(password_file);
  std::string password(without_byte_order_mark(text));
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty() || password.find_first_of(std::string_view("\0\n", 2)) != kNowhere) {
    fail("{} must have the password alone, on one line", password_file.string());
  }
  return password;
} catch (const Error& error) {
  fail("cluster.password_file: {}", error.what());
}

// libpq would take part of a badly escaped password for a host, a port or a database's name, and
// quote it in its errors. Its own message about a URL quotes all of it.
void check_database_url(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    fail("expected a URL such as postgresql://USER@HOST:5432/DATABASE");
  }
  const size_t at = url.rfind('@');
  if (at != kNowhere && url.find_first_of("@/?", url.find("//") + 2) != at) {
    fail("in a name or a password in the URL, write @ as %40, / as %2F and ? as %3F");
  }
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!parsed || url != printable(url)) {
    fail("libpq cannot read the URL; check the parameters after its ?, and write % as %25");
  }
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr || std::string_view(option->keyword) != "port") continue;
    if (std::string_view(option->val).find_first_not_of("0123456789,") == kNowhere) continue;
    fail("the URL's port is not a number; the form is postgresql://USER@HOST:5432/DATABASE");
  }
}

std::string without_password(const std::string& url) {
  const size_t query = url.find('?');
  std::string shown = url.substr(0, query);
  const size_t colon = shown.find(':', shown.find("//"));
  if (const size_t at = shown.find('@'); at != kNowhere && colon < at) {
    shown.replace(colon + 1, at - colon - 1, "***");
  }
  if (query == kNowhere) return shown;
  char separator = '?';
  for (const std::string_view pair : split_list(std::string_view(url).substr(query + 1), '&')) {
    const std::string_view name = pair.substr(0, pair.find('='));
    shown += separator;
    shown += may_be_secret(name) ? fmt::format("{}=***", name) : std::string(pair);
    separator = '&';
  }
  return shown;
}

}  // namespace ternd
