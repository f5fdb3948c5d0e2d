// Internal.
#pragma once

#include <nanobind/nanobind.h>

namespace placelab::python {

void add_session(nanobind::module_& module);

}  // namespace placelab::python
