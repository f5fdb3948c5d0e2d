#include "tools/tensorflow/ops/families.h"

#include <mutex>

namespace placelab::records {

void add_tensorflow_families() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const auto add : {add_gathers, add_images, add_input_pipelines, add_linear_algebra,
                           add_lists, add_networks, add_random, add_rearranging, add_selection,
                           add_sparse, add_special_functions, add_training, add_refusals})
      add(Records::all());
  });
}

}  // namespace placelab::records
