// How the operands of a stage lie along its loops.
#pragma once

#include "loops.hpp"

namespace opdsl {

class Layouts {
public:
    explicit Layouts(const Loops& given) : loops(given), stage(*given.stage) {}

    // The largest operands that disagree on the fastest loops.
    struct Guides {
        static constexpr int most = 3;
        int operands[most] = {}, count = 0;

        const int* begin() const { return operands; }
        const int* end() const { return operands + count; }
    };

    Guides guides() const {
        Guides found;
        auto& [guides, count] = found;
        double weights[Guides::most];
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const Operand& operand = loops.operand(o);
            const double weight = loops.footprint(o) * operand.bytes * (operand.role == Role::store ? 1.1 : 1);
            int at = 0;
            while (at < count && !agree(o, guides[at])) ++at;
            if (at == count && count < Guides::most) ++count;
            else if (weight <= weights[at = std::min(at, Guides::most - 1)]) continue;
            for (; at > 0 && weight > weights[at - 1]; --at)
                guides[at] = guides[at - 1], weights[at] = weights[at - 1];
            guides[at] = o, weights[at] = weight;
        }
        while (count > 1 && weights[count - 1] * 16 < weights[0]) --count;
        return found;
    }

    double reach(int o, int loop) const { return loops.scatter(o, loop) > 0 ? INFINITY : loops.step_bytes(o, loop); }

    // The loop of a level along which an operand moves least, or -1.
    int fastest(int o, Level level) const {
        int found = -1;
        for (int l = 0; l < loops.rank; ++l) {
            if (loops.at[l].level == level && reach(o, l) && (found < 0 || reach(o, l) < reach(o, found)))
                found = l;
        }
        return found;
    }

    int longest(Level level) const {
        int found = -1;
        for (int l = 0; l < loops.rank; ++l) {
            if (loops.at[l].level == level && loops.extent(l) > loops.extent(found)) found = l;
        }
        return found;
    }

    bool lies_across(int o) const { return is_faster_than_rows(o, fastest(o, Level::outer)); }

    // Whether neighbouring rows share their sectors of memory.
    bool interleaves_rows(int o) const {
        const int own = fastest(o, Level::outer), outer = own >= 0 ? own : fastest(o, Level::shared);
        return is_faster_than_rows(o, outer) ||
               (outer >= 0 && reach(o, outer) < 64 && loops.count(Level::inner) > 64);
    }

    // Whether it has computed positions that only a cache serves well: those of any gather, and those of a scatter
    // that share their sectors. A tile cannot hold these, takes room from the cache, and spoils their order.
    bool needs_cache(int o) const {
        const Operand& operand = loops.operand(o);
        const auto needs = [&](const Subscript& each) {
            const i64 apart = std::abs(loops.binding->stride(operand.source, each.axis));
            const bool are_crowded = apart < 64 / operand.bytes && loops.binding->count(AxisSet(1) << each.axis) > 16;
            return each.kind == Subscript::computed && (operand.role == Role::load || are_crowded);
        };
        return operand.update != Update::add_atomically &&
               std::any_of(operand.subscripts, operand.subscripts + operand.subscript_count, needs);
    }

    // Whether a loop takes it all over one of its rows, of which a unit's cache holds only a few.
    bool picks_from_long_lines(int o, int loop) const {
        const double line = loops.scatter(o, loop);
        const bool has_rows = loops.operand(o).role == Role::load && loops.operand(o).axes;
        return has_rows && loops.gathers_along(o, loop) && line > 4096 && line < 128 << 10;
    }

    // Whether a chunk along a loop would need one such row for each element.
    bool crosses_long_lines(int along) const {
        for (int o = 0; o < stage.operand_count; ++o) {
            for (int l = 0; l < loops.rank; ++l) {
                if (picks_from_long_lines(o, l) && std::abs(loops.stride(loops.operand(o).view, along)) > 4096)
                    return true;
            }
        }
        return false;
    }

    // In the order that suits one operand, and after it the others. True if the cache then asks for another.
    bool order_by(int guide, u8* order) const {
        const auto is_faster = [&](int a, int b) {
            if (loops.at[a].level != loops.at[b].level) return loops.at[a].level < loops.at[b].level;
            for (int turn = 0; turn < stage.operand_count && loops.at[a].level != Level::shared; ++turn) {
                const int o = (guide + turn) % stage.operand_count;
                if (loops.is_accessed(o) && reach(o, a) && reach(o, b) && reach(o, a) != reach(o, b))
                    return reach(o, a) < reach(o, b);
            }
            return false;
        };
        for (int loop = 0; loop < loops.rank; ++loop) {
            int at = loop;
            for (; at > 0 && is_faster(loop, order[at - 1]); --at) order[at] = order[at - 1];
            order[at] = u8(loop);
        }
        const double most_bytes = loops.elements() * stage.operand_count * sizeof(i64);
        return loops.rank > 2 && most_bytes > cached_bytes() && bring_repeats_near(guide, order);
    }

private:
    // What may pass through the cache between two reads of an element, for the second to find it there.
    double cached_bytes() const { return loops.binding->device.schedule_seed ? 256 : 4 << 20; }

    // A loop along which a large input is broadcast goes inside those that would drive this from the cache.
    bool bring_repeats_near(int guide, u8* order) const {
        const int of_lanes = lies_across(guide) ? fastest(guide, Level::outer) : -1;
        // Shorter runs slow the memory down, and a small saving is not worth any risk of that.
        const double shortest_run = loops.binding->device.schedule_seed ? 0 : 2048, least_saving = 0.1;
        const double at_first = bytes_from_memory(order, loops.rank);
        double least = at_first;
        for (int from = 2; from < loops.rank && loops.at[order[from]].level <= Level::outer; ++from) {
            u8 tried[max_slots];
            std::copy_n(order, loops.rank, tried);
            for (int to = from - 1; to > 0 && loops.at[tried[to]].level == Level::outer; --to) {
                if (tried[to] == of_lanes || bytes_from_memory(tried, to) < shortest_run) break;
                std::swap(tried[to], tried[to + 1]);
                const double bytes = bytes_from_memory(tried, loops.rank);
                if (bytes < (1 - least_saving) * least) least = bytes, std::copy_n(tried, loops.rank, order);
            }
        }
        return least < at_first;
    }

    // For one run through the first so many loops.
    double bytes_from_memory(const u8* order, int count) const {
        double of[max_operands], total = 0;
        for (int o = 0; o < stage.operand_count; ++o)
            of[o] = loops.is_accessed(o) ? loops.operand(o).members * loops.operand(o).bytes : 0;
        for (const u8* loop = order; loop != order + count; ++loop) {
            const bool forgets = total > cached_bytes() && loops.at[*loop].level != Level::inner;
            total = 0;
            for (int o = 0; o < stage.operand_count; ++o) {
                if (forgets || reach(o, *loop)) of[o] *= double(loops.extent(*loop));
                total += of[o];
            }
        }
        return total;
    }

    bool is_faster_than_rows(int o, int loop) const {
        const int inner = fastest(o, Level::inner);
        return loop >= 0 && (inner < 0 || reach(o, loop) < reach(o, inner));
    }

    bool agree(int a, int b) const {
        return fastest(a, Level::inner) == fastest(b, Level::inner) &&
               fastest(a, Level::outer) == fastest(b, Level::outer) && lies_across(a) == lies_across(b);
    }

    const Loops& loops;
    const Stage& stage;
};

}  // namespace opdsl
