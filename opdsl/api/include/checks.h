/* Carries out a plan of checks: solves the extents of a call, and refuses wrong shapes and overlaps.
 * It is C99 and C++. opdsl's checks.py does the same in Python, with the same verdicts and messages.
 * A function that takes an OpdslRefusal gives false when it refuses the call. */
#ifndef OPDSL_CHECKS_H
#define OPDSL_CHECKS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Axis 0 is `...`, and the named axes count from 1. A slot is one loop: the first OPDSL_MAX_RANK are the
 * leading dimensions, right-aligned, and the named axes follow. */
enum { OPDSL_MAX_RANK = 8, OPDSL_MAX_AXES = 64, OPDSL_MAX_SLOTS = OPDSL_MAX_RANK + OPDSL_MAX_AXES };
#define OPDSL_SLOT(axis) (OPDSL_MAX_RANK - 1 + (axis))

/* ---- The plan, which opdsl prints for each op. */

typedef enum { OPDSL_INPUT, OPDSL_MUTATED, OPDSL_RESULT } OpdslUse;

typedef struct {
    const char *name, *declared;
    OpdslUse use;
    bool is_optional, has_leading;
    int rank;          /* Without the leading dimensions. */
    const int* axes;   /* Those of each dimension, outermost first; a 0 ends each dimension. */
    int like;          /* The input whose shape and presence it has, or -1. */
    const int* may_be; /* The inputs of which it may be the very same view; a -1 ends them. */
} OpdslTensor;

typedef enum {
    OPDSL_CONSTANT, OPDSL_ATTRIBUTE, OPDSL_SIZE,
    OPDSL_ADD, OPDSL_SUBTRACT, OPDSL_MULTIPLY, OPDSL_FLOOR_DIVIDE, OPDSL_REMAINDER, OPDSL_MIN, OPDSL_MAX
} OpdslTermKind;

typedef struct {
    OpdslTermKind kind;
    long long value; /* The constant, or the number of the attribute or axis. */
    int left, right; /* The earlier terms that a function takes. */
} OpdslTerm;

typedef struct {
    const char *name, *declared;
    int term; /* The one that computes its extent, or -1 if the tensors give that. */
    bool must_be_positive;
} OpdslAxis;

typedef struct {
    int axis;              /* The one to compute. If it is 0, the step fits a dimension instead: */
    int tensor, dimension; /* it solves the one unknown axis there, or else checks the size. */
} OpdslStep;

typedef struct {
    const char* name;
    const OpdslTensor* tensors;
    int tensor_count;
    const char* const* attributes;
    int attribute_count;
    const OpdslAxis* axes;
    int axis_count;
    const OpdslTerm* terms;
    const OpdslStep* steps; /* One that lacks an extent is tried again later. */
    int step_count;
} OpdslPlan;

/* ---- A call. */

typedef struct {
    bool is_passed;
    uintptr_t address;
    int rank, element_bytes;
    int dtype;                      /* Any number that tells the dtypes apart. */
    const int64_t *shape, *strides; /* In elements; no strides mean row-major. */
} OpdslView;

typedef struct {
    long long of[OPDSL_MAX_SLOTS];
    int leading_rank;
} OpdslExtents;

typedef struct {
    char message[512];
    int length;
} OpdslRefusal;

/* Adds to a message, whose length starts at 0. */
__attribute__((format(printf, 2, 3), cold, unused))
static bool opdsl_say(OpdslRefusal* refusal, const char* format, ...) {
    const int room = (int)sizeof refusal->message - refusal->length;
    va_list parts;
    va_start(parts, format);
    const int added = vsnprintf(refusal->message + refusal->length, (size_t)room, format, parts);
    va_end(parts);
    refusal->length += added < room ? added : room - 1;
    return false;
}

#define OPDSL_REFUSE(refusal, ...) ((refusal)->length = 0, opdsl_say(refusal, __VA_ARGS__), false)

static inline bool opdsl_overflows(OpdslRefusal* refusal, const char* owner) {
    return OPDSL_REFUSE(refusal, "an extent of `%s` overflows 64 bits", owner);
}

static inline bool opdsl_check_rank_limit(OpdslRefusal* refusal, const char* name, int rank) {
    return rank <= OPDSL_MAX_RANK ||
           OPDSL_REFUSE(refusal, "`%s` has %d dimensions; the limit is %d", name, rank, OPDSL_MAX_RANK);
}

