// Internal.
#pragma once

#include <vector>

namespace placelab::python {

/// From now on the kernel lets no thread of this process change a file, start or signal another
/// process, or connect to anything. That cannot be undone. It guards against accidents, and is no
/// sandbox for hostile code.
///
/// Files that are open for writing can then only be read, or swallow what is written, and shared
/// mappings of them become private. Standard output and error, and the `kept` descriptors, stay as
/// they are. A file can still be made by openat() with `gate` as its folder. Throws Unimplemented,
/// having changed nothing, if the kernel cannot do this.
void seal_process(int gate, const std::vector<int>& kept);

}  // namespace placelab::python
