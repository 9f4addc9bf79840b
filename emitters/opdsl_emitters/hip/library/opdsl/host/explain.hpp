// A plan in words.
#pragma once

#include "launch.hpp"

namespace opdsl {

inline const char* variant_name(Variant variant) {
    constexpr const char* names[variant_count] = {"aligned", "resident", "ragged", "strided", "flexible",
                                                  "flexible_columns", "staged", "wide", "pooled", "lone", "flat"};
    return names[int(variant)];
}

// Of a row, between its sweeps.
inline i64 kept_elements(const Loops& loops, const Schedule& schedule) {
    if (schedule.parts > 1) return 0;
    if (schedule.is_staged()) {
        i64 kept = 1;
        for (int l = 0; l < loops.rank; ++l) kept *= loops.at[l].level == Level::inner ? schedule.tile[l] : 1;
        return kept;
    }
    const i64 chunks = std::min<i64>(schedule.turns(), 1 + schedule.stashed) * schedule.turn_length();
    const int width = schedule.kernel->is_across_rows ? 1 : schedule.kernel->width;
    return std::min(loops.count(Level::inner), chunks * width);
}

inline std::string describe_rows(const Loops& loops, const Schedule& schedule) {
    const Stage& stage = *loops.stage;
    const i64 length = loops.count(Level::inner),
              rows = loops.rows() / loops.count(Level::part) * loops.count(Level::across);
    std::string text =
        join("    rows: ", rows, " of ", length, " elements\n    per row: ", schedule.team, " work-items");
    if (schedule.has_short_rows) text += join(", which takes ", tile_chunk, " rows at once");
    if (schedule.parts > 1) text += join(" in each of ", schedule.parts, " workgroups");
    if (schedule.abreast > 1)
        text += join(", with ", schedule.abreast,
                     schedule.kernel->is_across_rows ? " chunks of rows" : " rows", " side by side");
    if (stage.sweeps > 1)
        text += join("\n    sweeps: ", stage.sweeps, ", with ", kept_elements(loops, schedule),
                     " elements of a row kept on the chip");
    if (stage.reduces_scans) text += "\n    reduced: as it is scanned";
    if (stage.across) text += join("\n    partial sums: ", schedule.partial_sums(loops), " for each element");
    if (schedule.sum_merges) text += join(", each from ", 1 << schedule.sum_merges, " teams");
    if (stage.selected && !schedule.lists_all) {
        const char* const source = schedule.merges_candidates ? "from the best of each part" : "in one sweep";
        const char* const way = schedule.variant == Variant::lone ? "by comparing all pairs" : "in rounds";
        text += schedule.short_row ? join("\n    drawn: ", way, ", from registers") : join("\n    sifted: ", source);
    }
    if (stage.collective == Collective::repeats)
        text += schedule.short_row ? "\n    weighed: by bisection, in registers" : "\n    weighed: in histograms";
    if (const int rounds = pooled_rounds(loops, schedule)) text += join(", which are pooled in ", rounds, " launches");
    if (schedule.lists_all)
        text += join("\n    sorted: ", schedule.candidates, " candidates for each row, ",
                     CandidateSort(loops, schedule).describe());
    return text + "\n";
}

inline std::string describe_access(const Loops& loops, const Schedule& schedule, int o) {
    if (!loops.is_accessed(o)) return "absent";
    const Operand& operand = loops.operand(o);
    if (schedule.slides && operand.follows) return "from the loads of another tap, through shared memory";
    if (schedule.is_staged() && operand.is_staged) return "in vectors, through shared memory";
    const int width = schedule.kernel->width;
    if (schedule.is_aligned() && operand.follows && width > 1) return "from the vectors of another tap";
    const int count = schedule.stores_down(operand) ? schedule.kernel->batch : width * operand.members;
    const std::string vectors = join("vectors of ", count, " (", count * operand.bytes, " bytes)");
    if (schedule.stores_down(operand)) return vectors + ", transposed in registers";
    const std::string single = !schedule.is_chunked(operand) ? "once per row"
                               : schedule.is_flat()          ? "at both ends of a chunk"
                               : width == 1                  ? "one element at a time"
                                                             : "once per chunk";
    const std::string ways[] = {"one element at a time", single, vectors + ", shifted into place", vectors};
    return ways[int(schedule.access_of(operand))];
}

inline std::string describe_tile(const Loops& loops, const Schedule& schedule) {
    std::string extents;
    for (int d = loops.rank - 1; d >= 0; --d) {
        const int loop = schedule.order[d];
        extents += join(int(schedule.tile[loop]), " of ", loops.extent(loop), d ? ", by " : "");
    }
    return join("    tile: ", loops.rank ? extents : "1 of 1", "\n");
}

inline bool is_packing(const Loops& loops) {
    return loops.binding->is_packed(loops.operand(loops.stage->operand_count - 1).source);
}

inline std::string describe_stage(const Planned& planned) {
    const Loops& loops = planned.loops;
    const Schedule& schedule = planned.schedule;
    const Stage& stage = *loops.stage;
    constexpr const char* kinds[] = {"pointwise", "reduction", "selection",
                                     "scan",      "selection", "sorted scatter"};
    constexpr const char* cuts[] = {"neighbours", "neighbours, cut where memory is aligned",
                                    "elements that lie far apart"};
    std::string text = join("  stage ", i64(&stage - loops.binding->instance.stages) + 1, ": ",
                            is_packing(loops) ? "packing" : kinds[int(stage.collective)], "\n");
    text += join("    kernel: ", variant_name(schedule.variant), "\n    loops: ", loops.rank,
                 schedule.has_repeats_near ? ", in an order that keeps a broadcast input in the cache\n" : "\n");
    if (schedule.is_staged()) text += describe_tile(loops, schedule);
    else text += join("    chunk: ", schedule.kernel->width, " ", cuts[int(schedule.cut)], "\n");
    if (stage.collective == Collective::sorts_terms) text += SortedScatter(loops).describe(schedule);
    else if (stage.inner) text += describe_rows(loops, schedule);
    for (int o = 0; o < stage.operand_count; ++o) {
        const Operand& operand = loops.operand(o);
        if (is_memory(operand))
            text += join("    ", operand.role == Role::store ? "store " : "load ", operand.name, ": ",
                         describe_access(loops, schedule, o), describe_tally(loops, schedule, o), "\n");
        if (operand.role == Role::store && operand.source >= loops.binding->call.op.tensor_count &&
            loops.is_accessed(o))
            text.insert(text.size() - 1, ", into the workspace");
    }
    if (const Readahead readahead = ReadaheadFinder(loops, schedule).find(); readahead.scouts)
        text += join("    read ahead: by ", i64(readahead.ahead), " workgroups\n");
    Schedule unused;
    if (const Obstacle why = Search(loops, unused).obstacle(); why && !schedule.is_aligned()) {
        const std::string subject = why.operand < 0 ? "" : join("`", loops.operand(why.operand).name, "` ");
        text += join("    why not aligned: ", subject, why.text, "\n");
    }
    return text;
}

// `count` is the number of launches so far.
inline std::string describe_plan(const Plan& plan, int& count) {
    std::string text;
    for_each_launch(plan, [&](const Kernel&, const Grid& grid, void*) {
        text += join("launch ", ++count, ": ", i64(grid.blocks) * grid.parts, " workgroups of ", grid.threads,
                     " work-items");
        text += grid.shared_bytes ? join(", with ", grid.shared_bytes, " bytes of shared memory\n") : "\n";
    });
    for (int s = 0; s < plan.count; ++s) text += describe_stage(plan.stages[s]);
    return text;
}

}  // namespace opdsl
