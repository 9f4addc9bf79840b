// Orders a stage's loops by the call's strides, and cuts them into tiles.
// The number of threads has a say only where tiles cannot change a result.
#pragma once

#include "binding.hpp"
#include "views.hpp"

namespace opdsl {

// The tiles along some slots, of which the first moves fastest.
struct Grid {
    std::vector<int> slots;
    i64 count = 1;
};

class Tiling {
public:
    Tiling(const Binding& bound, const Stage& described, int threads) : binding(bound), stage(described) {
        find_dimensions();
        if (is_idle) return;
        find_streams();
        order_dimensions();
        shares_target = threads > 1 && binding.size(repeats) >= 32 * threads && only_places_lines();
        choose_tile(shares_target ? 1 : threads);
        lay_out();
        looks_ahead = heaviest > cached_bytes && count_large_loops() > 1;
    }

    i64 extent(int slot) const { return binding.extents.of[slot]; }
    SlotSet slots(const Node& node) const {
        return slots_of(node.axes) & (node.varies ? outer | inner : outer);
    }

    // Tiles of a row are reduced in this many runs, which threads may share.
    i64 part_count() const { return std::min(chunks.count, i64(64)); }

    // Whether all that uses a gather on some tile has done so before a store could change its elements.
    bool is_read_before_written(const Node& gather) const {
        const auto is_late = [&](const Node& node) {
            const bool reads =
                std::count(node.operands.begin(), node.operands.end(), &gather - stage.nodes.begin());
            return reads && (node.kind != Kind::map || slots(node) != slots(gather));
        };
        return !is_written(gather) || std::none_of(stage.nodes.begin(), stage.nodes.end(), is_late);
    }

    // Whether each tile is one whole row of what a load reads, and that stays as it is.
    bool reads_one_row_at_a_time(const Node& load) const {
        const bool has_all_slots =
            !box.empty() && !rows.slots.empty() && binding.size(slots(load)) == binding.size(outer | inner);
        return has_all_slots && chunks.count == 1 && tile_size(outer) == 1 && !is_written(load);
    }

    const Binding& binding;
    const Stage& stage;
    bool is_idle = true;
    bool stores_along_rows = false;
    bool keeps_rows = false;  // Whether one thread must take a whole row, in order.
    bool looks_ahead = false;  // Whether it has time to fetch the next tile, and likely needs to.
    bool shares_target = false;  // Whether each thread takes every tile, and stores only to its `Territory`.
    SlotSet outer = 0, inner = 0;
    SlotSet repeats = 0;   // Along these, a scatter may name an element again.
    std::vector<int> box;  // The slots along which a tile has several elements, the innermost first.
    i64 tile[max_slots];
    Grid rows, repeated_rows, chunks;

private:
    static constexpr i64 usual_size = 32768, large_size = 65536, line_bytes = 256, short_line = 16,
                         cached_bytes = 1 << 20;

    // The memory that one access moves through.
    struct Stream {
        i64 strides[max_slots];
        int bytes;
        double weight;
    };

    bool is_written(const Node& reader) const {
        const auto data = [&](const Access& access) { return binding.memory[size_t(access.tensor)].data; };
        const auto is_same = [&](const Access& access) { return data(access) == data(*reader.accesses.begin()); };
        return std::any_of(stage.nodes.begin(), stage.nodes.end(), [&](const Node& node) {
            return node.kind > Kind::gather && std::any_of(node.accesses.begin(), node.accesses.end(), is_same);
        });
    }

    void find_dimensions() {
        const SlotSet summed =
            stage.broadcast < 0 ? ~SlotSet(0) : binding.memory[size_t(stage.broadcast)].broadcast;
        for (const int axis : stage.inner) inner |= slots_of(bit(axis)) & summed;
        for (const int axis : stage.outer) outer |= slots_of(bit(axis)) & ~inner;
        for (const Node& node : stage.nodes) {
            const bool writes =
                node.kind == Kind::store || node.kind == Kind::scatter || node.kind == Kind::top_k;
            for (const Access& access : node.accesses) is_idle &= !(writes && binding.is_written(access));
            if (node.may_repeat) repeats |= slots(node) & ~slots_of(node.accesses.begin()->axes);
            stores_along_rows |= node.varies && node.kind >= Kind::store;
            keeps_rows |= node.kind == Kind::scan || (node.pass && node.kind != Kind::reduce);
        }
        keeps_rows |= (repeats & inner) != 0;
        is_idle |= binding.size(outer) == 0 || (stage.broadcast >= 0 && !inner);
        std::fill_n(tile, max_slots, 1);
        for (const auto& [axes, own] : {std::pair(stage.outer, outer), std::pair(stage.inner, inner)}) {
            for (const int axis : axes) {
                for_each_slot(axis, [&, own = own](int slot) {
                    if (own & bit(slot) && extent(slot) != 1) order.insert(order.begin(), slot);
                });
            }
        }
    }

