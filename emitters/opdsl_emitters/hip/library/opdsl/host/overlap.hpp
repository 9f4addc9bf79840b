// Refuses a call in which a written tensor may share memory with itself or with another.
#pragma once

#include <cstdlib>
#include <numeric>

#include "extents.hpp"

namespace opdsl {

// A tensor's elements in memory.
struct Footprint {
    i64 address;
    int rank, element_bytes;
    i64 extents[max_rank], strides[max_rank];  // In elements.
    i64 first, last;                           // Its lowest and highest byte.
    bool is_empty;

    Footprint() = default;

    explicit Footprint(const DLTensor& tensor)
        : address(i64(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset)),
          rank(tensor.ndim),
          element_bytes(tensor.dtype.bits / 8),
          first(address),
          last(address + element_bytes - 1),
          is_empty(std::count(tensor.shape, tensor.shape + rank, 0) > 0) {
        i64 row_major = 1;
        for (int d = rank - 1; d >= 0; --d) {
            extents[d] = tensor.shape[d];
            strides[d] = extents[d] == 1 || is_empty ? 0 : tensor.strides ? tensor.strides[d] : row_major;
            row_major = product(row_major, extents[d]);
            // With room to spare, so that no sum of these overflows.
            const i64 reach = product(product(strides[d], extents[d] - 1), element_bytes * 64) / 64;
            (reach < 0 ? first : last) += reach;
        }
    }

    bool is_same_view(const Footprint& other) const {
        return address == other.address && rank == other.rank &&
               std::equal(extents, extents + rank, other.extents) &&
               std::equal(strides, strides + rank, other.strides);
    }
};

enum class Answer { no, yes, unknown };

// Whether a number is a sum of strides, each taken at most so many times. A search that grows long gives up.
class SumSearch {
public:
    void allow(i64 stride, i64 most) {
        if (stride == 0 || most == 0) return;
        Term* const end = terms + count;
        Term* const at =
            std::find_if(terms, end, [&](const Term& term) { return term.stride <= std::abs(stride); });
        if (at == end || at->stride != std::abs(stride)) {
            std::copy_backward(at, end, end + 1);
            *at = {std::abs(stride), 0, 0, 0};
            ++count;
        }
        at->most += most;
    }

    Answer reaches(i64 target) {
        terms[count] = terms[count + 1] = {};
        for (int i = count - 1; i >= 0; --i) {
            terms[i].reach = terms[i].stride * terms[i].most + terms[i + 1].reach;
            terms[i].divisor = std::gcd(terms[i].stride, terms[i + 1].divisor);
        }
        return search(0, target, terms[0].most) ? Answer::yes : effort < 0 ? Answer::unknown : Answer::no;
    }

private:
    struct Term {
        i64 stride, most;
        i64 reach, divisor;  // Of this and all smaller strides.
    };

    // Looks only for the sum that prefers large strides, so none in which some of the next stride could be
    // traded for more of this one. That keeps the search short however long the dimensions are.
    bool search(int i, i64 target, i64 most) {
        const Term &term = terms[i], &next = terms[i + 1];
        if (target == 0) return true;
        if (target < 0 || target > term.reach || target % term.divisor) return false;
        const i64 common = std::gcd(term.stride, next.stride);
        for (i64 times = std::min(most, target / term.stride); times >= 0 && effort-- > 0; --times) {
            const bool can_trade = times + next.stride / common <= term.most;
            const i64 most_next = can_trade ? std::min(next.most, term.stride / common - 1) : next.most;
            const i64 rest = target - times * term.stride;
            if (rest > most_next * next.stride + terms[i + 2].reach) break;
            if (search(i + 1, rest, most_next)) return true;
        }
        return false;
    }

    Term terms[2 * max_rank + 3];
    int count = 0;
    int effort = 1000000;
};

inline Answer overlaps(const Footprint& a, const Footprint& b) {
    if (a.is_empty || b.is_empty || a.last < b.first || b.last < a.first) return Answer::no;
    // Steps up from the first byte of one, and down from the last of the other, must meet.
    // Elements are aligned, so it is enough to step in units of the smaller.
    const int unit = std::min(a.element_bytes, b.element_bytes);
    SumSearch search;
    for (const Footprint* side : {&a, &b}) {
        search.allow(1, side->element_bytes / unit - 1);
        for (int d = 0; d < side->rank; ++d)
            search.allow(side->strides[d] * (side->element_bytes / unit), side->extents[d] - 1);
    }
    return search.reaches((b.last - a.first) / unit);
}

inline Answer overlaps_itself(const Footprint& tensor) {
    // Most tensors are row-major, perhaps with gaps, which needs no search.
    bool is_nested = true;
    i64 span = 0;
    for (int d = tensor.rank - 1; d >= 0; --d) {
        is_nested &= tensor.extents[d] == 1 || std::abs(tensor.strides[d]) > span;
        span += std::abs(tensor.strides[d]) * (tensor.extents[d] - 1);
    }
    if (tensor.is_empty || is_nested) return Answer::no;
    // Two elements that coincide differ first in some dimension, and the later ones make up for that.
    for (int d = 0; d < tensor.rank; ++d) {
        if (tensor.extents[d] == 1) continue;
        SumSearch search;
        i64 target = -std::abs(tensor.strides[d]);
        search.allow(tensor.strides[d], tensor.extents[d] - 2);
        for (int later = d + 1; later < tensor.rank; ++later) {
            search.allow(tensor.strides[later], 2 * (tensor.extents[later] - 1));
            target += std::abs(tensor.strides[later]) * (tensor.extents[later] - 1);
        }
        if (const Answer answer = search.reaches(target); answer != Answer::no) return answer;
    }
    return Answer::no;
}

inline void check_overlaps(const Call& call, const Footprint* footprints) {
    const Op& op = call.op;
    const char* const doubt = ": the strides are too intricate to tell; pass a copy";
    for (int w = 0; w < op.tensor_count; ++w) {
        if (!call.tensors[w] || op.tensors[w].use == Use::input) continue;
        const auto fail = [&](const auto&... parts) {
            refuse(OPDSL_VALUE_ERROR, "`", op.tensors[w].name, "` is written, and ", parts...);
        };
        const Answer itself = overlaps_itself(footprints[w]);
        if (itself == Answer::yes) fail("its elements overlap");
        if (itself == Answer::unknown) fail("its elements may overlap", doubt);
        for (int t = 0; t < op.tensor_count; ++t) {
            if (t == w || !call.tensors[t]) continue;
            const DLDataType &a = call.tensors[w]->dtype, &b = call.tensors[t]->dtype;
            const bool may_share = (op.tensors[w].may_share >> t & 1) && a.code == b.code && a.bits == b.bits;
            if (may_share && footprints[w].is_same_view(footprints[t])) continue;
            const Answer other = overlaps(footprints[w], footprints[t]);
            if (other == Answer::yes) fail("overlaps `", op.tensors[t].name, "`");
            if (other == Answer::unknown) fail("may overlap `", op.tensors[t].name, "`", doubt);
        }
    }
}

}  // namespace opdsl
