// Internal. What the text and the page of `fit` share.
#pragma once

#include "tools/commands/fit.h"

namespace placelab {

/// The cells of each row, after the titles.
std::vector<std::vector<std::string>> fit_table(const Fit& fit);
/// What the figures rest on, and the notes.
std::vector<std::string> fit_notes(const Fit& fit);

}  // namespace placelab
