// The host side of every op: it checks a call, plans it and launches it. Plain C++, compiled once.
// hipcc compiles it for the device too, where there is nothing to do.
#if !defined(__HIP_DEVICE_COMPILE__)

#include <cstdio>
#include <exception>

#include "opdsl/host/explain.hpp"

namespace opdsl {
namespace {

template <class F>
OpdslStatus guarded(const Call& call, OpdslError* error, F work) {
    const auto fail = [&](OpdslStatus status, const char* message) {
        if (error) std::snprintf(error->message, sizeof error->message, "%s: %s", call.op.name, message);
        return status;
    };
    try {
        work();
        return OPDSL_OK;
    } catch (const Failure& failure) {
        return fail(failure.status, failure.message.c_str());
    } catch (const std::exception& other) {
        return fail(OPDSL_DEVICE_ERROR, other.what());
    }
}

// Only a stage on its own needs any. Those run one after another, so they take turns with the same space.
i64 scratch_bytes(const Plan& plan) { return plan.stages->schedule.scratch_bytes(); }

i64 workspace_bytes(const Binding& binding) {
    i64 scratch = 0;
    plan_call(binding, [&](const Plan& plan) { scratch = std::max(scratch, scratch_bytes(plan)); });
    return binding.temporary_bytes + scratch;
}

// No stage may start if a later one would be refused. Where none can be, a call is planned only once.
bool needs_sizing_first(const Binding& binding) {
    const Instance& instance = binding.instance;
    const auto has_rows = [&](const Stage& stage) { return stage.inner && binding.is_needed(stage); };
    const auto is_needed = [&](const Stage& stage) { return binding.is_needed(stage); };
    const Stage *const first = instance.stages, *const end = first + instance.stage_count;
    const auto is_huge = [](const Memory& each) { return each.is_huge; };
    const bool may_be_cut = std::any_of(binding.memory, binding.memory + binding.call.op.tensor_count, is_huge);
    return binding.temporary_bytes ||
           (std::any_of(first, end, has_rows) && (may_be_cut || std::count_if(first, end, is_needed) > 1));
}

void start(const Plan& plan, void* stream) {
    for_each_launch(plan, [&](const Kernel& kernel, const Grid& grid, void* arguments) {
        launch(kernel, grid, arguments, stream);
    });
}

void check_workspace(i64 needed, const void* workspace, size_t bytes) {
    if (needed == 0) return;
    if (!workspace || bytes < size_t(needed))
        refuse(OPDSL_VALUE_ERROR, "this call needs a `workspace` of ", needed, " bytes");
    if (reinterpret_cast<uintptr_t>(workspace) % 16)
        refuse(OPDSL_VALUE_ERROR, "`workspace` must be aligned to 16 bytes");
}

}  // namespace

OpdslStatus run(const Call& call, void* workspace, size_t bytes, void* stream, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, workspace);
        if (needs_sizing_first(binding)) check_workspace(workspace_bytes(binding), workspace, bytes);
        plan_call(binding, [&](const Plan& plan) {
            check_workspace(scratch_bytes(plan), workspace, bytes);
            start(plan, stream);
        });
    });
}

OpdslStatus run_or_size(const Call& call, size_t* bytes, void* stream, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, nullptr);
        *bytes = needs_sizing_first(binding) ? size_t(workspace_bytes(binding)) : 0;
        if (*bytes) return;
        plan_call(binding, [&](const Plan& plan) {
            *bytes = size_t(scratch_bytes(plan));
            if (!*bytes) start(plan, stream);
        });
    });
}

OpdslStatus workspace_size(const Call& call, size_t* bytes, OpdslError* error) {
    return guarded(call, error, [&] {
        if (!bytes) refuse(OPDSL_VALUE_ERROR, "`bytes` is null");
        *bytes = size_t(workspace_bytes(Binding(call, nullptr)));
    });
}

OpdslStatus explain(const Call& call, char* text, size_t capacity, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, nullptr);
        std::string whole;
        int launches = 0;
        plan_call(binding, [&](const Plan& plan) { whole += describe_plan(plan, launches); });
        if (!launches) whole += "no launch, as there is nothing to write\n";
        whole += join("workspace: ", workspace_bytes(binding), " bytes\n");
        if (!text || whole.size() >= capacity)
            refuse(OPDSL_VALUE_ERROR, "`text` needs room for ", i64(whole.size()) + 1, " bytes");
        std::memcpy(text, whole.c_str(), whole.size() + 1);
    });
}

}  // namespace opdsl

#endif
