/* Checks a call on DLPack's tensors, and finds their elements. It is C99. */
#ifndef OPDSL_CALL_H
#define OPDSL_CALL_H

#include <string.h>

#include "abi.h"
#include "overlaps.h"

typedef struct {
    const char* name;
    int code, bits; /* DLPack's. */
} OpdslDType;

/* A tensor or a temporary. One that is absent or empty reads as 0. */
typedef struct {
    bool is_present;
    char* data;
    long long strides[OPDSL_MAX_SLOTS]; /* In bytes. */
} OpdslOperand;

typedef struct {
    const OpdslPlan* plan;
    OpdslOperand* operands; /* The tensors, and then the temporaries. */
    int count;
    OpdslExtents extents;
    long long sizes[OPDSL_MAX_AXES + 1]; /* By axis. */
    OpdslStatus status;
    OpdslRefusal refusal;
} OpdslCall;

static inline bool opdsl_view(OpdslCall* call, int t, const DLTensor* tensor, OpdslDType dtype,
                              OpdslView* view) {
    const char* name = call->plan->tensors[t].name;
    view->is_passed = tensor != NULL;
    if (!tensor)
        return call->plan->tensors[t].is_optional || OPDSL_REFUSE(&call->refusal, "`%s` is missing", name);
    if (tensor->dtype.code != dtype.code || tensor->dtype.bits != dtype.bits || tensor->dtype.lanes != 1)
        return OPDSL_REFUSE(&call->refusal, "`%s` must be %s", name, dtype.name);
    view->address = tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
    view->rank = tensor->ndim, view->shape = tensor->shape, view->strides = tensor->strides;
    view->element_bytes = dtype.bits / 8, view->dtype = dtype.code << 8 | dtype.bits;
    return true;
}

/* Every call of it, whatever it gives, needs one of opdsl_finish. */
static inline bool opdsl_start(OpdslCall* call, const OpdslPlan* plan, OpdslOperand* operands,
                               const DLTensor* const* tensors, const OpdslDType* dtypes,
                               const long long* attributes) {
    static long long zero;
    OpdslView views[plan->tensor_count];
    OpdslFootprint footprints[plan->tensor_count];
    call->plan = plan, call->operands = operands, call->count = plan->tensor_count;
    call->status = OPDSL_TYPE_ERROR;
    for (int t = 0; t < plan->tensor_count; ++t) {
        if (!opdsl_view(call, t, tensors[t], dtypes[t], &views[t])) return false;
    }
    call->status = OPDSL_VALUE_ERROR;
    if (!opdsl_solve(plan, views, attributes, &call->extents, &call->refusal)) return false;
    for (int t = 0; t < plan->tensor_count; ++t) {
        const char* name = plan->tensors[t].name;
        memset(&operands[t], 0, sizeof operands[t]);
        operands[t].data = (char*)&zero;
        if (!(operands[t].is_present = views[t].is_passed)) continue;
        if (!opdsl_locate(name, &views[t], &footprints[t], &call->refusal)) return false;
        if (footprints[t].is_empty) continue;
        if (tensors[t]->device.device_type != 1)
            return OPDSL_REFUSE(&call->refusal, "`%s` is not in the CPU's memory", name);
        operands[t].data = (char*)views[t].address;
        opdsl_strides(&plan->tensors[t], &footprints[t], &call->extents, operands[t].strides);
        for (int slot = 0; slot < OPDSL_MAX_SLOTS; ++slot)
            operands[t].strides[slot] *= views[t].element_bytes;
    }
    if (!opdsl_check_overlaps(plan, views, footprints, &call->refusal)) return false;
    call->sizes[0] = 1;
    for (int slot = 0; slot < OPDSL_MAX_RANK; ++slot) call->sizes[0] *= call->extents.of[slot];
    for (int axis = 1; axis <= plan->axis_count; ++axis)
        call->sizes[axis] = call->extents.of[OPDSL_SLOT(axis)];
    call->status = OPDSL_OK;
    return true;
}

static inline bool opdsl_check_range(OpdslCall* call, const char* name, long long value, const char* dtype,
                                     long long lowest, long long highest) {
    if (lowest <= value && value <= highest) return true;
    call->status = OPDSL_VALUE_ERROR;
    return OPDSL_REFUSE(&call->refusal, "`%s` is %lld, which does not fit in %s", name, value, dtype);
}

/* Allocates the next operand. Its axes come innermost first, and a -1 ends them. */
static inline bool opdsl_temporary(OpdslCall* call, long long bytes, const int* axes) {
    OpdslOperand* operand = &call->operands[call->count];
    bool overflows = false;
    memset(operand, 0, sizeof *operand);
    for (; *axes >= 0; ++axes) {
        for (int slot = OPDSL_SLOT(*axes); slot >= (*axes ? OPDSL_SLOT(*axes) : 0); --slot) {
            operand->strides[slot] = bytes;
            overflows |= __builtin_mul_overflow(bytes, call->extents.of[slot], &bytes);
        }
    }
    if (!overflows && (operand->data = (char*)malloc((size_t)bytes + 1))) return ++call->count;
    call->status = OPDSL_DEVICE_ERROR;
    return OPDSL_REFUSE(&call->refusal, "there is no memory for a temporary");
}

/* Where an operand has that flat position of `...`. */
static inline char* opdsl_row(const OpdslCall* call, const OpdslOperand* operand, long long row) {
    char* place = operand->data;
    for (int slot = OPDSL_MAX_RANK - 1; row; row /= call->extents.of[slot--])
        place += row % call->extents.of[slot] * operand->strides[slot];
    return place;
}

static inline OpdslStatus opdsl_finish(OpdslCall* call, OpdslError* error) {
    while (call->count > call->plan->tensor_count) free(call->operands[--call->count].data);
    if (call->status && error)
        snprintf(error->message, sizeof error->message, "%.100s: %.400s", call->plan->name,
                 call->refusal.message);
    return call->status;
}

#endif
