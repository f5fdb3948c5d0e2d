#include "kernels/gpu/discovery.h"

#include <dlfcn.h>

#include <cstdlib>

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/graph/error.h"
#include "kernels/module_path.h"

namespace placelab {
namespace {

constexpr std::string_view kModuleFile = "libplacelab_cuda.so";
// Less than this leaves no room for cuBLAS and a few tensors.
constexpr std::int64_t kLeastFreeBytes = 256 << 20;

struct Loaded {
  const CudaModule* module = nullptr;
  CudaFacts facts;
};

Loaded load() {
  Loaded loaded;
  loaded.facts.built = PLACELAB_WITH_CUDA;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"))
    loaded.facts.visible_devices = visible;
  if (!loaded.facts.built) return loaded;
  // Never closed: tensors may need its code until the process ends.
  void* library = dlopen(module_path(kModuleFile).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "placelab_cuda_module");
  if (entry == nullptr) {
    loaded.facts.load_error = dlerror();
    return loaded;
  }
  loaded.module = reinterpret_cast<decltype(&placelab_cuda_module)>(entry)();
  loaded.module->probe(loaded.facts);
  return loaded;
}

const Loaded& loaded() {
  static const Loaded once = load();
  return once;
}

std::optional<GpuProblem> build_problem(const CudaFacts& facts) {
  if (!facts.built) {
    return {{"not_built", "This placelab was built without CUDA.",
             "Install the CUDA toolkit, put nvcc on PATH, and build again."}};
  }
  if (!facts.load_error.empty()) {
    return {{"missing_library", fmt::format("CUDA support did not load: {}.", facts.load_error),
             "Put the CUDA toolkit's lib64 folder on LD_LIBRARY_PATH."}};
  }
  return std::nullopt;
}

std::optional<GpuProblem> start_problem(const CudaFacts& facts) {
  if (facts.driver_version == 0) {
    return {{"no_driver", "No NVIDIA driver is installed.",
             "If the machine has a card, install its driver; in a container, start it with --gpus "
             "all.",
             "no_driver"}};
  }
  if (facts.driver_mismatch) {
    return {{"driver_error",
             "The NVIDIA kernel module and its library libcuda are of different versions.",
             "After a driver update, reboot. If that does not help, remove the stray libcuda.",
             "driver_mismatch"}};
  }
  if (facts.driver_too_old) {
    return {{"old_driver",
             fmt::format("The driver supports CUDA {}, and this build needs {}.",
                         cuda_version_text(facts.driver_version),
                         cuda_version_text(facts.runtime_version)),
             "Update the driver, or use a build for an older CUDA.", "driver_too_old"}};
  }
  if (facts.error.empty()) return std::nullopt;
  return {{"driver_error", fmt::format("CUDA could not list the cards: {}.", facts.error),
           "Check that nvidia-smi works. After a driver update, reboot.", "no_driver"}};
}

// CUDA reads the list up to its first entry that is no card, such as -1.
bool hides_any_card(std::string_view visible) {
  const std::string_view first = trimmed(visible.substr(0, visible.find(',')));
  return !first.starts_with("GPU-") && !first.starts_with("MIG-") &&
         to_number(first).value_or(-1) < 0;
}

std::optional<GpuProblem> card_problem(const CudaFacts& facts, int ordinal) {
  const CudaCard& card = facts.cards[ordinal];
  if (!card.error.empty() || card.capability >= facts.oldest_capability)
    return taken_problem(card, ordinal);
  return {
      {"old_card",
       fmt::format("Card {} ({}) is sm_{}, and this build starts at sm_{}.", ordinal, card.name,
                   card.capability, facts.oldest_capability),
       fmt::format("Build with -DCMAKE_CUDA_ARCHITECTURES={}, on a toolkit that still supports it.",
                   card.capability)}};
}

}  // namespace

bool has_cuda_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

const CudaFacts& cuda_facts() { return loaded().facts; }

std::vector<GpuProblem> driver_problems(const CudaFacts& facts) {
  std::vector<GpuProblem> problems;
  if (const auto problem = start_problem(facts)) problems.push_back(*problem);
  if (!facts.cards.empty()) return problems;
  if (facts.visible_devices && (problems.empty() || hides_any_card(*facts.visible_devices))) {
    problems.push_back({"hidden",
                        fmt::format("CUDA_VISIBLE_DEVICES is '{}', which leaves no card visible.",
                                    *facts.visible_devices),
                        "Unset it, or list the cards to use, as in CUDA_VISIBLE_DEVICES=0.",
                        "gpu_hidden"});
  } else if (problems.empty()) {
    problems.push_back({"no_card", "The driver is installed, and finds no card.",
                        "Check that nvidia-smi lists one.", "no_driver"});
  }
  return problems;
}

std::optional<GpuProblem> taken_problem(const CudaCard& card, int ordinal) {
  const std::string name = fmt::format("Card {} ({})", ordinal, card.name);
  if (!card.error.empty()) {
    return {{"card_error", fmt::format("{} cannot be opened: {}.", name, card.error),
             "See in nvidia-smi whether another process holds it in exclusive mode.",
             "memory_taken"}};
  }
  if (card.free_bytes >= kLeastFreeBytes) return std::nullopt;
  return {{"memory_taken",
           fmt::format("{} has only {} of {} free.", name,
                       bytes_text(static_cast<double>(card.free_bytes)),
                       bytes_text(static_cast<double>(card.total_bytes))),
           "Find the other process in nvidia-smi. TensorFlow takes nearly all of a card unless "
           "TF_FORCE_GPU_ALLOW_GROWTH=true.",
           "memory_taken"}};
}

GpuDiagnosis diagnose(const CudaFacts& facts) {
  if (const auto problem = build_problem(facts)) return {{}, {*problem}};
  if (auto problems = driver_problems(facts); !problems.empty()) return {{}, std::move(problems)};
  GpuDiagnosis diagnosis;
  for (int ordinal = 0; ordinal < std::ssize(facts.cards); ++ordinal) {
    if (const auto problem = card_problem(facts, ordinal)) {
      diagnosis.problems.push_back(*problem);
    } else {
      diagnosis.usable.push_back(ordinal);
    }
  }
  return diagnosis;
}

std::vector<int> choose_cards(const CudaFacts& facts, std::optional<int> wanted) {
  auto [usable, problems] = diagnose(facts);
  if (!wanted) return usable;
  if (std::ssize(usable) < *wanted) {
    std::string causes;
    for (const GpuProblem& problem : problems)
      causes += fmt::format(" {} {}", problem.message, problem.fix);
    throw Error(ErrorCode::unavailable, "asked for {} CUDA GPUs, and {} can be used.{}", *wanted,
                usable.size(), causes);
  }
  usable.resize(*wanted);
  return usable;
}

std::unique_ptr<Driver> open_cuda_driver(int ordinal) { return loaded().module->open(ordinal); }

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace placelab
