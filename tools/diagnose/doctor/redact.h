// Internal.
#pragma once

#include <string>
#include <vector>

namespace placelab {

/// Takes out of a text what should not be pasted in public: the home folder, the names of the user
/// and the host, and the values of variables that look secret.
class Redactor {
 public:
  /// Of this process, and of `variables` (each NAME=VALUE).
  explicit Redactor(const std::vector<std::string>& variables);

  std::string operator()(std::string text) const;
  /// A path as one word for the user's shell, which puts back what it can of what was taken out.
  std::string for_shell(std::string path) const;

 private:
  struct Rewrite {
    std::string pattern;  ///< Its two groups are what stands before and after the secret.
    std::string mask;
    std::string expansion;  ///< How a shell gets the secret, as "${USER}". Empty if it cannot.
  };

  std::vector<Rewrite> rewrites_;
};

}  // namespace placelab
