// Keeps up with what each lab says about its keys and its address, and stops what a revoked key has signed.
#pragma once

#include "part.h"
#include "supervisor.h"

namespace pleat::daemon {

std::unique_ptr<Part> make_lab_watch(const Services& services, control::Backend& backend,
                                     Supervisor& supervisor);

}  // namespace pleat::daemon
