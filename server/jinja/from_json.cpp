#include "server/jinja/from_json.h"

#include <boost/json/value.hpp>

#include "engine/base/json.h"
#include "server/jinja/map.h"

namespace ternd::jinja {

Value from_json(const boost::json::value& json, Origin origin) {
  const DepthGuard guard;
  switch (json.kind()) {
    case boost::json::kind::bool_: return json.get_bool();
    case boost::json::kind::int64: return json.get_int64();
    case boost::json::kind::uint64:
      if (json.get_uint64() > INT64_MAX) return Value::wide(*nearest_double(json), json_text(json));
      return Value::count(json.get_uint64());
    case boost::json::kind::double_: return json.get_double();
    case boost::json::kind::string:
      if (wide_number(json)) return Value::wide(*nearest_double(json), json_text(json));
      return Text(json.get_string(), origin);
    case boost::json::kind::array: return from_json(json.get_array(), origin);
    case boost::json::kind::object: return from_json(json.get_object(), origin);
    default: return Value::none();
  }
}

Value from_json(const boost::json::array& json, Origin origin) {
  Values items;
  for (const boost::json::value& item : json) items.push_back(from_json(item, origin));
  return items;
}

Value from_json(const boost::json::object& json, Origin origin) {
  Map entries;
  for (const auto& member : json) {
    entries.set(Text(member.key(), origin), from_json(member.value(), origin));
  }
  return entries;
}

}  // namespace ternd::jinja
