"""Rewritten steps against plain JAX, the reading of smoothness, and the switch that turns the rewrites off."""

# ruff: noqa: B008, E501

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxresp as jxr
from jaxresp import internals
from jaxresp.ensemble import Model
from jaxresp.internals import Smoothness, _elementary, _unroll
from jaxresp.internals._paths_last import paths_last

SIZE = 6
# Each makes an operation on two vectors from a random generator.
OPERATIONS = [
    lambda g: (lambda x, y, f=g.choice([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.arctan2]): f(x, y)),
    lambda g: (lambda x, y, f=g.choice([jnp.tanh, jnp.log, jnp.sqrt, jnp.abs, jnp.floor, jnp.sign]): f(x)),
    lambda g: (lambda x, y, k=g.integers(-7, 7): jnp.roll(x, int(k)) - y[::-1]),
    lambda g: (lambda x, y, a=g.integers(-1, 2, (SIZE, SIZE)) / 2: a @ x),
    lambda g: (lambda x, y, mask=1.0 * g.integers(0, 2, SIZE): mask * x + y),
    lambda g: (lambda x, y, at=g.integers(-8, 8, SIZE), mode=g.choice(["clip", "fill", "wrap"]): jnp.take(x, at, mode=mode)),
    lambda g: (lambda x, y, at=g.permutation(8)[:3]: x.at[at].set(y[:3])),
    lambda g: (lambda x, y, at=g.integers(-8, 8, 4), mode=g.choice(["clip", "drop"]): x.at[at].add(y[:4], mode=mode)),
    lambda g: (lambda x, y, at=int(g.integers(SIZE)): x.at[at].apply(jnp.tanh)),
    lambda g: (lambda x, y, at=int(g.integers(SIZE)): x.at[at].multiply(y[0])),
    lambda g: (lambda x, y, k=int(g.integers(1, SIZE)): jnp.concatenate([x[k:], y[:k]])),
    lambda g: (lambda x, y, k=int(g.integers(9)): lax.dynamic_update_slice(x, lax.dynamic_slice(y, (k,), (2,)), (5,))),
    lambda g: (lambda x, y: lax.pad(x[:3], y[0], [(-1, 2, 1)])),
    lambda g: (lambda x, y, axis=int(g.integers(2)): (x.reshape(2, 3) - y.reshape(2, 3).sum(axis, keepdims=True)).T.ravel()),
    lambda g: (lambda x, y: jnp.einsum("ij,kj->ki", x.reshape(2, 3), jnp.outer(y[:3], y[3:])).ravel()),
    lambda g: (lambda x, y: jnp.where(x > y, x, y.max()) + (x > 0).sum()),
    lambda g: (lambda x, y: jnp.concatenate([jnp.zeros(301), x]).astype(jnp.bfloat16)[np.arange(301, 307)].astype(float)),
    lambda g: (lambda x, y: jnp.abs(x + 1j * y)),
    lambda g: (lambda x, y: jnp.stack(jnp.split(x, 3)[::-1], axis=1).ravel() * jnp.tile(y[:2], 3)),
    lambda g: (lambda x, y, f=g.choice([jnp.sin, jnp.cos]), p=g.choice([-1.5, 0.3, 2.0]): f(9 * x) + (y**2 + 1) ** float(p)),
    lambda g: (lambda x, y, axis=int(g.integers(2)): jnp.roll(x.reshape(2, 3), 1, axis).ravel() * y),
    lambda g: (lambda x, y: jnp.fft.irfft(jnp.fft.rfft(x) * y[:4]) + jnp.fft.ifft(jnp.exp(1j * y) * jnp.fft.fft(x)).imag),
    lambda g: (lambda x, y, w=g.normal(size=(2, 3)): (x.reshape(3, 2) @ w @ w.T).ravel() + jnp.einsum("ij,ij->i", y.reshape(2, 3), w).sum()),
    lambda g: (lambda x, y, w=g.normal(size=(2, 2, 2, 3)).astype("f"), s=int(g.integers(1, 3)): lax.conv_general_dilated(jnp.outer(x, y).reshape(2, 3, 3, 2), w, (s, 1), [(1, 2), (0, 1)], (1, s), (s, 1), ("NHWC", "HWIO", "NHWC")).ravel()[::5][:SIZE]),
    lambda g: (lambda x, y: jnp.cos(jnp.outer(jnp.tile(x, 7)[:37], y)).sum(axis=0)),
]  # fmt: skip


