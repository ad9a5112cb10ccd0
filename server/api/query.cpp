#include "server/api/query.h"

#include <boost/json/value.hpp>
#include <boost/url/pct_string_view.hpp>

#include "engine/base/utf8.h"
#include "engine/base/values.h"

namespace ternd::api {
namespace {

// Boost's parser of whole queries would refuse what curl sends unescaped, such as a name in UTF-8.
std::string unescape_url_part(std::string_view part, bool plus_is_space) {
  std::string escaped;
  for (size_t i = 0; i < part.size(); ++i) {
    escaped += part[i];
    // A % that starts no escape stands for itself, as it does in a browser.
    if (part[i] == '%' && !boost::urls::make_pct_string_view(part.substr(i, 3))) escaped += "25";
  }
  boost::urls::encoding_opts form;
  form.space_as_plus = plus_is_space;
  return to_valid_utf8(boost::urls::pct_string_view(escaped).decode(form));
}

}  // namespace

std::string unescape_path(std::string_view part) { return unescape_url_part(part, false); }

std::vector<std::pair<std::string, std::string>> query_parameters(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> parameters;
  for (const std::string_view pair : split_list(text, '&')) {
    const size_t equals = pair.find('=');
    const std::string_view value = equals < pair.size() ? pair.substr(equals + 1) : "";
    parameters.emplace_back(unescape_url_part(pair.substr(0, equals), true),
                            unescape_url_part(value, true));
  }
  return parameters;
}

boost::json::object parse_query(std::string_view text) {
  boost::json::object members;
  for (const auto& [name, value] : query_parameters(text)) members[name] = value;
  return members;
}

}  // namespace ternd::api
