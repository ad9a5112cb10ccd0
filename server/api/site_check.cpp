#include "server/api/site_check.h"

#include <algorithm>
#include <boost/url/ipv4_address.hpp>
#include <boost/url/ipv6_address.hpp>

#include "engine/base/values.h"
#include "server/base/api_error.h"
#include "server/base/process.h"

namespace ternd::api {
namespace {

// Gives the name without the port, an IPv6 address's brackets and a final dot.
std::string name_in_host(std::string_view host) {
  if (host.starts_with('[')) return std::string(host.substr(1, host.find(']') - 1));
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return lower_case(host);
}

bool is_ip_address(const std::string& name) {
  return boost::urls::parse_ipv4_address(name) || boost::urls::parse_ipv6_address(name);
}

bool is_origin_of(std::string_view host, std::string_view origin) {
  const std::string own = "://" + lower_case(host);
  return origin == "http" + own || origin == "https" + own;
}

}  // namespace

// Nobody can register any of the names that are added here. Containers know their host by the last
// two.
SiteCheck::SiteCheck(const ServerOptions& options)
    : cors_(options.cors_origins), hosts_(options.allowed_hosts) {
  const std::string machine = lower_case(host_name());
  hosts_.insert(hosts_.end(), {lower_case(options.host), machine, machine + ".local", "localhost",
                               "*.localhost", "host.docker.internal", "host.containers.internal"});
}

void SiteCheck::check(const http::RequestHead& head) const {
  const std::string_view host = head.header("host");
  if (!host.empty() && !allows_host(host)) {
    throw ApiError(403, "host_not_allowed",
                   fmt::format("Without a key, the server does not answer to the name '{}'. Add it "
                               "to server.allowed_hosts (--allowed-hosts).",
                               name_in_host(host)));
  }
  const std::string_view origin = head.header("origin");
  if (!origin.empty() && !is_origin_of(host, origin) && !cors_.allows(origin)) {
    throw ApiError(403, "origin_not_allowed",
                   fmt::format("Without a key, a page from '{}' may not use the server. Add it to "
                               "server.cors_origins (--cors-origins).",
                               origin));
  }
}

bool SiteCheck::allows_host(std::string_view host) const {
  const std::string name = name_in_host(host);
  return is_ip_address(name) || std::ranges::any_of(hosts_, [&](std::string_view allowed) {
           return allowed.starts_with('*') ? name.ends_with(allowed.substr(1)) : name == allowed;
         });
}

}  // namespace ternd::api
