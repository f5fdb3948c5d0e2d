// Internal. Lists of types, so that one list can drive every table that must agree with it.
#pragma once

#include <type_traits>

namespace placelab {

template <class... T>
struct List {
  static constexpr int kSize = sizeof...(T);
};

template <class... A, class... B>
List<A..., B...> operator+(List<A...>, List<B...>);

template <class... Lists>
using Concat = decltype((List<>() + ... + Lists()));

template <template <class> class F, class... T>
List<F<T>...> each(List<T...>);

/// List<F<T>...>.
template <template <class> class F, class Types>
using Each = decltype(each<F>(Types()));

/// The position of Wanted, or -1.
template <class Wanted, class... T>
constexpr int index_of(List<T...> /*list*/) {
  int index = 0;
  return (... || (++index, std::is_same_v<Wanted, T>)) ? index - 1 : -1;
}

}  // namespace placelab
