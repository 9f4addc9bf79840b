// The ways to load one operand's chunk. A load takes two steps, `start` and `complete`, so that all are
// under way before anything waits. After that, `held` has all that matters. A weight that serves several rows is
// completed for each.
#pragma once

#include "in_flight.hpp"
#include "operands.hpp"

namespace opdsl {

// Zeros stand for what is absent or out of range. Any other operand lacks only the elements that lie past the end
// of the work, and no result depends on those.
template <class O> constexpr bool needs_zeros = O::is_optional || Addressing<O>::affine > 0;

template <class O, class C, Way = way<O, C>> struct Loaded;

template <class O, class C>
struct Loaded<O, C, Way::vector> : InFlight<Pack<typename O::Element, C::width * O::members>> {
    using T = typename O::Element;
    Pack<T, C::width * O::members> held;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip) {
        char* const at = Addressing<O>::address(arguments, strip);
        this->template prepare<needs_zeros<O>>(held);
        if (O::may_broadcast && strip.step == 0) {
            if (!strip.mask.is_empty()) held.load_first(at);
        } else if (!strip.mask.is_empty()) {
            this->template take_off<true>(held, start_of_vector<O, C>(at));
        }
    }

    template <class A>
    OPDSL_DEVICE void complete(const A& arguments) {
        const auto first = held;
        this->land(held);
        if (O::may_broadcast && arguments.steps[O::view] == 0) held = first, held.repeat_first();
    }

    OPDSL_DEVICE Compute<T> value(int i, int member) const {
        return held.value(place_in_vector<O, C>(i, member));
    }
};

// Elements that each have a register of their own, or two.
template <class T, int Count>
struct Unpacked {
    using Bits = Unsigned<sizeof(T)>;
    u32 words[sizeof(T) == 8 ? 2 * Count : Count];

    OPDSL_DEVICE void load(int i, const char* at) {
        const Piece<sizeof(T)> piece = read<sizeof(T)>(at);
        if constexpr (sizeof(T) == 8) words[2 * i] = piece.words[0], words[2 * i + 1] = piece.words[1];
        else words[i] = piece.words[0];
    }

    template <class O, class A, class C>
    OPDSL_DEVICE void load_each(const A& arguments, const Strip<C>& strip) {
        constexpr bool is_whole =
            (C::is_whole && Addressing<O>::affine == 0) || (C::is_aligned && Count == O::members);
        const auto visit = [&](int i, int member, const char* at) {
            if (is_whole || strip.mask.bits >> i & 1) load(i * O::members + member, at);
        };
        Addressing<O>::template for_each_element<Count / O::members>(arguments, strip, visit);
    }

    OPDSL_DEVICE Bits bits(int i) const {
        if constexpr (sizeof(T) == 8) return u64(words[2 * i + 1]) << 32 | words[2 * i];
        else return Bits(words[i]);
    }
};

// So many elements on one side of a window's middle. They come as whole chunks, but for up to three.
template <int Count, int Width>
struct Margin {
    static constexpr int chunks = (Count + (Width > 4 ? Width - 4 : 0)) / Width;
    static constexpr int singles = Count > chunks * Width ? Count - chunks * Width : 0;
};

// An aligned vector with the elements on each side of it, for all taps of a window.
template <class O, class C>
struct Loaded<O, C, Way::window> {
    using T = typename O::Element;
    using Word = typename C::Word;
    using Before = Margin<O::before, C::width>;
    using After = Margin<O::after, C::width>;
    static constexpr int length = C::width * O::tap_step;
    static constexpr int chunks = Before::chunks + After::chunks, singles = Before::singles + After::singles;
    // The elements that come in vectors.
    static constexpr int first = -Before::chunks * C::width, end = length + After::chunks * C::width;
    struct Held {
        Pack<T, length> middle;
        Unpacked<T, singles + !singles> ends;
    };
    struct HeldWithChunks : Held { Pack<T, C::width> beside[chunks + !chunks]; };
    Choose<(chunks > 0), HeldWithChunks, Held> held;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip, Word position) {
        const Argument* const bound = arguments.of + O::tap_bound;
        const char* const at = Addressing<O>::address(arguments, strip);  // Null if the tensor is absent.
        const auto address = [&](int element) { return at + (element - O::shift) * i64(sizeof(T)); };
        const auto has = [&](int element) {
            return !strip.mask.is_empty() &&
                   position + Word(bound[0].number) + (element - O::shift) < Word(bound[1].number);
        };
        held = {};
        if (has(0)) held.middle.load(address(0));
        if constexpr (chunks > 0) {
            OPDSL_UNROLL
            for (int k = 0; k < chunks; ++k) {
                const int element = first + k * C::width + (k >= Before::chunks) * length;
                if (has(element)) held.beside[k].load(address(element));
            }
        }
        OPDSL_UNROLL
        for (int i = 0; i < singles; ++i) {
            const int element = i - Before::singles + (i < Before::singles ? first : end);
            if (has(element)) held.ends.load(i, address(element));
        }
    }

    template <class A> OPDSL_DEVICE void complete(const A&) {}

    // `shift` is that of the tap.
    OPDSL_DEVICE Compute<T> value(int i, int /*member*/, int shift = O::shift) const {
        const int element = i * O::tap_step + shift;
        if (element >= 0 && element < length) return held.middle.value(element);
        if constexpr (chunks > 0) {
            const int place = element - first - (element > 0) * length;
            if (element >= first && element < end) return held.beside[place / C::width].value(place % C::width);
        }
        return widen(bit_cast<T>(held.ends.bits(Before::singles + element - (element < 0 ? first : end))));
    }
};

