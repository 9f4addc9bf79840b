// One thread's view of a stage: where its tile is, and the value of each node there.
#pragma once

#include <utility>

#include "folding.hpp"
#include "indexing.hpp"
#include "interleaved.hpp"
#include "mapping.hpp"
#include "selection.hpp"
#include "tiling.hpp"

namespace opdsl {

class Worker {
public:
    explicit Worker(const Tiling& given)
        : tiling(given), binding(given.binding), arena(Arena::fresh()), values(given.stage.nodes.size()) {
        std::fill_n(origin, max_slots, 0);
        std::copy_n(tiling.tile, max_slots, extents);
        const Node* node = tiling.stage.nodes.begin();
        for (Value& value : values) prepare(value, *node++);
    }

    Territory territory;

    // Puts the tile at that place of the grid.
    void move(const Grid& grid, i64 number) {
        SlotSet moved = 0;
        bool is_resized = false;
        for (const int slot : grid.slots) {
            const i64 tile = tiling.tile[slot], count = divide_up(tiling.extent(slot), tile);
            const i64 start = number % count * tile, extent = std::min(tile, tiling.extent(slot) - start);
            moved |= start != origin[slot] ? bit(slot) : 0;
            is_resized |= extent != extents[slot];
            origin[slot] = start, extents[slot] = extent, number /= count;
        }
        for (Value& value : values) {
            value.is_known &= !(value.slots & moved);
            value.version += is_resized;
        }
        const bool is_fastest = &grid == &tiling.chunks || tiling.chunks.count == 1;
        if (tiling.looks_ahead && is_fastest && !grid.slots.empty()) look_ahead(grid.slots[0]);
    }

    // Reduces a part of the current rows. Until `finish`, they are in `partial`, or in `selections`.
    void reduce_part(int pass, i64 part) {
        const i64 first = first_chunk(part), last = first_chunk(part + 1);
        for (i64 chunk = first; chunk < last; ++chunk) {
            move(tiling.chunks, chunk);
            for (Value& value : values) {
                if (value.node->pass != pass) continue;
                if (value.node->kind == Kind::reduce) fold(value, chunk == first);
                else select(value);
            }
        }
    }

    void reduce_rows(int pass) {
        const i64 parts = tiling.part_count();
        for_each_of_pass(pass, [&](Value& value) { clear(value, parts); });
        for (i64 part = 0; part < parts; ++part) {
            reduce_part(pass, part);
            for_each_of_pass(pass, [&](Value& value) {
                if (value.node->kind != Kind::reduce) return;
                if (parts == 1) std::swap(value.own.data, value.partial.data);
                else value.node->fold(value.partial.data, {1, 1, row_count()}, own(value), false);
            });
        }
        for_each_of_pass(pass, [&](Value& value) { finish(value); });
    }

    // Threads that share rows exchange their parts through memory: `state_bytes` for each.
    static i64 state_bytes(const Tiling& tiling, int pass) {
        i64 rows = 1, count = 0;
        for (const int slot : tiling.box) rows *= tiling.outer & bit(slot) ? tiling.tile[slot] : 1;
        for (const Node& node : tiling.stage.nodes) count += node.pass == pass;
        return count * rows * i64(sizeof(u64));
    }

    void save_part(int pass, char* state) {
        for_each_of_pass(pass, [&](Value& value) {
            std::memcpy(state, value.partial.data, size_t(row_count() * value.bytes));
            state += value.room * i64(sizeof(u64));
        });
    }

    // Gives the bits of `reduce_rows`.
    void merge_parts(int pass, const char* states) {
        const i64 parts = tiling.part_count(), apart = state_bytes(tiling, pass);
        for_each_of_pass(pass, [&](Value& value) {
            clear(value, parts);
            for (i64 part = 0; part < parts; ++part)
                value.node->fold(states + part * apart, {1, 1, row_count()}, own(value), false);
            finish(value);
            states += value.room * i64(sizeof(u64));
        });
    }

    void store_part(i64 part) {
        const i64 count = tiling.chunks.count;
        for (i64 chunk = first_chunk(part); chunk < first_chunk(part + 1); ++chunk) {
            move(tiling.chunks, tiling.stage.is_reversed ? count - 1 - chunk : chunk);
            starts_row = chunk == 0;
            store(true);
        }
    }

