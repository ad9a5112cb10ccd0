#pragma once

#include <boost/asio/ip/address.hpp>

namespace ternd::http {

// A socket that listens on every IPv6 address sees 127.0.0.1 as ::ffff:127.0.0.1.
inline boost::asio::ip::address unmapped(const boost::asio::ip::address& address) {
  namespace ip = boost::asio::ip;
  if (!address.is_v6() || !address.to_v6().is_v4_mapped()) return address;
  return ip::make_address_v4(ip::v4_mapped, address.to_v6());
}

inline bool is_loopback(const boost::asio::ip::address& address) {
  return unmapped(address).is_loopback();
}

}  // namespace ternd::http
