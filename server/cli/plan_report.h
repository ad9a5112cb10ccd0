#pragma once

#include <boost/json/object.hpp>
#include <string>

#include "engine/load/loader.h"
#include "server/cli/model_planner.h"
#include "server/models/served_model.h"

// How the log and `check-config` word what a model has been given.
namespace ternd {

// The lines of a server that has one model.
void log_choices(const Config& config, const ServedModel& served, const LoadedModel& model);

// Such as "1.1 GiB of weights, a context of 8192 tokens, and a cache of 16384 tokens in 3.0 GiB".
std::string describe_plan(const MemoryPlan& plan);

// Its name, kind, time of loading and memory, and then its plan, or else why it has none.
std::string describe_planned(const PlannedModel& model);

// A sentence that gives the budget, and says whether the models fit in it together.
std::string describe_budget(const ModelPlanner& planner);

boost::json::object plan_json(const MemoryPlan& plan);
boost::json::object planned_json(const PlannedModel& model);
boost::json::object budget_json(const ModelPlanner& planner);

}  // namespace ternd
