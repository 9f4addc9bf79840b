// The runtime of every op: it checks a call, cuts each stage into tiles, and shares those among threads.
#include <cstdio>

#include "opdsl/host/pages.hpp"
#include "opdsl/host/running.hpp"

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

// Where a GPU's call has its stream, this one may point at a number of threads.
void run_stages(const Binding& binding, const void* stream) {
    const int threads = stream ? *static_cast<const int*>(stream) : usual_thread_count();
    if (threads < 1)
        refuse(OPDSL_VALUE_ERROR, "`stream` points at ", threads, ", which is no number of threads");
    for (const Memory& memory : binding.memory) prefer_huge_pages(memory.data, memory.result_bytes);
    for (const Stage* stage : binding.instance.stages) run_stage(Tiling(binding, *stage, threads), threads);
}

std::string name_of(const Binding& binding, int slot) {
    const int axis = slot - max_rank;
    if (axis < 0) return join("...[", axis + binding.extents.leading_rank, "]");
    return axis < binding.call.op.axis_count ? binding.call.op.axes[axis].name : "(sorted)";
}

std::string describe(const Tiling& tiling) {
    if (tiling.is_idle) return "nothing to do\n";
    std::string tile;
    for (size_t d = tiling.box.size(); d-- > 0;) {
        const int slot = tiling.box[d];
        tile += join(name_of(tiling.binding, slot), " ", tiling.tile[slot], " of ", tiling.extent(slot),
                     d ? ", " : "");
    }
    const int threads = useful_threads(tiling, usual_thread_count());
    const bool is_split = shares_rows(tiling, threads);
    const i64 tasks = tiling.shares_target ? threads : tiling.rows.count * (is_split ? tiling.part_count() : 1);
    return join(
        tiling.inner ? "rows" : "pointwise", "\n  tile: ", tile.empty() ? "one element" : tile,
        "\n  tiles: ", product(product(tiling.rows.count, tiling.repeated_rows.count), tiling.chunks.count),
        "\n  reducing passes: ", tiling.stage.pass_count, "\n  threads: ", std::min(i64(threads), tasks),
        is_split ? ", which share each row" : "", tiling.shares_target ? ", which share the target\n" : "\n");
}

}  // namespace

OpdslStatus run(const Call& call, void* workspace, size_t bytes, void* stream, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, workspace);
        if (const i64 needed = binding.workspace_bytes; needed && (!workspace || bytes < size_t(needed)))
            refuse(OPDSL_VALUE_ERROR, "this call needs a `workspace` of ", needed, " bytes");
        if (binding.workspace_bytes && reinterpret_cast<uintptr_t>(workspace) % 16)
            refuse(OPDSL_VALUE_ERROR, "`workspace` must be aligned to 16 bytes");
        prefer_huge_pages(workspace, binding.workspace_bytes);
        run_stages(binding, stream);
    });
}

OpdslStatus run_or_size(const Call& call, size_t* bytes, void* stream, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, nullptr);
        if (!(*bytes = size_t(binding.workspace_bytes))) run_stages(binding, stream);
    });
}

OpdslStatus workspace_size(const Call& call, size_t* bytes, OpdslError* error) {
    return guarded(call, error, [&] {
        if (!bytes) refuse(OPDSL_VALUE_ERROR, "`bytes` is null");
        *bytes = size_t(Binding(call, nullptr).workspace_bytes);
    });
}

OpdslStatus explain(const Call& call, char* text, size_t capacity, OpdslError* error) {
    return guarded(call, error, [&] {
        const Binding binding(call, nullptr);
        std::string whole;
        i64 number = 0;
        for (const Stage* stage : binding.instance.stages)
            whole += join("stage ", ++number, ": ", describe(Tiling(binding, *stage, usual_thread_count())));
        whole += join("workspace: ", binding.workspace_bytes, " bytes\n");
        if (!text || whole.size() >= capacity)
            refuse(OPDSL_VALUE_ERROR, "`text` needs room for ", i64(whole.size()) + 1, " bytes");
        std::memcpy(text, whole.c_str(), whole.size() + 1);
    });
}

}  // namespace opdsl
