// The reducers of one pass, as one state.
#pragma once

#include "reducers.hpp"

namespace opdsl {

template <class... Reducers>
struct Totals {
    template <bool> static constexpr int rounds = 1;
    static constexpr bool repeats = false, is_plain = true, takes_positions = false;

    template <int Count>
    struct Terms {
        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int, F function, Earlier&... earlier) { function(earlier...); }
    };

    template <int, bool, int Count, class M> OPDSL_DEVICE void add(Terms<Count>&, M) {}
    template <int, bool, int, class G, class F> OPDSL_DEVICE static void share(G&, F) {}
    OPDSL_DEVICE void merge(const Totals&) {}

    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool, F function, const Earlier&... earlier) { function(earlier...); }
};

template <class First, class... Rest>
struct Totals<First, Rest...> : Totals<Rest...> {
    using Others = Totals<Rest...>;
    template <bool IsResident> static constexpr int own = First::template rounds<IsResident>;
    template <bool IsResident>
    static constexpr int rounds = own<IsResident> > 1 ? own<IsResident> : Others::template rounds<IsResident>;
    static constexpr bool repeats = own<false> == 0 || Others::repeats;
    static constexpr bool is_plain = is_plain_reducer<First> && Others::is_plain;
    static constexpr bool takes_positions = has_position<typename First::Term> || Others::takes_positions;
    static constexpr int size = 1 + sizeof...(Rest);
    First first;

    // What `Count` elements contribute to each reducer.
    template <int Count>
    struct Terms {
        typename First::Term first[Count];
        typename Others::template Terms<Count> rest;

        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int element, F function, Earlier&... earlier) {
            rest.pass(element, function, earlier..., first[element]);
        }
    };

    template <int Round, bool IsResident, int Count, class M>
    OPDSL_DEVICE void add(Terms<Count>& terms, M mask) {
        if constexpr (takes<Round, IsResident>) first.template add<own_round<Round>, IsResident>(terms.first, mask);
        Others::template add<Round, IsResident>(terms.rest, mask);
    }
    template <int Round, bool IsResident, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        const auto first_of = [&](int r) -> First& { return static_cast<Totals&>(row(r)).first; };
        if constexpr (takes<Round, IsResident>)
            First::template share<own_round<Round>, IsResident, Rows>(team, first_of);
        Others::template share<Round, IsResident, Rows>(team, row);
    }
    OPDSL_DEVICE void merge(const Totals& other) {
        first.merge(other.first);
        Others::merge(other);
    }
    // At most one reducer of a pass repeats.
    OPDSL_DEVICE auto& repeating() {
        if constexpr (own<false> == 0) return first;
        else return Others::repeating();
    }

    // Ends the pass, and gives `function` the reducers.
    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool is_empty, F function, const Earlier&... earlier) {
        first.close(is_empty);
        Others::close(is_empty, function, earlier..., first);
    }

private:
    template <int Round> static constexpr int own_round = Round == aside ? 0 : Round;
    template <int Round, bool IsResident>
    static constexpr bool takes = own<IsResident> == 0 ? Round != aside : own_round<Round> < own<IsResident>;
};

}  // namespace opdsl
