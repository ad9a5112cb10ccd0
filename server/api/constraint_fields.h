#pragma once

#include "server/api/field.h"
#include "server/reply/reply_format.h"

namespace ternd::api {

// Reads the schema, grammar, regular expression or list of choices that a body gives in the fields
// of llama-server, vLLM and their like. Throws an ApiError, also if it gives more than one.
void read_constraint_fields(const Field& body, ReplyRules& rules);

// Throws an ApiError that names `field` if another field has constrained the answer already.
void refuse_second_constraint(const Field& field, const ReplyRules& rules);

}  // namespace ternd::api
