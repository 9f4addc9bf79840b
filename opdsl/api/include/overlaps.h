/* The second half of checks.h: where a call's tensors lie, and whether a written one shares memory. */
#ifndef OPDSL_OVERLAPS_H
#define OPDSL_OVERLAPS_H

#include "checks.h"

/* A tensor's elements in memory. */
typedef struct {
    long long address;
    int rank, element_bytes, dtype;
    long long extents[OPDSL_MAX_RANK], strides[OPDSL_MAX_RANK]; /* In elements; 0 where the extent is 1. */
    long long first, last;                                      /* Its lowest and highest byte. */
    bool is_empty;
} OpdslFootprint;

/* Takes a view that opdsl_solve has accepted. */
static inline bool opdsl_locate(const char* name, const OpdslView* view, OpdslFootprint* found,
                                OpdslRefusal* refusal) {
    long long row_major = 1, reach;
    bool overflows = false;
    found->address = found->first = (long long)view->address;
    found->last = found->first + view->element_bytes - 1;
    found->rank = view->rank, found->element_bytes = view->element_bytes, found->dtype = view->dtype;
    found->is_empty = false;
    for (int d = 0; d < view->rank; ++d) found->is_empty |= view->shape[d] == 0;
    for (int d = view->rank - 1; d >= 0; --d) {
        const long long extent = found->extents[d] = view->shape[d];
        found->strides[d] = extent == 1 || found->is_empty ? 0 : view->strides ? view->strides[d] : row_major;
        /* With room to spare, so that no sum of these overflows. */
        overflows |= __builtin_mul_overflow(row_major, extent, &row_major);
        overflows |= __builtin_mul_overflow(found->strides[d], extent - 1, &reach);
        overflows |= __builtin_mul_overflow(reach, view->element_bytes * 64, &reach);
        *(reach < 0 ? &found->first : &found->last) += reach / 64;
    }
    if (found->is_empty) return true;
    if (overflows) return OPDSL_REFUSE(refusal, "the extents or strides of `%s` overflow 64 bits", name);
    if (!view->address) return OPDSL_REFUSE(refusal, "`%s` has no data", name);
    return (view->address & (uintptr_t)(view->element_bytes - 1)) == 0 ||
           OPDSL_REFUSE(refusal, "`%s` is not aligned to its elements", name);
}

/* Sets a tensor's stride in each slot that it has, and leaves the others. */
static inline void opdsl_strides(const OpdslTensor* tensor, const OpdslFootprint* footprint,
                                 const OpdslExtents* extents, long long* by_slot) {
    const int leading = footprint->rank - tensor->rank;
    const int* axes = tensor->axes;
    for (int d = 0; d < leading; ++d) by_slot[OPDSL_MAX_RANK - leading + d] = footprint->strides[d];
    for (int d = leading; d < footprint->rank; ++d, ++axes) {
        const int* outermost = axes;
        long long stride = footprint->strides[d];
        while (*axes) ++axes;
        for (const int* axis = axes; axis != outermost; stride *= extents->of[OPDSL_SLOT(*axis)]) {
            --axis;
            by_slot[OPDSL_SLOT(*axis)] = stride;
        }
    }
}

typedef enum { OPDSL_NO, OPDSL_YES, OPDSL_CANNOT_TELL } OpdslAnswer;

typedef struct {
    long long stride, most;
    long long reach, divisor; /* Of this and all smaller strides. */
} OpdslAddend;

/* Whether a number is a sum of strides, each taken at most so many times. A search that grows long gives up.
 */
typedef struct {
    OpdslAddend addends[2 * OPDSL_MAX_RANK + 3]; /* The largest first. */
    int count, effort;
} OpdslSearch;

static inline long long opdsl_gcd(long long a, long long b) { return b ? opdsl_gcd(b, a % b) : a; }
static inline long long opdsl_least(long long a, long long b) { return a < b ? a : b; }

static inline void opdsl_allow(OpdslSearch* search, long long stride, long long most) {
    int at = 0;
    if (stride == 0 || most == 0) return;
    while (at < search->count && search->addends[at].stride > llabs(stride)) ++at;
    if (at == search->count || search->addends[at].stride != llabs(stride)) {
        for (int later = search->count++; later > at; --later)
            search->addends[later] = search->addends[later - 1];
        search->addends[at].stride = llabs(stride), search->addends[at].most = 0;
    }
    search->addends[at].most += most;
}

/* It looks only for the sum that prefers large strides, so none in which some of the next stride could be
 * traded for more of this one. That keeps the search short however long the dimensions are. */
static inline bool opdsl_search(OpdslSearch* search, const OpdslAddend* own, long long target,
                                long long most) {
    const OpdslAddend* next = own + 1;
    if (target <= 0 || target > own->reach || target % own->divisor) return target == 0;
    const long long common = opdsl_gcd(own->stride, next->stride);
    for (long long times = opdsl_least(most, target / own->stride); times >= 0 && --search->effort >= 0;
         --times) {
        const bool can_trade = times + next->stride / common <= own->most;
        const long long most_next =
            can_trade ? opdsl_least(next->most, own->stride / common - 1) : next->most;
        const long long rest = target - times * own->stride;
        if (rest > most_next * next->stride + next[1].reach) break;
        if (opdsl_search(search, next, rest, most_next)) return true;
    }
    return false;
}

