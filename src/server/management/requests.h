// The bodies of the calls that add and change projects. A member has its option's name, with underscores.
#pragma once

#include "pleat/server/projects/projects.h"

#include "projects/json_members.h"

namespace pleat::server {

/// The terms that edit-project can change.
void read_terms(JsonMembers& body, ProjectChange& change);
/// What add-project and add-runs share, but for the inputs.
ProjectSpec read_run_options(JsonMembers& body, const GpuFinder& find_gpus);
SteeringChange read_steering(JsonMembers& body);

}  // namespace pleat::server
