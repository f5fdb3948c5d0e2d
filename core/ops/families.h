// Internal. The families of ops, each in the file of its name.
#pragma once

#include "core/ops/rules.h"

namespace placelab::records {

void add_arrays(Records& records);
void add_control_flow(Records& records);
void add_elementwise(Records& records);
void add_gathers(Records& records);
void add_images(Records& records);
void add_input_pipelines(Records& records);
void add_linear_algebra(Records& records);
void add_lists(Records& records);
void add_networks(Records& records);
void add_products(Records& records);
void add_random(Records& records);
void add_rearranging(Records& records);
void add_reductions(Records& records);
void add_selection(Records& records);
void add_slices(Records& records);
void add_sparse(Records& records);
void add_special_functions(Records& records);
void add_training(Records& records);
void add_variables(Records& records);
/// To the records of all the others.
void add_refusals(Records& records);

}  // namespace placelab::records
