// Adds the elements that a scan gives, in their order, to the reducers of its stage's final pass.
#pragma once

#include "sweeps.hpp"

namespace opdsl {

template <class S, class K>
class FinalTerms {
    using Walker = Sweeper<S, K>;
    using Running = typename S::Running;
    static constexpr int rows = K::rows, along = K::width / rows;

    Walker& walker;
    typename K::FinalPass (&totals)[rows];
    typename K::FinalPass::template Terms<along> terms;

public:
    OPDSL_DEVICE FinalTerms(Walker& given, typename K::FinalPass (&reducers)[rows]) : walker(given), totals(reducers) {}

    OPDSL_DEVICE void aim_gathers() {
        walker.batch.aim_gathers([&](int k, int element, bool) { evaluate(k, element, {}, true); });
    }

    OPDSL_DEVICE void take(int k, int element, const Both<Running, Running>& around) {
        evaluate(k, element, around, false);
        if constexpr (along == 1) totals[element].template add<0, false>(terms, Whole{});
        else if (element == Walker::in_order(along - 1, along))
            totals[0].template add<0, false>(terms, walker.batch.places[k].mask);
    }

private:
    OPDSL_DEVICE void evaluate(int k, int element, const Both<Running, Running>& around, bool is_aiming) {
        const auto fill = [&](auto take) {
            around.first.pass(around.second, [&](auto... scanned) {
                terms.pass(element / rows, [&](auto&... term) { take(scanned..., term...); });
            });
        };
        walker.batch.find_terms(Pass<Walker::last_pass + 1>{}, walker.row[element % rows], k, element, is_aiming, fill);
    }
};

struct NoFinalTerms {
    OPDSL_DEVICE void aim_gathers() const {}
    template <class T> OPDSL_DEVICE void take(int, int, const T&) const {}
};

}  // namespace opdsl
