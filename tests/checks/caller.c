/* Reads calls, and prints for each what checks.h and overlaps.h make of it. */
#include "overlaps.h"
#include "plans.h"

static long long next(void) {
    long long number;
    if (scanf("%lld", &number) != 1) exit(0);
    return number;
}

static bool check(const OpdslPlan* plan, const OpdslView* views, const long long* attributes, OpdslRefusal* why) {
    OpdslExtents extents;
    OpdslFootprint footprints[8];
    long long shapes[8][OPDSL_MAX_RANK];
    int ranks[8] = {0};
    if (!opdsl_solve(plan, views, attributes, &extents, why)) return false;
    for (int t = 0; t < plan->tensor_count; ++t) {
        const OpdslTensor* tensor = &plan->tensors[t];
        if (views[t].is_passed ? !opdsl_locate(tensor->name, &views[t], &footprints[t], why)
                               : opdsl_is_needed(tensor, views) &&
                                     !opdsl_shape_of(tensor, views, &extents, shapes[t], &ranks[t], why))
            return false;
    }
    if (!opdsl_check_overlaps(plan, views, footprints, why)) return false;
    for (int slot = OPDSL_MAX_RANK - extents.leading_rank; slot <= OPDSL_SLOT(plan->axis_count); ++slot)
        printf("%lld ", extents.of[slot]);
    for (int t = 0; t < plan->tensor_count; ++t) {
        for (int d = 0; d < ranks[t]; ++d) printf("%lld ", shapes[t][d]);
    }
    return true;
}

int main(void) {
    for (;;) {
        const OpdslPlan* plan = plans[next()];
        long long attributes[8];
        int64_t numbers[8][2][16];
        OpdslView views[8];
        OpdslRefusal why;
        for (int a = 0; a < plan->attribute_count; ++a) attributes[a] = next();
        for (int t = 0; t < plan->tensor_count; ++t) {
            if (!(views[t].is_passed = next())) continue;
            views[t].address = (uintptr_t)next();
            views[t].dtype = views[t].element_bytes = (int)next();
            views[t].rank = (int)next();
            for (int d = 0; d < 2 * views[t].rank; ++d) numbers[t][d % 2][d / 2] = next();
            views[t].shape = numbers[t][0], views[t].strides = numbers[t][1];
        }
        puts(check(plan, views, attributes, &why) ? "" : why.message);
    }
}