    // Those that vary along a row, or else the others. All that they read is read first.
    void store(bool varying) {
        const auto is_due = [&](const Value& value) {
            return value.node->kind >= Kind::store && value.node->varies == varying;
        };
        for (Value& value : values) {
            if (is_due(value)) need_operands(value);
        }
        for (Value& value : values) {
            if (is_due(value)) evaluate(value);
        }
    }

private:
    struct Value : Array {
        const Node* node;
        SlotSet slots;
        i64 room;  // The elements that it has on a whole tile.
        bool is_known = false;
        Buffer own, partial, spare[2], arranged[2];
        Mapper mapper;
        std::vector<Array> targets;
        std::vector<Selection> selections;
        std::vector<Ramp> ramps;
        bool may_be_view = false;  // Of a gather.
        bool may_interleave = false;  // Of a load.
        InterleavedRows interleaved;
        Offsets offsets;
        u64 offsets_version = 0;
    };

    i64 room_for(SlotSet slots) const {
        i64 room = 1;
        for (const int slot : tiling.box) room *= slots & bit(slot) ? tiling.tile[slot] : 1;
        return room;
    }

    Shape shape_of(SlotSet slots) const {
        Shape shape;
        for (const int slot : tiling.box) shape.extents[shape.rank++] = slots & bit(slot) ? extents[slot] : 1;
        return shape;
    }

    i64 row_count() const { return shape_of(tiling.outer).size(); }
    i64 first_chunk(i64 part) const {
        const i64 count = tiling.chunks.count, parts = tiling.part_count();
        return count / parts * part + std::min(part, count % parts);
    }

    char* own(Value& value) {
        if (value.node->overwrites >= 0) return own(values[size_t(value.node->overwrites)]);
        return value.own.reserve(arena, value.room * value.bytes);
    }
    Value& operand(const Value& value, size_t number) {
        return values[size_t(value.node->operands.begin()[number])];
    }

    template <class F>
    void for_each_of_pass(int pass, F visit) {
        for (Value& value : values) {
            if (value.node->pass == pass) visit(value);
        }
    }

    void prepare(Value& value, const Node& node) {
        value.node = &node;
        value.slots = node.pass ? tiling.outer : tiling.slots(node);
        value.room = room_for(value.slots);
        value.bytes = node.bytes;
        value.is_scalar = node.axes == 0;
        if (node.kind == Kind::gather || node.kind == Kind::scatter)
            value.ramps.resize(node.accesses.begin()->indexed.size());
        value.may_be_view = node.kind == Kind::gather && tiling.is_read_before_written(node);
        value.may_interleave = node.kind == Kind::load && tiling.reads_one_row_at_a_time(node);
        if (!node.loop) return;
        using Role = Mapper::Role;
        for (size_t place = 0; place < node.operands.size(); ++place) {
            const bool is_steady = std::count(node.steady.begin(), node.steady.end(), int(place));
            value.mapper.add(operand(value, place), is_steady ? Role::steady_operand : Role::operand);
        }
        value.targets.resize(node.accesses.size());
        for (Array& target : value.targets) value.mapper.add(target, Role::result);
        if (node.kind == Kind::map) value.mapper.add(value, Role::result);
    }

    void look_ahead(int slot) {
        lookahead.restart();
        const i64 distance =
            tiling.stage.is_reversed && tiling.inner & bit(slot) ? -tiling.tile[slot] : tiling.tile[slot];
        for (const Value& value : values) {
            if (value.node->kind != Kind::load || !(value.slots & bit(slot))) continue;
            const Access& access = *value.node->accesses.begin();
            View view = locate(access);
            view.data += distance * binding.memory[size_t(access.tensor)].strides[slot] * access.bytes;
            lookahead.add(shape_of(value.slots), view, access.bytes);
        }
    }

    // A reduction is known once its pass has ended, and nothing asks for it sooner.
    void need(Value& value) {
        if (value.is_known || value.node->pass) return;
        need_operands(value);
        const char* const before = value.view.data;
        evaluate(value);
        value.is_known = true;
        // A tensor that is broadcast stays where it was, and so do the copies of it.
        value.version += value.node->kind != Kind::load || value.view.data != before;
    }

