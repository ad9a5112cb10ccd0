#pragma once

#include <boost/json/value.hpp>

namespace ternd::constraints {

// The schema with a double for each wide number, since grammars know no other. Throws an Error if
// `enum` or `const` lists one, which the model would then be made to write wrongly.
boost::json::value without_wide_numbers(boost::json::value schema);

}  // namespace ternd::constraints
