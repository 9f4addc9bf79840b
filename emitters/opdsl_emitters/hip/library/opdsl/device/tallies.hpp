// Atomic additions to one line of memory take turns, so a workgroup first collects its own in shared memory.
#pragma once

#include "operands.hpp"

namespace opdsl {

// Both give what was in shared memory before.
template <class T>
OPDSL_DEVICE T add_in_workgroup(T* at, T value) {
#if defined(__AMDGCN__)
    return __hip_atomic_fetch_add(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
#elif OPDSL_PTX
    return atomicAdd(at, value);
#else
    return (*at += value) - value;
#endif
}

OPDSL_DEVICE u64 set_if_zero_in_workgroup(u64* at, u64 value) {
    u64 before = 0;
#if defined(__AMDGCN__)
    __hip_atomic_compare_exchange_strong(at, &before, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         __HIP_MEMORY_SCOPE_WORKGROUP);
#elif OPDSL_PTX
    before = atomicCAS(at, before, value);
#else
    before = *at, *at = before ? before : value;
#endif
    return before;
}

// The table of one store. It mirrors a small tensor, in several copies that keep lanes apart. Of a large
// tensor, the first element to come takes each slot, as one that is hit often will, and the others go to
// memory.
template <class O>
class Tally {
    using Sum = Unsigned<sizeof(typename O::Element)>;
    using Where = Addressing<O>;

public:
    // Its arguments follow those of the store's subscripts.
    template <class A>
    OPDSL_DEVICE explicit Tally(const A& arguments) : threads(arguments.geometry.threads) {
        const Argument* const own = arguments.of + Where::first_computed + 2 * Where::computed;
        mirrored = own[0].pointer, table = shared_memory() + int(own[1].number);
        slots = u32(own[2].number), copies = u32(own[3].number);
    }

    OPDSL_DEVICE void clear() const {
        const u32 words = slots * (copies ? copies * sizeof(Sum) : sizeof(u64) + sizeof(Sum)) / 4;
        OPDSL_ROLLED
        for (u32 i = thread_index(); i < words; i += threads) reinterpret_cast<u32*>(table)[i] = 0;
    }

    OPDSL_DEVICE bool mirrors() const { return copies != 0; }

    // Adds a chunk to a mirror, where 32 bits hold any extent. What must be skipped goes to a spare slot,
    // which costs less than a branch.
    template <class A, class C, class Value>
    OPDSL_DEVICE void add(const A& arguments, const Strip<C>& strip, const Value (&values)[C::width]) const {
        const u32 spare = (slots * copies + thread_index() % spare_tally_slots) * u32(sizeof(Sum));
        const u32 own = (thread_index() & (copies - 1)) * u32(sizeof(Sum));
        const u32 first = (low_bits(Where::address(arguments, strip)) - low_bits(mirrored)) * copies + own;
        OPDSL_UNROLL
        for (int i = 0; i < C::width; ++i) {
            u32 offset =
                first + (C::is_aligned && O::motion == Motion::none ? 0 : i * u32(strip.step) * copies);
            bool is_inside = strip.mask.bits >> i & 1;
            Sum value;
            if constexpr (Where::computed > 0) {
                const auto subscripts = Where::template subscripts<C>(arguments);
                OPDSL_UNROLL
                for (int s = 0; s < Where::computed; ++s) {
                    const i64 position = values[i].positions[s];
                    is_inside &= (position == i32(position)) & (u32(position) < u32(subscripts.extents[s]));
                    offset += u32(position) * (u32(subscripts.strides[s]) * copies);
                }
                value = values[i].value;
            } else {
                value = values[i];
            }
            add_in_workgroup(reinterpret_cast<Sum*>(table + (is_inside ? offset : spare)), value);
        }
    }

    // Adds one element of a tensor that it does not mirror.
    OPDSL_DEVICE void add(char* at, Sum value) const {
        const u32 slot = low_bits(at) / sizeof(Sum) & (slots - 1);
        if (slots && claim(slot, reinterpret_cast<u64>(at))) add_in_workgroup(sums() + slot, value);
        else add_atomically(at, value);
    }

    // What lies between the elements of a strided tensor has a sum of 0, and is left alone.
    OPDSL_DEVICE void flush() const {
        OPDSL_ROLLED
        for (u32 slot = thread_index(); slot < slots; slot += threads) {
            Sum sum = copies ? 0 : sums()[slot];
            for (u32 copy = 0; copy < copies; ++copy)
                sum += reinterpret_cast<Sum*>(table)[slot * copies + ((copy + slot) & (copies - 1))];
            if (sum == 0) continue;
            add_atomically(copies ? mirrored + slot * sizeof(Sum) : reinterpret_cast<char*>(owners()[slot]),
                           sum);
        }
    }

private:
    OPDSL_DEVICE u64* owners() const { return reinterpret_cast<u64*>(table); }
    OPDSL_DEVICE Sum* sums() const { return reinterpret_cast<Sum*>(owners() + slots); }

    OPDSL_DEVICE bool claim(u32 slot, u64 address) const {
        const u64 owner = set_if_zero_in_workgroup(owners() + slot, address);
        return owner == 0 || owner == address;
    }

    char *mirrored, *table;
    u32 threads, slots;
    u32 copies;  // 0 unless it mirrors the tensor.
};

template <class O> constexpr bool is_tallied = O::update == Update::add_atomically;
template <class... Operands>
constexpr bool any_is_tallied(List<Operands...>) { return (false || ... || is_tallied<Operands>); }
template <class S>
constexpr bool has_tallies =
    any_is_tallied(typename S::Outputs{}) || any_is_tallied(typename S::RowOutputs{});

template <class... Operands, class A, class F>
OPDSL_DEVICE void for_each_tally(List<Operands...>, [[maybe_unused]] const A& arguments,
                                 [[maybe_unused]] F visit) {
    [[maybe_unused]] const auto visit_one = [&](auto operand) {
        if constexpr (is_tallied<decltype(operand)>) visit(Tally<decltype(operand)>(arguments));
    };
    (visit_one(Operands{}), ...);
}

// The whole workgroup calls these before and after it walks a stage.
template <class S, class A>
OPDSL_DEVICE void clear_tallies(const A& arguments) {
    const auto clear = [](const auto& tally) { tally.clear(); };
    for_each_tally(typename S::Outputs{}, arguments, clear);
    for_each_tally(typename S::RowOutputs{}, arguments, clear);
    barrier();
}

template <class S, class A>
OPDSL_DEVICE void flush_tallies(const A& arguments) {
    const auto flush = [](const auto& tally) { tally.flush(); };
    barrier();
    for_each_tally(typename S::Outputs{}, arguments, flush);
    for_each_tally(typename S::RowOutputs{}, arguments, flush);
}

}  // namespace opdsl