static inline OpdslAnswer opdsl_is_sum(OpdslSearch* search, long long target) {
    const OpdslAddend none = {0, 0, 0, 0};
    OpdslAddend* addends = search->addends;
    addends[search->count] = addends[search->count + 1] = none;
    for (int i = search->count - 1; i >= 0; --i) {
        addends[i].reach = addends[i].stride * addends[i].most + addends[i + 1].reach;
        addends[i].divisor = opdsl_gcd(addends[i].stride, addends[i + 1].divisor);
    }
    search->effort = 1000000;
    if (opdsl_search(search, addends, target, addends[0].most)) return OPDSL_YES;
    return search->effort < 0 ? OPDSL_CANNOT_TELL : OPDSL_NO;
}

static inline OpdslAnswer opdsl_overlap(const OpdslFootprint* a, const OpdslFootprint* b) {
    if (a->is_empty || b->is_empty || a->last < b->first || b->last < a->first) return OPDSL_NO;
    /* Steps up from the first byte of one, and down from the last of the other, must meet.
     * Elements are aligned, so it is enough to step in units of the smaller. */
    const long long unit = opdsl_least(a->element_bytes, b->element_bytes);
    OpdslSearch search;
    search.count = 0;
    for (int second = 0; second < 2; ++second) {
        const OpdslFootprint* side = second ? b : a;
        opdsl_allow(&search, 1, side->element_bytes / unit - 1);
        for (int d = 0; d < side->rank; ++d)
            opdsl_allow(&search, side->strides[d] * (side->element_bytes / unit), side->extents[d] - 1);
    }
    return opdsl_is_sum(&search, (b->last - a->first) / unit);
}

static inline OpdslAnswer opdsl_overlaps_itself(const OpdslFootprint* tensor) {
    long long reach = (tensor->last - tensor->first) / tensor->element_bytes;
    /* Two elements that coincide differ first in some dimension, and the later ones make up for that. */
    for (int d = 0; d < tensor->rank && !tensor->is_empty; ++d) {
        const long long stride = llabs(tensor->strides[d]);
        reach -= stride * (tensor->extents[d] - 1);
        if (tensor->extents[d] == 1 || reach < stride) continue;
        OpdslSearch search;
        search.count = 0;
        opdsl_allow(&search, stride, tensor->extents[d] - 2);
        for (int later = d + 1; later < tensor->rank; ++later)
            opdsl_allow(&search, tensor->strides[later], 2 * (tensor->extents[later] - 1));
        const OpdslAnswer answer = opdsl_is_sum(&search, reach - stride);
        if (answer != OPDSL_NO) return answer;
    }
    return OPDSL_NO;
}

static inline bool opdsl_is_same_view(const OpdslFootprint* a, const OpdslFootprint* b) {
    bool is_same = a->address == b->address && a->dtype == b->dtype && a->rank == b->rank;
    for (int d = 0; is_same && d < a->rank; ++d)
        is_same = a->extents[d] == b->extents[d] && a->strides[d] == b->strides[d];
    return is_same;
}

/* Refuses a call in which a written tensor may share memory with itself or with another.
 * It reads the footprints of the passed tensors only. */
static inline bool opdsl_check_overlaps(const OpdslPlan* plan, const OpdslView* views,
                                        const OpdslFootprint* footprints, OpdslRefusal* refusal) {
    const char* doubt = ": the strides are too intricate to tell; pass a copy";
    for (int w = plan->tensor_count - 1; w >= 0; --w) {
        if (!views[w].is_passed || plan->tensors[w].use == OPDSL_INPUT) continue;
        const char* name = plan->tensors[w].name;
        OpdslAnswer answer = opdsl_overlaps_itself(&footprints[w]);
        if (answer == OPDSL_YES)
            return OPDSL_REFUSE(refusal, "`%s` is written, but some of its elements share their memory",
                                name);
        if (answer == OPDSL_CANNOT_TELL)
            return OPDSL_REFUSE(refusal, "`%s` is written, and its elements may share their memory%s", name,
                                doubt);
        const int* may_be = plan->tensors[w].may_be;
        for (int t = 0; t < plan->tensor_count; ++t) {
            const bool may_share = may_be && *may_be == t;
            if (may_share) ++may_be;
            if (t == w || !views[t].is_passed) continue;
            if (may_share && opdsl_is_same_view(&footprints[w], &footprints[t])) continue;
            const char *other = plan->tensors[t].name,
                       *hint = may_share ? " without being the very same view" : "";
            answer = opdsl_overlap(&footprints[w], &footprints[t]);
            if (answer == OPDSL_YES)
                return OPDSL_REFUSE(refusal, "`%s` is written, but overlaps `%s`%s", name, other, hint);
            if (answer == OPDSL_CANNOT_TELL)
                return OPDSL_REFUSE(refusal, "`%s` is written, and may overlap `%s`%s", name, other, doubt);
        }
    }
    return true;
}

#endif
