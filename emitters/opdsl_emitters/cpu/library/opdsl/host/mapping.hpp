// Runs an instance's loop over a tile, in runs of neighbouring elements.
#pragma once

#include "buffers.hpp"
#include "lookahead.hpp"

namespace opdsl {

class Mapper {
public:
    // A result with no data is computed and dropped.
    enum class Role { operand, steady_operand, result };

    void add(const Array& array, Role role) {
        ports.push_back({&array, role}), starts.push_back(nullptr), steps.push_back(0), piece_steps.push_back(0);
    }

    // `room` is the size of the largest shape that it will be given.
    void run(const Node& node, const Shape& shape, Arena& arena, i64 room, Lookahead& lookahead) {
        i64 length = 1;
        int rank = 0;
        for (Port& port : ports) port.mode = port.array->view.data ? Mode::direct : Mode::staged;
        while (rank < shape.rank && extend(rank, shape.extents[rank], length))
            length *= shape.extents[rank++];
        const bool takes_singles = node.steady_loop && is_steady();
        i64 piece = length;
        bool is_even = rank < shape.rank;  // Whether one call can take the runs along the next dimension.
        for (Port& port : ports) {
            port.repeats = nullptr;
            if (takes_singles && port.role == Role::steady_operand) port.mode = Mode::single;
            if (port.mode == Mode::staged) stage(port, shape, rank, arena, room);
            else port.view = port.array->view;
            if (port.mode != Mode::repeated) continue;
            port.buffer.reserve(arena, room * port.array->bytes), port.buffer.version = 0;
            piece = std::min(length, longest_repeat);
            is_even = is_even && port.view.strides[rank] == 0;
        }
        if (lookahead.has_work() && length >= 2 * Lookahead::stint) piece = std::min(piece, Lookahead::stint);
        for (size_t p = 0; p < ports.size(); ++p)
            steps[p] = is_even ? ports[p].view.strides[rank] : 0, piece_steps[p] = piece * ports[p].step();
        const i64 count = is_even ? shape.extents[rank++] : 1;
        i64 index[max_tile_rank] = {};
        do run_once(takes_singles ? node.steady_loop : node.loop, count, length, piece, lookahead);
        while (advance(shape, rank, index));
        for (auto port = ports.begin(); port != ports.end(); ++port) {
            if (!is_written_back(*port)) continue;
            if (port + 1 != ports.end() && take_turns(port[0], port[1], shape))
                interleave(port[0], port[1], shape), ++port;
            else copy(port->array->bytes, shape, port->array->view, port->view);
        }
    }

private:
    enum class Mode { direct, repeated, single, staged };

    struct Port {
        const Array* array;
        Role role;
        Mode mode = Mode::direct;
        Buffer buffer = {};
        int staged_rank = 0;  // That of the runs for which the buffer is laid out.
        View view = {};       // Where the runs start.
        const char* repeats = nullptr;

        // From one element of a run to the next.
        i64 step() const {
            return !array->is_scalar && (mode == Mode::direct || mode == Mode::staged) ? array->bytes : 0;
        }
    };

    static constexpr i64 longest_repeat = 512;

    bool is_steady() const {
        return std::all_of(ports.begin(), ports.end(), [](const Port& port) {
            return port.role != Role::steady_operand || port.mode == Mode::repeated;
        });
    }

    // Whether runs of this length cost less than a copy: they must end on a whole vector, or be long.
    bool is_long(i64 length) const {
        if (length >= 512 || (length >= 64 && length % 32 == 0) || (length >= 128 && length % 8 == 0))
            return true;
        if (length < 32 || length % 16 != 0) return false;
        const bool has_singles = is_steady();
        return std::none_of(ports.begin(), ports.end(), [&](const Port& port) {
            return port.mode == Mode::repeated && !(has_singles && port.role == Role::steady_operand);
        });
    }

    static bool is_written_back(const Port& port) {
        return port.role == Role::result && port.mode == Mode::staged && port.array->view.data;
    }