/* ---- Extents. Call opdsl_solve; the functions before it are its parts. */

enum { OPDSL_UNKNOWN = -1 };
typedef enum { OPDSL_REFUSED, OPDSL_DONE, OPDSL_WAITS } OpdslOutcome;

typedef struct {
    const OpdslPlan* plan;
    const OpdslView* views;
    const long long* attributes;
    OpdslExtents* extents;
    OpdslRefusal* refusal;
    long long leading_size;
    int known_count;
    bool has_empty_axes;
    const char* origins[OPDSL_MAX_AXES + 1]; /* The argument that fixed each known extent, if one did. */
} OpdslSolver;

static inline long long opdsl_extent(const OpdslSolver* s, int axis) {
    return axis ? s->extents->of[OPDSL_SLOT(axis)] : s->leading_size;
}

static inline OpdslOutcome opdsl_fix(OpdslSolver* s, int axis, long long extent, const char* origin) {
    s->extents->of[OPDSL_SLOT(axis)] = extent;
    s->origins[axis] = origin;
    ++s->known_count;
    return OPDSL_DONE;
}

static inline const int* opdsl_axes_of(const OpdslTensor* tensor, int dimension) {
    const int* axes = tensor->axes;
    while (dimension) dimension -= !*axes++;
    return axes;
}

static inline bool opdsl_say_shape(OpdslSolver* s, int t) {
    opdsl_say(s->refusal, "`%s` has shape [", s->plan->tensors[t].name);
    for (int d = 0; d < s->views[t].rank; ++d)
        opdsl_say(s->refusal, "%s%lld", d ? ", " : "", (long long)s->views[t].shape[d]);
    return opdsl_say(s->refusal, "]");
}

static inline bool opdsl_say_leading(OpdslSolver* s, const long long* slots, int rank) {
    opdsl_say(s->refusal, "[");
    for (int d = 0; d < rank; ++d)
        opdsl_say(s->refusal, "%s%lld", d ? ", " : "", slots[OPDSL_MAX_RANK - rank + d]);
    return opdsl_say(s->refusal, "]");
}

static inline OpdslOutcome opdsl_say_facts(OpdslSolver* s, const int* axes, const char* opening) {
    for (; *axes; ++axes) {
        if (opdsl_extent(s, *axes) == OPDSL_UNKNOWN) continue;
        opdsl_say(s->refusal, "%s%s = %lld", opening, s->plan->axes[*axes - 1].name, opdsl_extent(s, *axes));
        if (s->origins[*axes]) opdsl_say(s->refusal, " (from `%s`)", s->origins[*axes]);
        opening = " and ";
    }
    return OPDSL_REFUSED;
}

/* Starts a message, to which the caller adds the reason. */
static inline OpdslRefusal* opdsl_misfit(OpdslSolver* s, int t) {
    s->refusal->length = 0;
    opdsl_say_shape(s, t);
    opdsl_say(s->refusal, ", which does not fit %s: ", s->plan->tensors[t].declared);
    return s->refusal;
}

static inline bool opdsl_check_rank(OpdslSolver* s, int t) {
    const OpdslTensor* tensor = &s->plan->tensors[t];
    const OpdslView* view = &s->views[t];
    if (!opdsl_check_rank_limit(s->refusal, tensor->name, view->rank)) return false;
    if (view->rank < 0 || (view->rank && !view->shape))
        return OPDSL_REFUSE(s->refusal, "`%s` has no shape", tensor->name);
    if (tensor->has_leading ? view->rank < tensor->rank : view->rank != tensor->rank) {
        const char* bound = tensor->has_leading ? "at least " : "";
        return opdsl_say(opdsl_misfit(s, t), "its rank must be %s%d", bound, tensor->rank);
    }
    for (int d = 0; d < view->rank; ++d) {
        if (view->shape[d] < 0) return opdsl_say(opdsl_misfit(s, t), "an extent is negative");
    }
    return true;
}

static inline bool opdsl_has_full_leading(const OpdslSolver* s, int t) {
    return s->views[t].is_passed && s->plan->tensors[t].has_leading && s->plan->tensors[t].like < 0;
}

