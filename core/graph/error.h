// The path by which programs know `Error`.
#pragma once

#include "core/base/error.h"
