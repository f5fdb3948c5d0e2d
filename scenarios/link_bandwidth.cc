#include <unistd.h>

#include <filesystem>

#include "core/cost/profile.h"
#include "scenarios/harness/scenario.h"
#include "tools/files/write.h"

namespace placelab::scenarios {

namespace {

// The cost policy, for a T4 on a link of this speed.
Session with_link(const GraphBuilder& g, const Devices& devices, double gb_per_s) {
  Profile profile = load_profile("t4");
  profile.name = fmt::format("a T4 at {} GB/s", gb_per_s);
  profile.link.upload_gb_per_s = profile.link.download_gb_per_s = gb_per_s;
  const std::string path =
      std::filesystem::temp_directory_path() / fmt::format("placelab-link-{}.json", getpid());
  write_file(path, to_json(profile));
  const Scope clean_up([&] { std::remove(path.c_str()); });
  return {g, devices, {.policy = Policy::cost, .machine = path}};
}

}  // namespace

SCENARIO(link_bandwidth, why_elsewhere,
         "One producer, with its consumer on the CPU or the GPU, and a slow or a fast link.") {
  std::vector<std::string> producers;
  for (const char* consumer : {"CPU:0", "GPU:0"}) {
    GraphBuilder g;
    const Output x = g.constant({1.F, 2.F, 3.F}, "x");
    const Output made = g.square(x, "producer");
    const Output bias = g.scalar(1.F, "generator");
    const Output y = g.on(consumer, [&] { return g.add(made, bias, "consumer"); });

    Session session(g, s.devices(1));
    const Ran ran = s.run(fmt::format("The consumer on {}", consumer), session, {y});
    s.expect_values(ran.value(), {2, 5, 10});
    s.expect_placed(ran.op("generator"), consumer, "follows_consumers");
    producers.push_back(ran.op("producer").device);
  }

  const auto product_device = [&](const char* title, double gb_per_s, bool consumer_on_gpu) {
    constexpr int kSize = 1024;
    GraphBuilder g;
    const Output x = g.placeholder(DType::float32, {kSize, kSize}, "x");
    const Output product = g.matmul(x, x, "producer");
    const Output y =
        g.on(consumer_on_gpu ? "GPU:0" : "CPU:0", [&] { return g.mul(product, x, "consumer"); });
    Session session = with_link(g, s.devices(1), gb_per_s);
    const Ran ran =
        s.run(title, session, {y}, {{x, Tensor::filled(DType::float32, {kSize, kSize}, 1)}});
    s.expect_values(ran.value(), std::vector<double>(ran.value().size(), kSize));
    return brief(ran.op("producer").device);
  };
  const std::string fast = product_device("Cost policy: a fast link", 20, false);
  const std::string slow = product_device("Cost policy: a slow link", 1, false);
  const std::string drawn =
      product_device("Cost policy: a slow link, and the consumer on the GPU", 1, true);

  s.judge({"Bandwidth and later ops steer placement.", Verdict::holds_under_cost_policy,
           verdict(producers[0] != producers[1], fast != slow && slow != drawn),
           fmt::format("TensorFlow's placer knows no bandwidths, and only a node without inputs "
                       "follows its consumers. "
                       "The cost policy put one product on {} with a link of 20 GB/s and on {} "
                       "with 1 GB/s; and then "
                       "on {}, once its consumer was there.",
                       fast, slow, drawn)});
}

}  // namespace placelab::scenarios
