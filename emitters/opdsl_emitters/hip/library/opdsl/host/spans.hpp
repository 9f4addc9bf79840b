// The memory that some work-items of a schedule touch together.
#pragma once

#include "schedule.hpp"

namespace opdsl {

// Some digits of a schedule, each as its loop, its count and what one step of it is worth.
class Span {
public:
    void add(int loop, double count, i64 scale) {
        if (count > 1 && size < room) digits[size++] = {loop, count, double(scale)};
    }

    // The same, with each point a whole chunk along a loop.
    Span with_elements(const Loops& loops, const Schedule& schedule, int along) const {
        Span all = *this;
        all.add(along, double(std::min<i64>(schedule.kernel->width, loops.extent(along))),
                schedule.step_scale());
        return all;
    }

    // The same, where each row is cut at a place of its own, so that its lanes are up to a chunk out of step.
    Span with_skew(const Loops& loops, const Schedule& schedule) const {
        if (schedule.cut != Cut::peeled) return *this;
        const Operand& anchor = loops.operand(anchor_of(loops));
        const int width = schedule.kernel->width;
        double phases = 1;
        for (int d = 0; d < size; ++d) {
            const u64 step = u64(loops.stride(anchor.view, digits[d].loop) / anchor.bytes) * u64(digits[d].scale);
            phases *= std::min(digits[d].count, double(width >> __builtin_ctzll(step | width)));
        }
        Span all = *this;
        all.add(schedule.along, std::min(phases, double(width)), 1);
        return all;
    }

    double count() const {
        double total = 1;
        for (int d = 0; d < size; ++d) total *= digits[d].count;
        return total;
    }

    double count_along(int loop) const {
        double total = 1;
        for (int d = 0; d < size; ++d) total *= digits[d].loop == loop ? digits[d].count : 1;
        return total;
    }

    // The memory that accesses of `bytes` at each of its points cover, as separate runs of one length.
    struct Runs {
        double count, bytes, alignment;

        double units_of(double unit) const {
            return count * std::max(1.0, (bytes + unit - std::min(unit, alignment)) / unit);
        }
    };

    Runs runs(const Loops& loops, int o, double bytes, double alignment) const {
        std::pair<double, double> sorted[room];
        for (int d = 0; d < size; ++d) {
            const double stride = loops.step_bytes(o, digits[d].loop) * digits[d].scale;
            int at = d;
            const std::pair<double, double> next = {stride + loops.scatter(o, digits[d].loop) / digits[d].count,
                                                    digits[d].count};
            for (; at > 0 && next < sorted[at - 1]; --at) sorted[at] = sorted[at - 1];
            sorted[at] = next;
        }
        Runs found = {1, bytes, alignment};
        for (int d = 0; d < size; ++d) {
            if (sorted[d].first < found.bytes + 32) found.bytes += sorted[d].first * (sorted[d].second - 1);
            else found.count *= sorted[d].second;
        }
        return found;
    }

private:
    static constexpr int room = 10;
    struct { int loop; double count, scale; } digits[room];
    int size = 0;
};

}  // namespace opdsl