    void need_operands(Value& value) {
        for (const int number : value.node->operands) need(values[size_t(number)]);
    }

    // Where an access has the current tile. An absent tensor reads as one 0.
    View locate(const Access& access) const {
        static u64 zero = 0;
        const Memory& memory = binding.memory[size_t(access.tensor)];
        const SlotSet slots = slots_of(access.axes) & (tiling.outer | tiling.inner);
        i64 offset = 0;
        for (const Fixed& fixed : access.fixed)
            offset += fixed.position * memory.strides[slot_of(fixed.axis)];
        for (SlotSet rest = slots; rest; rest &= rest - 1)
            offset += origin[__builtin_ctzll(rest)] * memory.strides[__builtin_ctzll(rest)];
        View view;
        view.data = memory.is_present ? memory.data + offset * access.bytes : reinterpret_cast<char*>(&zero);
        i64* stride = view.strides;
        for (const int slot : tiling.box)
            *stride++ = slots & bit(slot) ? memory.strides[slot] * access.bytes : 0;
        return view;
    }

    [[gnu::noinline]] void evaluate(Value& value) {
        const Node& node = *value.node;
        const Shape shape = shape_of(value.slots);
        if (node.kind == Kind::load) return load(value, shape);
        if (value.may_be_view && locate_evenly(value, value.view)) return;
        if (node.kind < Kind::store) value.view = dense_view(own(value), shape, value.bytes);
        const auto set = [&](auto scalar) { std::memcpy(value.view.data, &scalar, sizeof scalar); };
        switch (node.kind) {
            case Kind::integer: return set(binding.call.attributes[*node.of.begin()].integer);
            case Kind::real: return set(binding.call.attributes[*node.of.begin()].real);
            case Kind::present: return set(binding.memory[size_t(*node.of.begin())].is_present);
            case Kind::size: return set(binding.size(slots_of_list(node.of)));
            case Kind::index: return count_up(value, shape);
            case Kind::map: return value.mapper.run(node, shape, arena, value.room, lookahead);
            case Kind::gather:
                return gather(value.bytes, shape, value.view, locate(*node.accesses.begin()), offsets(value));
            case Kind::scan: return scan(value, shape);
            case Kind::store: return write(value, shape);
            case Kind::scatter: return write_scattered(value, shape);
            case Kind::load:
            case Kind::reduce:
            case Kind::best:
            case Kind::top_k:
            case Kind::cutoff: return;
        }
    }

    void load(Value& value, const Shape& shape) {
        const Access& access = *value.node->accesses.begin();
        value.view = locate(access);
        if (!value.may_interleave) return;
        const int slot = tiling.rows.slots[0];
        const i64 apart = binding.memory[size_t(access.tensor)].strides[slot] * access.bytes;
        value.interleaved.take_apart(value.view, shape, access.bytes, apart, tiling.extent(slot) - origin[slot],
                                     arena);
        ++value.version;
    }

    static SlotSet slots_of_list(List<int> axes) {
        SlotSet slots = 0;
        for (const int axis : axes) slots |= slots_of(bit(axis));
        return slots;
    }

    void count_up(Value& value, const Shape& shape) {
        i64 steps[max_slots] = {}, step = 1, first = 0;
        for (const int* axis = value.node->of.end(); axis-- != value.node->of.begin();) {
            for (int slot = *axis ? slot_of(*axis) : max_rank - 1; slot >= (*axis ? slot_of(*axis) : 0);
                 --slot)
                steps[slot] = step, first += origin[slot] * step, step *= tiling.extent(slot);
        }
        i64* const positions = reinterpret_cast<i64*>(value.view.data);
        positions[0] = first;
        for (i64 d = 0, done = 1; d < shape.rank; done *= shape.extents[d++]) {
            const i64 apart = steps[tiling.box[size_t(d)]], count = shape.extents[d];
            for (i64 at = 0, position = first; done == 1 && at < count; ++at, position += apart)
                positions[at] = position;
            for (i64 at = 1; done > 1 && at < count; ++at) {
                for (i64 i = 0; i < done; ++i) positions[at * done + i] = positions[i] + at * apart;
            }
        }
    }

