// Internal. A report in each form. Every form keeps users' text as text.
#pragma once

#include "tools/analysis/kernel_listing.h"
#include "tools/analysis/report.h"

namespace placelab {

std::string render_text(const Report& report);
std::string render_json(const Report& report);
/// One page, which needs no other file.
std::string render_html(const Report& report);

std::string render_text(const KernelListing& listing);
std::string render_json(const KernelListing& listing);

}  // namespace placelab
