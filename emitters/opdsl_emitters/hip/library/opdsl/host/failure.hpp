// A refused call. It is thrown inside the runtime, and becomes a status and a message at its edge.
#pragma once

#include <string>

#include "../runtime.hpp"

namespace opdsl {

struct Failure {
    OpdslStatus status;
    std::string message;
};

inline void append(std::string& text, const char* part) { text += part; }
inline void append(std::string& text, const std::string& part) { text += part; }
inline void append(std::string& text, i64 number) { text += std::to_string(number); }

template <class... Parts>
std::string join(const Parts&... parts) {
    std::string text;
    (append(text, parts), ...);
    return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(OpdslStatus status, const Parts&... parts) {
    throw Failure{status, join(parts...)};
}

template <class Number>
std::string show_shape(const Number* extents, int rank) {
    std::string text = "[";
    for (int d = 0; d < rank; ++d) text += join(d ? ", " : "", extents[d]);
    return text + "]";
}

inline i64 product(i64 a, i64 b) {
    i64 result;
    if (__builtin_mul_overflow(a, b, &result))
        refuse(OPDSL_VALUE_ERROR, "the extents or strides overflow 64 bits");
    return result;
}

inline i64 divide_up(i64 a, i64 b) { return a / b + (a % b != 0); }
inline i64 round_up(i64 number, i64 unit) { return divide_up(number, unit) * unit; }

}  // namespace opdsl