template <class O, class C>
struct Loaded<O, C, Way::tap> {
    template <class A> OPDSL_DEVICE void start(const A&, const Strip<C>&) {}
    template <class A> OPDSL_DEVICE void complete(const A&) {}
};

// One element at a time, or one for the whole chunk.
template <class O, class C, Way W>
struct Loaded {
    using T = typename O::Element;
    static constexpr int count = W == Way::single ? 1 : C::width;
    Unpacked<T, count * O::members> held;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip) {
        blank<needs_zeros<O>>(held);
        if (!strip.mask.is_empty()) held.template load_each<O>(arguments, strip);
    }

    template <class A> OPDSL_DEVICE void complete(const A&) {}

    OPDSL_DEVICE Compute<T> value(int i, int member) const {
        return widen(bit_cast<T>(held.bits(i % count * O::members + member)));
    }
};

template <class O, class C>
struct Loaded<O, C, Way::staged> {
    using T = typename O::Element;
    Piece<sizeof(T)> held[C::width * O::members];

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip) {
        OPDSL_UNROLL
        for (int i = 0; i < C::width * O::members; ++i) {
            held[i] = {};
            if (Addressing<O>::has_cells(strip))
                held[i] = Addressing<O>::cell(arguments, strip, i / O::members, i % O::members);
        }
    }

    template <class A> OPDSL_DEVICE void complete(const A&) {}

    OPDSL_DEVICE Compute<T> value(int i, int member) const {
        return widen(bit_cast<T>(held[i * O::members + member]));
    }
};

// All taps of a window in a tile. The compiler loads each cell once, however many of them ask for it.
template <class O, class C>
struct Loaded<O, C, Way::staged_window> {
    using T = typename O::Element;
    struct { u32 first, step; bool exists; } held;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip) {
        held = {Addressing<O>::first_cell(arguments, strip), strip.step, Addressing<O>::has_cells(strip)};
    }

    template <class A> OPDSL_DEVICE void complete(const A&) {}

    OPDSL_DEVICE Compute<T> value(int i, int /*member*/, int shift = O::shift) const {
        Piece<sizeof(T)> cell = {};
        const int cells = i * O::tap_step + shift - O::shift;
        const int within = (cells % O::tap_step + O::tap_step) % O::tap_step;
        const u32 distance = (cells - within) / O::tap_step * held.step + within * u32(i32(held.step) / O::tap_step);
        if (held.exists) cell = piece_near<sizeof(T)>(held.first, distance);
        return widen(bit_cast<T>(cell));
    }
};

// In the widest way that the call allows.
template <class O, class C>
struct Loaded<O, C, Way::any> {
    using T = typename O::Element;
    static constexpr int count = C::width * O::members;
    using Vector = Pack<T, count>;
    Vector held;