    void write(Value& value, const Shape& shape) {
        Array* target = value.targets.data();
        for (const Access& access : value.node->accesses) {
            target->bytes = access.bytes;
            (target++)->view = binding.is_written(access) ? locate(access) : View{};
        }
        value.mapper.run(*value.node, shape, arena, value.room, lookahead);
    }

    void write_scattered(Value& value, const Shape& shape) {
        const Access& access = *value.node->accesses.begin();
        if (!binding.is_written(access)) return;
        const View& terms = operand(value, access.indexed.size()).view;
        if (View target; territory.count == 1 && locate_evenly(value, target))
            scatter(access.bytes, value.node->add, shape, terms, target);
        else scatter(access.bytes, value.node->add, shape, terms, locate(access), offsets(value));
    }

    i64 stride_of(const Access& access, int axis) const {
        return binding.memory[size_t(access.tensor)].strides[last_slot_of(axis)] * access.bytes;
    }

    // Where a gather or a scatter has the current tile, if strides can say so.
    bool locate_evenly(Value& value, View& view) {
        const Access& access = *value.node->accesses.begin();
        view = locate(access);
        for (size_t s = 0; s < access.indexed.size(); ++s) {
            const int axis = access.indexed.begin()[s];
            const Value& positions = operand(value, s);
            if (!value.ramps[s].fit(positions, shape_of(positions.slots), binding.size(slots_of(bit(axis)))))
                return false;
            value.ramps[s].apply(view, int(tiling.box.size()), stride_of(access, axis));
        }
        return true;
    }

    Offsets& offsets(Value& value) {
        const Access& access = *value.node->accesses.begin();
        SlotSet slots = 0;
        u64 version = 0;
        for (size_t s = 0; s < access.indexed.size(); ++s)
            slots |= operand(value, s).slots, version += operand(value, s).version;
        if (std::exchange(value.offsets_version, version + 1) == version + 1) return value.offsets;
        const Shape shape = shape_of(slots);
        value.offsets.line = nullptr;
        value.offsets.view =
            dense_view(value.partial.reserve(arena, room_for(slots) * i64(sizeof(i64))), shape, sizeof(i64));
        std::memset(value.offsets.view.data, 0, size_t(shape.size()) * sizeof(i64));
        size_t number = 0;
        for (const int axis : access.indexed) {
            add_positions(shape, value.offsets.view, operand(value, number++).view,
                          binding.size(slots_of(bit(axis))), stride_of(access, axis));
        }
        if (value.node->kind == Kind::scatter)
            territory.keep_own(reinterpret_cast<i64*>(value.offsets.view.data), shape.size());
        return value.offsets;
    }

    // An operand, with an element for each point of the tile.
    char* arranged(Value& value, size_t number, const Shape& shape,
                   View (*layout)(const Worker&, const Shape&, i64)) {
        const Array& array = operand(value, number);
        return arrange(array, shape, layout(*this, shape, array.bytes), value.arranged[number], arena,
                       room_for(~SlotSet(0)));
    }

    static View as_tiled(const Worker&, const Shape& shape, i64 bytes) {
        return dense_view(nullptr, shape, bytes);
    }

    static View row_by_row(const Worker& worker, const Shape& shape, i64 bytes) {
        View view = {};
        for (const SlotSet slots : {worker.tiling.inner, worker.tiling.outer}) {
            for (int d = 0; d < shape.rank; ++d) {
                if (slots & bit(worker.tiling.box[size_t(d)]))
                    view.strides[d] = bytes, bytes *= shape.extents[d];
            }
        }
        return view;
    }

    // Takes the outermost run of inner dimensions out of the shape.
    Block take_block(Shape& shape) const {
        const auto is_inner = [&](int d) {
            return shape.extents[d] > 1 && tiling.inner & bit(tiling.box[size_t(d)]);
        };
        Block block = {1, 1, 1};
        int d = shape.rank - 1;
        for (; d >= 0 && !is_inner(d); --d) block.outer *= shape.extents[d];
        for (; d >= 0 && (is_inner(d) || shape.extents[d] == 1); --d)
            block.length *= std::exchange(shape.extents[d], 1);
        for (; d >= 0; --d) block.inner *= shape.extents[d];
        return block.length == 1 ? Block{1, 1, block.outer} : Block{block.outer, block.length, block.inner};
    }