static inline bool opdsl_broadcast_with(OpdslSolver* s, int t) {
    const int rank = s->views[t].rank - s->plan->tensors[t].rank;
    long long* known = s->extents->of + OPDSL_MAX_RANK - rank;
    const int64_t* shape = s->views[t].shape;
    for (int d = 0; d < rank; ++d) {
        if (shape[d] == 1 || known[d] == 1 || shape[d] == known[d]) continue;
        opdsl_say(opdsl_misfit(s, t), "`...` does not broadcast with ");
        opdsl_say_leading(s, s->extents->of, s->extents->leading_rank);
        for (int earlier = 0, count = 0; earlier < t; ++earlier) {
            if (opdsl_has_full_leading(s, earlier))
                opdsl_say(s->refusal, ", %s`%s`", count++ ? "" : "from ", s->plan->tensors[earlier].name);
        }
        return false;
    }
    for (int d = 0; d < rank; ++d) known[d] = shape[d] == 1 ? known[d] : shape[d];
    if (rank > s->extents->leading_rank) s->extents->leading_rank = rank;
    return true;
}

static inline bool opdsl_check_written(OpdslSolver* s, int t) {
    const OpdslTensor* tensor = &s->plan->tensors[t];
    const OpdslView* view = &s->views[t];
    if (tensor->like >= 0) {
        const OpdslView* source = &s->views[tensor->like];
        const char* name = s->plan->tensors[tensor->like].name;
        if (!source->is_passed)
            return OPDSL_REFUSE(s->refusal, "`%s` is like `%s`, which was not passed", tensor->name, name);
        bool fits = view->rank == source->rank;
        for (int d = 0; fits && d < view->rank; ++d) fits = view->shape[d] == source->shape[d];
        return fits || (opdsl_misfit(s, t), opdsl_say_shape(s, tensor->like));
    }
    const int rank = s->extents->leading_rank;
    bool fits = view->rank - tensor->rank == rank;
    for (int d = 0; fits && d < rank; ++d) fits = view->shape[d] == s->extents->of[OPDSL_MAX_RANK - rank + d];
    if (fits || !tensor->has_leading) return true;
    opdsl_say(opdsl_misfit(s, t), "it is written, so `...` must be all of ");
    return opdsl_say_leading(s, s->extents->of, rank);
}

static inline bool opdsl_broadcast(OpdslSolver* s) {
    const OpdslPlan* plan = s->plan;
    bool is_fixed = false;
    /* Results come after the inputs, and give the shape only if no input does. */
    for (int t = 0; t < plan->tensor_count; ++t) {
        if (!opdsl_has_full_leading(s, t) || (is_fixed && plan->tensors[t].use == OPDSL_RESULT)) continue;
        if (!opdsl_broadcast_with(s, t)) return false;
        is_fixed = true;
    }
    for (int t = 0; t < plan->tensor_count; ++t) {
        if (s->views[t].is_passed && plan->tensors[t].use != OPDSL_INPUT && !opdsl_check_written(s, t))
            return false;
    }
    for (int slot = OPDSL_MAX_RANK - s->extents->leading_rank; slot < OPDSL_MAX_RANK; ++slot) {
        if (__builtin_mul_overflow(s->leading_size, s->extents->of[slot], &s->leading_size))
            return opdsl_overflows(s->refusal, "...");
    }
    return true;
}

static inline OpdslOutcome opdsl_fit(OpdslSolver* s, int t, int dimension) {
    if (!s->views[t].is_passed) return OPDSL_DONE;
    const OpdslTensor* tensor = &s->plan->tensors[t];
    const int* axes = opdsl_axes_of(tensor, dimension);
    const long long size = s->views[t].shape[s->views[t].rank - tensor->rank + dimension];
    long long known = 1;
    int unknown = 0, unknown_count = 0;
    for (const int* axis = axes; *axis; ++axis) {
        if (opdsl_extent(s, *axis) == OPDSL_UNKNOWN) unknown = *axis, ++unknown_count;
        else if (__builtin_mul_overflow(known, opdsl_extent(s, *axis), &known))
            return opdsl_overflows(s->refusal, tensor->name), OPDSL_REFUSED;
    }
    if (unknown_count > 1 || (unknown && (known == 0 || s->plan->axes[unknown - 1].term >= 0))) return OPDSL_WAITS;
    if (!unknown && size == known) return OPDSL_DONE;
    if (unknown && known == 1) return opdsl_fix(s, unknown, size, tensor->name);
    if (unknown && size % known == 0) return opdsl_fix(s, unknown, size / known, tensor->name);
    opdsl_say(opdsl_misfit(s, t), "%lld must be %s%lld", size, unknown ? "a multiple of " : "", known);
    return opdsl_say_facts(s, axes, ", since ");
}