def random_program(seed):
    generator = np.random.default_rng(seed)
    steps = [
        (OPERATIONS[generator.integers(len(OPERATIONS))](generator), generator.integers(at + 1)) for at in range(3)
    ]

    def program(x):
        values = [x]
        for operation, other in steps:
            values.append(operation(values[-1], values[other]))
        return values[-1]

    return program


@pytest.mark.parametrize("batch", range(4))
def test_rewrites_of_random_programs_compute_the_same(batch):
    """Without the check at run time, which would hide a fault here."""
    states = 2 * np.random.default_rng(batch).standard_normal((8, SIZE)).astype(np.float32)

    def all_ways(x):
        found = {}
        for seed in range(30 * batch, 30 * batch + 30):
            closed = jax.make_jaxpr(program := random_program(seed))(x)
            found[seed] = [program(x), paths_last(closed.jaxpr, closed.consts, jnp.stack([-x, x], 1))[:, 1]]
            if (unrolled := _unroll.unroll(closed.jaxpr, closed.consts, 2000)) is not None:
                found[seed].append(jnp.stack(unrolled(tuple(x))))
        return found

    results = jax.jit(jax.vmap(all_ways), compiler_options={"xla_backend_optimization_level": 0})(states)
    for seed, (plain, *rewritten) in results.items():
        np.testing.assert_allclose(rewritten, [plain] * len(rewritten), 1e-4, 1e-4, err_msg=f"seed {seed}")
    assert sum(len(ways) == 3 for ways in results.values()) >= 8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sines_and_powers_are_right_to_their_rounding(dtype):
    angles = np.concatenate([np.linspace(-7, 7, 1001), np.geomspace(1e-20, 3e4, 1001), [0, np.inf, np.nan]]).astype(
        dtype
    )
    bases, exponents = np.array([0, 1e-3, 0.5, 7, np.inf, -2], dtype), (-1.5, -0.5, 0.0, 0.3, 2.0, 2.5)
    with jax.enable_x64(dtype is np.float64), np.errstate(all="ignore"):
        waves = jax.jit(
            lambda x: jax.jvp(lambda x: (_elementary.sin(x), _elementary.cos(x)), (x,), (jnp.ones_like(x),))
        )
        sine, cosine, eps = np.sin(angles, dtype=float), np.cos(angles, dtype=float), np.finfo(dtype).eps
        np.testing.assert_allclose(waves(angles), [[sine, cosine], [cosine, -sine]], rtol=0, atol=4 * eps)
        np.testing.assert_allclose(waves(angles)[0][0][1001:1500], sine[1001:1500], rtol=4 * eps)
        powers = jax.jit(lambda x: [_elementary.power(x, exponent) for exponent in exponents])(bases)
        np.testing.assert_allclose(powers, bases.astype(float) ** np.array(exponents)[:, None], rtol=16 * eps)


def test_a_wrong_rewrite_is_caught_when_the_model_is_compiled(monkeypatch):
    monkeypatch.setitem(_unroll.REDUCTIONS, "reduce_max", lax.min)
    step = lambda x: x / 2 + x.max() / 8
    assert internals.unrolled(step, 2000, 3) is None and internals.unrolled(lambda x: x / 2 + x.min(), 2000, 3)
    assert jxr.simulate(jxr.Map(step, [1.0, 2.0, 4.0]), 1).values[1].tolist() == [1, 1.5, 2.5]