    void fold(Value& value, bool is_first) {
        need_operands(value);
        Shape shape = shape_of(~SlotSet(0));
        const Array& given = operand(value, 0);
        char* const totals = value.partial.reserve(arena, value.room * value.bytes);
        Fold take = value.node->first_fold ? value.node->first_fold : value.node->fold;
        if (!has_layout(given.view, shape, as_tiled(*this, shape, given.bytes)) &&
            folder.fold(take, shape, given, dense_view(totals, shape_of(tiling.outer), value.bytes),
                        is_first))
            return;
        const char* terms = arranged(value, 0, shape, as_tiled);
        for (int round = 0;; ++round, take = value.node->fold) {
            const Block block = take_block(shape);
            if (shape.size() == row_count()) return take(terms, block, totals, is_first);
            char* const results = value.spare[round % 2].reserve(arena, room_for(~SlotSet(0)) * value.bytes);
            take(terms, block, results, true);
            terms = results;
        }
    }

    void scan(Value& value, Shape shape) {
        const char* terms[2] = {};
        for (size_t number = 0; number < value.node->operands.size(); ++number)
            terms[number] = arranged(value, number, shape, as_tiled);
        char* const carried = value.partial.reserve(arena, room_for(tiling.outer) * value.bytes);
        value.node->scan(terms, take_block(shape), value.view.data, carried, starts_row);
    }

    i64 wanted(const Node& node) const {
        return node.kind == Kind::top_k ? tiling.extent(slot_of(*node.of.begin())) : 1;
    }

    void clear(Value& value, i64 parts) {
        if (value.node->kind == Kind::reduce && parts != 1)
            value.node->fold(own(value), {1, 0, row_count()}, own(value), true);
        if (value.node->kind != Kind::reduce) value.selections.resize(size_t(value.room));
        for (Selection& selection : value.selections) selection.clear();
    }

    void select(Value& value) {
        need_operands(value);
        const Shape shape = shape_of(~SlotSet(0));
        const i64 rows = row_count(), length = shape.size() / rows;
        const char *const keys = arranged(value, 0, shape, row_by_row), *const others = arranged(
                                                                            value, 1, shape, row_by_row);
        const auto take = [&](const auto* key) {
            for (i64 row = 0; row < rows; ++row, key += length) {
                Selection& selection = value.selections[size_t(row)];
                const char* const own = others + row * length * operand(value, 1).bytes;
                if (value.node->kind == Kind::cutoff)
                    weigh(selection, key, own, operand(value, 1).bytes, length);
                else
                    TopK(selection, wanted(*value.node)).take(key, reinterpret_cast<const i64*>(own), length);
            }
        };
        if (operand(value, 0).bytes == sizeof(i32)) take(reinterpret_cast<const i32*>(keys));
        else take(reinterpret_cast<const i64*>(keys));
    }

    void finish(Value& value) {
        const Shape shape = shape_of(tiling.outer);
        value.view = dense_view(own(value), shape, value.bytes);
        ++value.version;
        const Node& node = *value.node;
        if (node.kind == Kind::reduce) return;
        const bool is_stored = node.kind == Kind::top_k;
        if (node.kind == Kind::cutoff) need(operand(value, 2));
        const View other = is_stored                   ? locate(*node.accesses.begin())
                           : node.kind == Kind::cutoff ? operand(value, 2).view
                                                       : value.view;
        const Nest<2> nest(shape, {&value.view, &other});
        Selection* selection = value.selections.data();
        nest.walk(0, [&](const auto& at) {
            i64* const result = reinterpret_cast<i64*>(at[is_stored]);
            if (node.kind == Kind::cutoff)
                return void(*result = cutoff_of(*selection++, node.cutoff, at[1], operand(value, 2).bytes));
            const i64 count = wanted(node),
                      apart = is_stored ? binding.memory[size_t(node.accesses.begin()->tensor)]
                                              .strides[slot_of(*node.of.begin())]
                                        : 0;
            TopK(*selection, count).finish(result, apart);
            ++selection;
        });
    }

    const Tiling& tiling;
    const Binding& binding;
    Arena& arena;
    std::vector<Value> values;
    StridedFolder folder;
    Lookahead lookahead;
    i64 origin[max_slots], extents[max_slots];
    bool starts_row = true;
};

}  // namespace opdsl
