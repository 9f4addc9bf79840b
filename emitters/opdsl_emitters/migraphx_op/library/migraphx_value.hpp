// What the functions that add an op to a module take and give.
#ifndef OPDSL_MIGRAPHX_VALUE_HPP
#define OPDSL_MIGRAPHX_VALUE_HPP

#include <migraphx/migraphx.hpp>
#include <mutex>
#include <optional>
#include <set>

#include "abi.h"

namespace opdsl_migraphx {

// MIGraphX's API cannot tell the shape of an instruction, so the two travel together.
struct Value {
    migraphx::instruction instruction;
    migraphx::shape shape;
};

inline Value add_parameter(migraphx::module& module, const std::string& name, const migraphx::shape& shape) {
    return {module.add_parameter(name, shape), shape};
}

// Shared by every library in the program. MIGraphX merges allocations of one shape, so no two get the same
// size.
OPDSL_EXPORT inline size_t unused_size(size_t least) {
    static std::mutex lock;
    static std::set<size_t> used;
    const std::lock_guard<std::mutex> held(lock);
    while (!used.insert(least).second) ++least;
    return least;
}

}  // namespace opdsl_migraphx

#endif
