// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

#include "ck_tile/core.hpp"
#include "ck_tile/host/stream_config.hpp"
#include "include/ck_tile/ops/declared.hpp"

#include <string>

/// Chooses the instance: a dtype's name for each type parameter.
struct declared_traits
{
};

struct declared_kargs : public ck_tile::DeclaredHostArgs
{
};

/// op declared(x: f32[n]) -> (out: f32[n])
///
/// Returns the mean time in ms if `s` asks for timing, and otherwise 0.
/// Returns -1, with nothing launched, for a call that it cannot serve.
float declared(declared_traits t, declared_kargs a, ck_tile::stream_config s);