    // All chunks of a batch go the same way, so that there is one branch for them all.
    template <int Batch, class In, class A, class P>
    OPDSL_DEVICE static void start_batch(In* inputs, const A& arguments, const P* places) {
        Strip<C> strips[Batch];
        bool are_whole = true;
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            strips[k] = Addressing<O>::template strip<C>(arguments, places[k]);
            are_whole &= strips[k].mask.is_whole() || strips[k].mask.is_empty();
            Loaded& chunk = inputs[k];
            if constexpr (flies_whole<Vector>) chunk.whole.template prepare<needs_zeros<O>>(chunk.held);
        }
        const Form form = form_of<O, C>(arguments, are_whole);
        const auto for_each_chunk = [&](auto start, bool tests_each = false) {
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) {
                Loaded& chunk = inputs[k];
                char* const at = Addressing<O>::address(arguments, strips[k]);
                blank<needs_zeros<O>>(chunk.arriving);
                chunk.form = form, chunk.lag = 0;
                // The first is seldom empty, and a branch around it would have its registers cleared twice.
                if ((tests_each && k == 0) || !strips[k].mask.is_empty()) start(chunk, strips[k], at);
            }
            keep_branch_apart();
        };
        if (form.is_run()) {
            if (form.is_aligned_run()) for_each_chunk([](Loaded& chunk, auto&, char* at) { chunk.start_vector(at); });
            else for_each_chunk([](Loaded& chunk, auto&, char* at) { chunk.start_unaligned(at); });
        } else if (!may_be_apart<O, C> || form.is_single()) {
            for_each_chunk([](Loaded& chunk, auto&, char* at) { chunk.arriving.load(0, at); });
        } else {
            const auto start_each = [&](Loaded& chunk, auto& strip, char*) {
                chunk.arriving.template load_each<O>(arguments, strip);
            };
            for_each_chunk(start_each, /*tests_each=*/true);
        }
    }

    template <int Batch, class In>
    OPDSL_DEVICE static void complete_batch(In* inputs) {
        const auto for_each_chunk = [&](auto complete) {
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) complete(static_cast<Loaded&>(inputs[k]));
        };
        const Form form = static_cast<Loaded&>(inputs[0]).form;
        if (flies_whole<Vector> && form.is_run())
            return for_each_chunk([](Loaded& chunk) { chunk.whole.land(chunk.held); });
        for_each_chunk([](Loaded& chunk) { chunk.take_words(); });
        if (form.is_run()) {
            if (!form.is_aligned_run()) for_each_chunk([](Loaded& chunk) { chunk.join_pieces(); });
        } else if (!may_be_apart<O, C> || form.is_single()) {
            for_each_chunk([](Loaded& chunk) { chunk.held.repeat_first(); });
        } else {
            for_each_chunk([](Loaded& chunk) { chunk.pack_elements(); });
        }
    }

    OPDSL_DEVICE Compute<T> value(int i, int member) const { return held.value(i * O::members + member); }

private:
    static constexpr int words = Vector::word_count;

    OPDSL_DEVICE void start_vector(const char* at) {
        Vector vector;
        whole.template take_off<false>(vector, at);
        OPDSL_UNROLL
        for (int i = 0; i < (flies_whole<Vector> ? 0 : words); ++i) arriving.words[i] = vector.word(i);
    }

    OPDSL_DEVICE void take_words() {
        OPDSL_UNROLL
        for (int i = 0; i < words; ++i) held.word(i) = typename Vector::Word(arriving.words[i]);
    }

    OPDSL_DEVICE void pack_elements() {
        if constexpr (sizeof(T) == 2) {
            OPDSL_UNROLL
            for (int i = 0; i < words; ++i)
                held.word(i) = low_halves(arriving.words[2 * i], arriving.words[2 * i + 1]);
        } else if constexpr (sizeof(T) == 1) {
            held = Vector::of_bits([&](int i) { return arriving.bits(i); });
        }
    }

    // Elements of two bytes come as the whole words among them, and two single ones: the first, and either the
    // second or the last.
    OPDSL_DEVICE void start_unaligned(char* at) {
        if constexpr (sizeof(T) == 2) {
            lag = low_bits(at) & 2;
            const char* const pairs = advanced(at, lag ? -2 : 0);
            arriving.load(0, at), arriving.load(words, advanced(at, lag ? 4 * words - 2 : 2));
            OPDSL_UNROLL
            for (int i = 1; i < words; ++i) arriving.words[i] = read<4>(pairs + 4 * i).words[0];
        } else {
            OPDSL_UNROLL
            for (int i = 0; i < count; ++i) arriving.load(i, at + i * sizeof(T));
        }
    }

    OPDSL_DEVICE void join_pieces() {
        if constexpr (sizeof(T) != 2) {
            pack_elements();
        } else {
            const auto& from = arriving.words;
            held.word(0) = low_halves(from[0], lag ? from[1] : from[words]);
            OPDSL_UNROLL
            for (int i = 1; i < words; ++i)
                held.word(i) = u32((u64(from[i + 1]) << 32 | from[i]) >> 8 * (lag & 2));
        }
    }

    InFlight<Vector> whole;
    Unpacked<T, count> arriving;
    Form form;
    u32 lag;  // The bytes by which an unaligned chunk starts after a word does.
};

}  // namespace opdsl