    void find_streams() {
        for (const Node& node : stage.nodes) {
            for (const Access& access : node.accesses) {
                const Memory& memory = binding.memory[size_t(access.tensor)];
                Stream stream = {{}, access.bytes, double(access.bytes)};
                for (const int slot : order) {
                    i64& stride = stream.strides[slot];
                    if (slots_of(access.axes) & bit(slot)) stride = std::abs(memory.strides[slot]);
                    // A computed position is taken to move by about one step.
                    const int* position = node.operands.begin();
                    for (const int axis : access.indexed) {
                        if (slots(stage.nodes.begin()[*position++]) & bit(slot))
                            stride += std::abs(memory.strides[last_slot_of(axis)]);
                    }
                    if (stride) stream.weight *= double(extent(slot));
                }
                streams.push_back(stream), heaviest = std::max(heaviest, stream.weight);
            }
        }
    }

    // Positive if most of the memory has `a` inside `b`.
    double vote(int a, int b) const {
        double total = 0;
        for (const Stream& stream : streams) {
            const i64 one = stream.strides[a], other = stream.strides[b];
            if (one && other && one != other) total += one < other ? stream.weight : -stream.weight;
        }
        return total;
    }

    void order_dimensions() {
        for (size_t next = 1; next < order.size(); ++next) {
            size_t place = next;
            for (size_t other = next; other-- > 0;) {
                const double verdict = vote(order[next], order[other]);
                if (verdict < 0) break;
                if (verdict > 0) place = other;
            }
            std::rotate(&order[place], &order[next], &order[next] + 1);
        }
    }

    i64 tile_size(SlotSet slots = ~SlotSet(0)) const {
        i64 size = 1;
        for (const int slot : order) size *= slots & bit(slot) ? tile[slot] : 1;
        return size;
    }

    // Towards `wanted` elements along the slot, while the tile has at most `budget`.
    void grow(int slot, i64 wanted, i64 budget) {
        const i64 most = std::min({wanted, extent(slot), budget / (tile_size() / tile[slot])});
        if (most <= tile[slot]) return;
        const i64 even = divide_up(extent(slot), divide_up(extent(slot), most));
        tile[slot] = std::max(tile[slot], even < 64 ? even : std::min(most, divide_up(even, 64) * 64));
    }

    bool rereads() const { return stage.pass_count > 1 || (stage.pass_count && stores_along_rows); }
    bool is_heavy(const Stream& stream) const { return stream.weight * 8 >= heaviest; }

    // Whether a row takes at least a vector's worth of neighbours at a time from each large tensor.
    bool has_pieces_along_rows() const {
        return binding.size(inner) > 0 &&
               std::all_of(streams.begin(), streams.end(), [&](const Stream& stream) {
                   return !is_heavy(stream) || std::any_of(order.begin(), order.end(), [&](int slot) {
                       return inner & bit(slot) && stream.strides[slot] == 1 &&
                              extent(slot) * stream.bytes >= 16;
                   });
               });
    }

    // So that no large tensor is fetched for a mere part of each cache line.
    void cover_lines(i64 budget) {
        for (const Stream& stream : streams) {
            for (i64 reach = 1; is_heavy(stream) && reach * stream.bytes < line_bytes;) {
                int slot = -1;
                for (const int other : order) {
                    const i64 stride = stream.strides[other];
                    if (stride >= reach && extent(other) && (slot < 0 || stride < stream.strides[slot]))
                        slot = other;
                }
                if (slot < 0 || stream.strides[slot] >= line_bytes / stream.bytes) break;
                grow(slot, divide_up(line_bytes, stream.strides[slot] * stream.bytes), budget);
                reach = stream.strides[slot] * extent(slot);
            }
        }
    }

    // Whether it only folds or scatters what lies in memory. Then it makes no large arrays for the cache to hold,
    // unless lines are so short that they are copied.
    bool only_moves_memory() const {
        const i64 whole = binding.size(outer | inner);
        const auto makes_arrays = [&](const Node& node) {
            const bool reads = node.kind == Kind::load || node.kind == Kind::gather;
            const bool counts = stage.pass_count ? node.varies : node.kind != Kind::scatter;
            return counts && !reads && binding.size(slots(node)) > whole / 8;
        };
        const bool has_short_lines =
            order.empty() || binding.size(inner & bit(order[0]) ? inner : outer) < short_line;
        return !has_short_lines && std::none_of(stage.nodes.begin(), stage.nodes.end(), makes_arrays);
    }

    i64 count_large_loops() const {
        const auto is_large = [&](const Node& node) {
            return node.loop && binding.size(slots(node)) == binding.size(outer | inner);
        };
        return std::count_if(stage.nodes.begin(), stage.nodes.end(), is_large);
    }