/* False if it overflows. */
static inline bool opdsl_apply(OpdslTermKind function, long long a, long long b, long long* result) {
    const long long rest = b == 0 || b == -1 ? 0 : a % b;
    const bool rounds_up = rest != 0 && (rest < 0) != (b < 0);
    switch (function) {
        case OPDSL_ADD: return !__builtin_add_overflow(a, b, result);
        case OPDSL_SUBTRACT: return !__builtin_sub_overflow(a, b, result);
        case OPDSL_MULTIPLY: return !__builtin_mul_overflow(a, b, result);
        case OPDSL_FLOOR_DIVIDE:
            if (b == 0 || b == -1) return !__builtin_mul_overflow(a, b, result);
            return *result = a / b - rounds_up, true;
        case OPDSL_REMAINDER: return *result = rounds_up ? rest + b : rest, true;
        default: return *result = (a < b) == (function == OPDSL_MIN) ? a : b, true;
    }
}

static inline OpdslOutcome opdsl_evaluate(OpdslSolver* s, int number, const char* axis, long long* value) {
    const OpdslTerm* term = &s->plan->terms[number];
    long long a = 0, b = 0;
    if (term->kind == OPDSL_CONSTANT) return *value = term->value, OPDSL_DONE;
    if (term->kind == OPDSL_ATTRIBUTE) return *value = s->attributes[term->value], OPDSL_DONE;
    if (term->kind == OPDSL_SIZE)
        return (*value = opdsl_extent(s, (int)term->value)) == OPDSL_UNKNOWN ? OPDSL_WAITS : OPDSL_DONE;
    OpdslOutcome outcome = opdsl_evaluate(s, term->left, axis, &a);
    if (outcome == OPDSL_DONE) outcome = opdsl_evaluate(s, term->right, axis, &b);
    if (outcome != OPDSL_DONE || opdsl_apply(term->kind, a, b, value)) return outcome;
    return opdsl_overflows(s->refusal, axis), OPDSL_REFUSED;
}

/* Whether a call must have the tensor, given those that were passed. */
static inline bool opdsl_is_needed(const OpdslTensor* tensor, const OpdslView* views) {
    return tensor->like >= 0 ? views[tensor->like].is_passed : !tensor->is_optional;
}

/* The first tensor of the call that has the axis. */
static inline const OpdslTensor* opdsl_holder(const OpdslSolver* s, int axis, bool needed_too) {
    for (int t = 0; t < s->plan->tensor_count; ++t) {
        const OpdslTensor* tensor = &s->plan->tensors[t];
        if (!s->views[t].is_passed && !(needed_too && opdsl_is_needed(tensor, s->views))) continue;
        for (const int *each = tensor->axes, *end = opdsl_axes_of(tensor, tensor->rank); each != end; ++each) {
            if (*each == axis) return tensor;
        }
    }
    return NULL;
}

static inline OpdslOutcome opdsl_compute(OpdslSolver* s, int number) {
    if (opdsl_extent(s, number) != OPDSL_UNKNOWN) return OPDSL_DONE;
    const OpdslAxis* axis = &s->plan->axes[number - 1];
    const OpdslTerm* term = &s->plan->terms[axis->term];
    const char* attribute = term->kind == OPDSL_ATTRIBUTE ? s->plan->attributes[term->value] : NULL;
    long long extent = 0;
    const OpdslOutcome outcome = opdsl_evaluate(s, axis->term, axis->name, &extent);
    if (outcome != OPDSL_DONE) return outcome;
    if (extent >= axis->must_be_positive) return opdsl_fix(s, number, extent, attribute);
    if (!attribute && s->has_empty_axes && !opdsl_holder(s, number, true)) return opdsl_fix(s, number, 0, NULL);
    s->refusal->length = 0;
    if (attribute) opdsl_say(s->refusal, "`%s` is %lld, and an extent must be positive", attribute, extent);
    else opdsl_say(s->refusal, "the extent of `%s`, %s, is %lld, and may not be negative", axis->name,
                   axis->declared, extent);
    return OPDSL_REFUSED;
}