def test_a_step_may_print(capfd):
    def step(x):
        jax.debug.print("at {}", x[0])
        return x / 2

    assert jxr.simulate(jxr.Map(step, [8.0]), 2).values[:, 0].tolist() == [8, 4, 2]
    jax.effects_barrier()
    assert capfd.readouterr().out.splitlines() == ["at 8.0", "at 4.0"]


TABLE = jnp.array([-1.0, 0.0, 1.0])
SHAPES = {
    Smoothness.SMOOTH: [jnp.tanh, jax.nn.gelu, jax.nn.silu, lambda x: jnp.abs(x + 1j), lambda x: x[np.array([1, 0])]],
    Smoothness.KINKED: [
        *(jax.nn.relu, jax.nn.leaky_relu, jax.nn.elu, jax.nn.selu, jax.nn.hard_tanh, jnp.abs, jnp.sort),
        lambda x: x * (x > 0),
        lambda x: jnp.where(x < 0.5, 2 * x, 2 * (1 - x)),
        lambda x: jnp.clip(x, -1, 1),
    ],
    Smoothness.DISCONTINUOUS: [
        *(jnp.sign, jnp.floor, lambda x: 1.0 * (x > 0), lambda x: x % 1, lambda x: jnp.copysign(1.0, x)),
        lambda x: jnp.where(x > 0.1, x, 0),
        lambda x: jnp.where(x > 0, x[::-1], 0),
        lambda x: TABLE[jnp.searchsorted(TABLE[::2], x)],
        lambda x: 1.0 * jnp.argsort(x),
        lambda x: 1.0 * lax.top_k(x, 2)[1],
        lambda x: jnp.angle(x + 1j * x[::-1]),
        lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
        lambda x: lax.scan(lambda x, _: (jnp.round(x), None), x, length=2)[0],
    ],
    Smoothness.FOREIGN: [lambda x: jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")],
}


@pytest.mark.parametrize("expected", SHAPES, ids=lambda kind: kind.name)
def test_kinks_and_jumps_are_read_from_the_code(expected):
    found = [Model.of(jxr.Map(step, [0.0, 0.0], noise=1.0)).traits.in_state for step in SHAPES[expected]]
    assert found == [expected] * len(found)


def test_a_threshold_on_time_or_noise_is_no_jump_in_the_state():
    class Rare(eqx.Module):
        chance: float

        def __call__(self, x, key):
            return x / 2 + jax.random.bernoulli(key, self.chance)

    switched = Model.of(jxr.ODE(lambda t, x: jnp.where(t < 3, -x, 1 - x), [0.0], dt=0.1, timed=True)).traits
    assert switched.in_state == switched.in_all == Smoothness.SMOOTH
    assert Model.of(jxr.Map(Rare(0.1), [0.0], keyed=True)).traits[2:4] == (Smoothness.SMOOTH, Smoothness.DISCONTINUOUS)


@pytest.mark.parametrize(
    "make",
    [
        lambda: jxr.systems.QuarticChain(dt=0.02),
        lambda: jxr.SDE(lambda x: jnp.roll(x, 1) * jnp.roll(x, -1) / 8 - x, 0.3, np.zeros(600), dt=0.02),
        lambda: jxr.DDE(lambda x, past: -jnp.sin(past[0]) + past[1] / 4, [1.0], delays=[0.1, 0.25], dt=0.02),
    ],
    ids=["unrolled", "paths last", "ring buffer"],
)
def test_both_sides_of_the_switch_agree(make, monkeypatch):
    system = make()
    pattern, first = np.ones(len(system.names)), np.ones((1, len(system.names)))
    run = lambda: jxr.response(system, 0.6, every=0.3, causes={"all": pattern}, samples=64, kick=0.1, start=first).value
    lowered = lambda: jax.jit(lambda: jxr.simulate(system, 0.1, start=first).values).lower().as_text()
    tuned = run()
    assert "xla_cpu" in lowered() or "optimization_barrier" in lowered()
    monkeypatch.setenv("JAXRESP_PLAIN", "1")
    np.testing.assert_allclose(run(), tuned, atol=1e-5)
    assert "xla_cpu" not in (text := lowered()) and "optimization_barrier" not in text
