// The states of scans. A default one stands for no elements, and `then` appends later ones. One that is `settled`
// has only what it needs to come first.
#pragma once

#include "reducers.hpp"

namespace opdsl {

template <class Op, class T>
struct Running {
    using Term = T;
    Choose<same<T, bool>, u32, T> total = Op::identity();

    OPDSL_DEVICE static Running of(T term) { return {term}; }
    OPDSL_DEVICE Running then(const Running& later) const { return {Op::combine(total, later.total)}; }
    OPDSL_DEVICE Running settled() const { return *this; }
    OPDSL_DEVICE T value() const { return total; }
};

template <class T> using RunningSum = Running<Adding<T>, T>;
template <class T> using RunningProduct = Running<Multiplying<T>, T>;
template <class T> using RunningGreatest = Running<Choosing<T, true>, T>;
template <class T> using RunningLeast = Running<Choosing<T, false>, T>;

// `linear_scan`. A product of factors may underflow to 0, so a factor that is 0 is kept track of by itself.
template <class T>
struct Recurrence {
    using Term = Both<T, T>;
    T state = 0, factor = 1;
    enum : u32 { has_terms = 1, restarts = 2 };
    Unsigned<sizeof(T)> flags = 0;

    OPDSL_DEVICE Recurrence then(const Recurrence& later) const {
        // A product of factors may also overflow, which must not spoil a state of 0.
        const bool is_dropped = later.flags & restarts || state == 0;
        const T carried = is_dropped ? later.state : carried_by(later.factor, later.state);
        // No terms leave even the sign of a zero as it is.
        return {later.flags ? carried : state, multiply(factor, later.factor), flags | later.flags};
    }
    OPDSL_DEVICE Recurrence then(Term term) const {
        const auto [a, b] = term;
        return {a == 0 ? b : carried_by(a, b), multiply(factor, a), a == 0 ? has_terms | restarts : flags | has_terms};
    }
    OPDSL_DEVICE Recurrence settled() const { return {state}; }
    OPDSL_DEVICE T value() const { return state; }

private:
    OPDSL_DEVICE T carried_by(T a, T b) const {
        if constexpr (is_float<T>) return fma(a, state, b);
        else return add(multiply(a, state), b);
    }
};

template <class State> OPDSL_DEVICE State with_term(const State& state, typename State::Term term) {
    return state.then(State::of(term));
}
template <class T> OPDSL_DEVICE Recurrence<T> with_term(const Recurrence<T>& state, Both<T, T> term) {
    return state.then(term);
}

// The scans of a stage, as one state.
template <class... States>
struct Scans {
    static constexpr int size = 0;
    struct Terms {
        template <class F, class... Earlier> OPDSL_DEVICE void pass(F function, Earlier&... earlier) {
            function(earlier...);
        }
    };

    OPDSL_DEVICE Scans then(const Scans&) const { return {}; }
    OPDSL_DEVICE Scans with(const Terms&) const { return {}; }
    OPDSL_DEVICE Scans settled() const { return {}; }
    template <class F, class... Earlier>
    OPDSL_DEVICE void pass(const Scans&, F function, Earlier... earlier) const { function(earlier...); }
};

// A scan's value at one element.
template <class T> struct Scanned { T exclusive, inclusive; };

template <class First, class... Rest>
struct Scans<First, Rest...> : Scans<Rest...> {
    using Others = Scans<Rest...>;
    static constexpr int size = 1 + sizeof...(Rest);
    First first;

    struct Terms {
        typename First::Term first;
        typename Others::Terms rest;

        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(F function, Earlier&... earlier) { rest.pass(function, earlier..., first); }
    };

    OPDSL_DEVICE Scans then(const Scans& later) const { return {Others::then(later), first.then(later.first)}; }
    OPDSL_DEVICE Scans with(const Terms& terms) const {
        return {Others::with(terms.rest), with_term(first, terms.first)};
    }
    OPDSL_DEVICE Scans settled() const { return {Others::settled(), first.settled()}; }

    // Gives `function` each scan's value before and after an element.
    template <class F, class... Earlier>
    OPDSL_DEVICE void pass(const Scans& after, F function, Earlier... earlier) const {
        Others::pass(after, function, earlier...,
                     Scanned<decltype(first.value())>{first.value(), after.first.value()});
    }
};

}  // namespace opdsl