    // Whether two results are the even and the odd elements of one tensor.
    static bool take_turns(const Port& even, const Port& odd, const Shape& shape) {
        const View &one = even.array->view, &other = odd.array->view;
        return is_written_back(odd) && even.array->bytes == odd.array->bytes && shape.rank < max_tile_rank &&
               other.data == one.data + even.array->bytes &&
               std::equal(one.strides, one.strides + shape.rank, other.strides);
    }

    static void interleave(const Port& even, const Port& odd, Shape shape) {
        View to = even.array->view, from = even.view;
        to.strides[shape.rank] = even.array->bytes, from.strides[shape.rank] = odd.view.data - even.view.data;
        shape.extents[shape.rank++] = 2;
        copy(even.array->bytes, shape, to, from);
    }

    // Takes one more dimension into the run, unless that needs a copy and the run is long enough.
    bool extend(int d, i64 extent, i64 length) {
        if (extent == 1) return true;
        const auto breaks = [&](const Port& port) {
            const i64 expected = port.mode == Mode::repeated ? 0 : length * port.array->bytes;
            return port.mode != Mode::staged && !port.array->is_scalar &&
                   port.array->view.strides[d] != expected;
        };
        if (is_long(length) && std::any_of(ports.begin(), ports.end(), breaks)) return false;
        for (Port& port : ports) {
            const bool is_constant =
                length == 1 && port.role != Role::result && port.array->view.strides[d] == 0;
            if (breaks(port)) port.mode = is_constant ? Mode::repeated : Mode::staged;
        }
        return true;
    }

    static void stage(Port& port, Shape shape, int run_rank, Arena& arena, i64 room) {
        const Array& array = *port.array;
        for (int d = run_rank; d < shape.rank; ++d)
            shape.extents[d] = array.view.strides[d] ? shape.extents[d] : 1;
        port.view = dense_view(port.buffer.reserve(arena, room * array.bytes), shape, array.bytes);
        const bool is_current = port.buffer.version == array.version && port.staged_rank == run_rank;
        if (port.role != Role::result && !is_current) copy(array.bytes, shape, port.view, array.view);
        port.buffer.version = array.version, port.staged_rank = run_rank;
    }

    // Over so many evenly spaced runs.
    void run_once(Loop loop, i64 count, i64 length, i64 piece, Lookahead& lookahead) {
        const i64 at_once = lookahead.has_work() ? std::max<i64>(1, Lookahead::stint / piece) : INT64_MAX;
        const auto call = [&](i64 runs, i64 elements, const std::vector<i64>& apart) {
            loop(elements, {runs, starts.data(), apart.data()});
            if (lookahead.has_work()) lookahead.step();
        };
        if (piece == length) {
            for (i64 run = 0, runs; run < count; run += runs) {
                runs = std::min(at_once, count - run);
                aim(run, 0, piece), call(runs, length, steps);
            }
            return;
        }
        // The pieces of one run are evenly spaced too.
        for (i64 run = 0; run < count; ++run) {
            for (i64 done = 0, pieces; done < length; done += pieces * piece) {
                pieces = std::clamp<i64>((length - done) / piece, 1, at_once);
                aim(run, done, piece), call(pieces, std::min(piece, length - done), piece_steps);
            }
        }
    }

    void aim(i64 run, i64 element, i64 piece) {
        for (size_t p = 0; p < ports.size(); ++p) {
            Port& port = ports[p];
            if (port.mode == Mode::repeated) {
                if (port.repeats != port.view.data)
                    fill(port.array->bytes, port.buffer.data, port.view.data, piece);
                port.repeats = port.view.data, starts[p] = port.buffer.data;
            } else {
                starts[p] = port.view.data + run * steps[p] + element * port.step();
            }
        }
    }

    // After the last run, the views are back at the first.
    bool advance(const Shape& shape, int d, i64* index) {
        for (; d < shape.rank; index[d++] = 0) {
            if (shape.extents[d] == 1) continue;
            const i64 steps = ++index[d] < shape.extents[d] ? 1 : 1 - shape.extents[d];
            for (Port& port : ports) port.view.data += steps * port.view.strides[d];
            if (steps == 1) return true;
        }
        return false;
    }

    std::vector<Port> ports;
    std::vector<char*> starts;
    std::vector<i64> steps, piece_steps;  // From one run to the next, and within one.
};

}  // namespace opdsl