/* Gives the first dimension that still has to wait, if one does. */
static inline bool opdsl_take_steps(OpdslSolver* s, const OpdslStep** waiting) {
    for (;;) {
        const int known_before = s->known_count;
        bool waits = false;
        *waiting = NULL;
        for (const OpdslStep* step = s->plan->steps; step != s->plan->steps + s->plan->step_count; ++step) {
            const OpdslOutcome outcome =
                step->axis ? opdsl_compute(s, step->axis) : opdsl_fit(s, step->tensor, step->dimension);
            if (outcome == OPDSL_REFUSED) return false;
            waits |= outcome == OPDSL_WAITS;
            if (outcome == OPDSL_WAITS && !step->axis && !*waiting) *waiting = step;
        }
        if (!waits || s->known_count == known_before) return true;
    }
}

/* An axis that only absent tensors have is empty. */
static inline bool opdsl_empty_unfixed_axes(OpdslSolver* s) {
    for (int number = 1; number <= s->plan->axis_count; ++number) {
        const OpdslAxis* axis = &s->plan->axes[number - 1];
        if (axis->term >= 0 || opdsl_extent(s, number) != OPDSL_UNKNOWN || opdsl_holder(s, number, false))
            continue;
        const OpdslTensor* result = opdsl_holder(s, number, true);
        if (result) {
            return OPDSL_REFUSE(s->refusal, "no argument fixes the extent of `%s`; pass `%s`", axis->name,
                                result->name);
        }
        opdsl_fix(s, number, 0, NULL);
        s->has_empty_axes = true;
    }
    return true;
}

/* Takes a view for each tensor, and a value for each attribute, of which it reads only those in extents. */
static inline bool opdsl_solve(const OpdslPlan* plan, const OpdslView* views, const long long* attributes,
                               OpdslExtents* extents, OpdslRefusal* refusal) {
    OpdslSolver s;
    s.plan = plan, s.views = views, s.attributes = attributes, s.extents = extents, s.refusal = refusal;
    s.leading_size = 1, s.known_count = 0, s.has_empty_axes = false;
    extents->leading_rank = 0;
    for (int slot = 0; slot < OPDSL_MAX_RANK; ++slot) extents->of[slot] = 1;
    for (int axis = 1; axis <= plan->axis_count; ++axis) extents->of[OPDSL_SLOT(axis)] = OPDSL_UNKNOWN;
    for (int t = 0; t < plan->tensor_count; ++t) {
        if (views[t].is_passed && !opdsl_check_rank(&s, t)) return false;
    }
    const OpdslStep* waiting;
    if (!opdsl_broadcast(&s) || !opdsl_take_steps(&s, &waiting)) return false;
    if (s.known_count == plan->axis_count) return true;
    if (!opdsl_empty_unfixed_axes(&s) || !opdsl_take_steps(&s, &waiting)) return false;
    if (!waiting) return true;
    const int* axes = opdsl_axes_of(&plan->tensors[waiting->tensor], waiting->dimension);
    const char* opening = "the arguments do not fix ";
    opdsl_misfit(&s, waiting->tensor);
    for (const int* axis = axes; *axis; ++axis) {
        if (opdsl_extent(&s, *axis) != OPDSL_UNKNOWN) continue;
        opdsl_say(refusal, "%s`%s`", opening, plan->axes[*axis - 1].name);
        opening = " and ";
    }
    return opdsl_say_facts(&s, axes, ", given "), false;
}

/* The shape to allocate for a result that is needed. `shape` has room for OPDSL_MAX_RANK. */
static inline bool opdsl_shape_of(const OpdslTensor* result, const OpdslView* views, const OpdslExtents* extents,
                                  long long* shape, int* rank, OpdslRefusal* refusal) {
    if (result->like >= 0) {
        *rank = views[result->like].rank;
        for (int d = 0; d < *rank; ++d) shape[d] = views[result->like].shape[d];
        return true;
    }
    const int leading = result->has_leading ? extents->leading_rank : 0;
    const int* axis = result->axes;
    *rank = leading + result->rank;
    if (!opdsl_check_rank_limit(refusal, result->name, *rank)) return false;
    for (int d = 0; d < leading; ++d) shape[d] = extents->of[OPDSL_MAX_RANK - leading + d];
    for (int d = leading; d < *rank; ++d, ++axis) {
        for (shape[d] = 1; *axis; ++axis) {
            if (__builtin_mul_overflow(shape[d], extents->of[OPDSL_SLOT(*axis)], &shape[d]))
                return opdsl_overflows(refusal, result->name);
        }
    }
    return true;
}

#endif