    // Whether an element's values arrive in the same order whatever the tile, and only the last one stays.
    bool only_replaces_in_order() const {
        const auto adds = [](const Node& node) { return node.add != nullptr; };
        return !inner && !(repeats & (repeats - 1)) && std::none_of(stage.nodes.begin(), stage.nodes.end(), adds);
    }

    // Whether it only copies long lines to positions that may repeat. To find those again costs a thread less
    // than to share each line with others.
    bool only_places_lines() const {
        if (!repeats || !only_replaces_in_order() || !only_moves_memory()) return false;
        const auto suits = [&](const Node& node) {
            if (node.kind == Kind::load || node.kind == Kind::gather) return !is_written(node);
            if (node.kind != Kind::scatter) return node.kind < Kind::store;
            const Access& access = *node.accesses.begin();
            const auto is_along_line = [&](int at) { return slots(stage.nodes.begin()[at]) & bit(order[0]); };
            // Otherwise threads would write close to each other.
            const auto has_long_steps = [&](int axis) {
                const i64 stride = binding.memory[size_t(access.tensor)].strides[last_slot_of(axis)];
                return std::abs(stride) * access.bytes >= 2 * line_bytes;
            };
            return node.may_repeat && std::all_of(access.indexed.begin(), access.indexed.end(), has_long_steps) &&
                   std::none_of(node.operands.begin(), node.operands.begin() + access.indexed.size(),
                                is_along_line);
        };
        return extent(order[0]) >= short_line && std::all_of(stage.nodes.begin(), stage.nodes.end(), suits);
    }

    void choose_tile(int threads) {
        // A long body has many arrays.
        const i64 shrink = 1 + i64(stage.nodes.size()) / 64, usual = divide_up(usual_size, shrink);
        // Threads cannot share a row that is kept, so the longest are kept only if there are several.
        const i64 longest = (binding.size(outer) >= 8 ? max_tile_size : large_size) / shrink;
        const i64 row = binding.size(inner);
        // To keep such a row saves more than to use all of each cache line, whose rest the next rows will
        // read.
        if (rereads() && row <= longest && has_pieces_along_rows()) {
            for (const int slot : order) tile[slot] = inner & bit(slot) ? extent(slot) : 1;
        }
        cover_lines(2 * usual);
        // A tile that turns a tensor still needs long lines of the others, for the processor to fetch ahead.
        const i64 of_map = std::clamp(3 * tile_size(), usual, std::max(usual, large_size / shrink));
        const i64 budget = only_moves_memory() ? large_size : stage.pass_count ? usual : of_map;
        const bool takes_whole_rows = rereads() && row <= large_size / shrink / tile_size(outer);
        for (const int slot : order) {
            // Otherwise a few terms of each row, so that its state is not read and written for each one.
            if (inner & bit(slot))
                grow(slot, takes_whole_rows ? row : divide_up(8, tile_size(inner)), large_size);
        }
        // Rows that cannot be cut leave the threads only the other slots to share.
        const SlotSet shared = outer & ~repeats;
        const i64 share = divide_up(binding.size(shared), only_replaces_in_order() ? threads : 8);
        const i64 widest = keeps_rows || repeats ? std::max(share, i64(256)) : large_size;
        for (const int slot : order)
            grow(slot, shared & bit(slot) ? widest / (tile_size(shared) / tile[slot]) : budget, budget);
    }

    // Whether nothing but a fold minds that each row is a few neighbours.
    bool folds_short_rows() const {
        const auto converts = [](const Node& node) { return node.first_fold != nullptr; };
        return stage.pass_count && !rereads() && !keeps_rows && box.size() > 1 && inner & bit(box[0]) &&
               outer & bit(box[1]) && tile_size(inner) == binding.size(inner) &&
               tile[box[0]] <= longest_short_row &&
               std::none_of(stage.nodes.begin(), stage.nodes.end(), converts);
    }

    void lay_out() {
        for (const int slot : order) {
            if (tile[slot] > 1) box.push_back(slot);
            if (tile[slot] == extent(slot)) continue;
            Grid& grid = inner & bit(slot) ? chunks : repeats & bit(slot) ? repeated_rows : rows;
            grid.slots.push_back(slot);
            grid.count = product(grid.count, divide_up(extent(slot), tile[slot]));
        }
        // Vectors cannot run along a short row, nor across a few rows.
        const SlotSet innermost = box.empty() ? 0 : inner & bit(box[0]) ? inner : outer;
        if (tile_size(innermost) >= short_line || tile_size(~innermost) < short_line) return;
        if (folds_short_rows()) return;
        box.clear();
        for (const SlotSet slots : {~innermost, innermost}) {
            for (const int slot : order) {
                if (tile[slot] > 1 && slots & bit(slot)) box.push_back(slot);
            }
        }
    }

    std::vector<int> order;  // The innermost first.
    std::vector<Stream> streams;
    double heaviest = 0;
};

}  // namespace opdsl
