// The host side of every op: it checks a call, plans it and launches it. Plain C++, compiled once.
// hipcc compiles it for the device too, where there is nothing to do.
#if !defined(__HIP_DEVICE_COMPILE__)

#include <cstdio>
#include <exception>

#include "opdsl/host/explain.hpp"
#include "opdsl/host/launch.hpp"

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

template <class F>
void for_each_plan(const Binding& binding, F visit) {
    const Instance& instance = *binding.chosen.instance;
    for (int s = 0; s < instance.stage_count; ++s) plan_stage(Operands(binding, instance.stages[s]), visit);
}

// Stages run one after another, so they take turns with the space after the temporaries.
i64 workspace_bytes(const Binding& binding) {
    i64 scratch = 0;
    for_each_plan(
        binding, [&](const Operands&, const Plan& plan) { scratch = std::max(scratch, plan.scratch_bytes); });
    return binding.temporary_bytes + scratch;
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
        // No stage may start if a later one would be refused. A single stage is planned only once.
        if (binding.chosen.instance->stage_count > 1)
            check_workspace(workspace_bytes(binding), workspace, bytes);
        for_each_plan(binding, [&](const Operands& operands, const Plan& plan) {
            check_workspace(plan.scratch_bytes, workspace, bytes);
            launch_stage(operands, plan, stream);
        });
    });
}

OpdslStatus run_or_size(const Call& call, size_t* bytes, void* stream, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, nullptr);
        *bytes = binding.chosen.instance->stage_count > 1 ? size_t(workspace_bytes(binding)) : 0;
        if (*bytes) return;
        for_each_plan(binding, [&](const Operands& operands, const Plan& plan) {
            *bytes = size_t(plan.scratch_bytes);
            if (!*bytes) launch_stage(operands, plan, stream);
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
        for_each_plan(binding, [&](const Operands& operands, const Plan& plan) {
            const i64 number = &operands.stage - binding.chosen.instance->stages + 1;
            whole += join("stage ", number, operands.stage.inner ? ": reduction\n" : ": pointwise\n",
                          describe_plan(operands, plan));
        });
        whole += join("workspace: ", workspace_bytes(binding), " bytes\n");
        if (!text || whole.size() >= capacity)
            refuse(OPDSL_VALUE_ERROR, "`text` needs room for ", i64(whole.size()) + 1, " bytes");
        std::memcpy(text, whole.c_str(), whole.size() + 1);
    });
}

}  // namespace opdsl

#endif
