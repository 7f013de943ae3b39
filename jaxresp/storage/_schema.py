"""What is stored of each type. A file holds the names on the left, and never the name of a module or a private class.

To rename a class, change its place here. To rename a field, write `stored=attribute`. A new field needs a default,
which older files then take. Any other change needs a new format and a migration.
"""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import InputError

PACKAGE = __name__.partition(".")[0]


class Schema(NamedTuple):
    place: str  # the module and the class
    fields: str
    constructed: bool = False  # whether the fields are the constructor's arguments. Otherwise no constructor runs.

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute behind each stored field."""
        return {field.partition("=")[0]: field.rpartition("=")[2] for field in self.fields.split()}

    @property
    def kind(self) -> type:
        module, _, name = self.place.rpartition(".")
        return getattr(importlib.import_module(f"{PACKAGE}.{module}"), name)

    def build(self, fields: Mapping[str, object]) -> object:
        kind, attributes = self.kind, self.attributes
        if unknown := [field for field in fields if field not in attributes]:
            raise InputError(f"this release has no field {unknown[0]!r} in {kind.__name__}. Upgrade.")
        values = {attributes[field]: value for field, value in fields.items()}
        if self.constructed or issubclass(kind, tuple):
            return kind(**values)
        thing = object.__new__(kind)
        for name in attributes.values():
            object.__setattr__(thing, name, values[name] if name in values else _default(kind, name))
        return thing


def _default(kind: type, name: str) -> object:
    if not dataclasses.is_dataclass(kind):
        return getattr(kind, name)
    field = kind.__dataclass_fields__[name]
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise KeyError(name)
    return field.default


SURROGATE = "record parameters draws"
RIDGE = "samples penalty lag mean variance links scores"

# Public types have capitals. Their parts are in lower case.
SCHEMAS = {
    # Records
    "Series": Schema(
        "series._series.Series",
        "values names trajectory tick time dt unit findings field regressors unit_roots inflation prepared subjects "
        "source labels baseline",
    ),
    "Field": Schema(
        "preparation._field.Field", "series explained grid=_grid areas=_areas patterns=_patterns filters=_filters"
    ),
    "field/grid": Schema("preparation._grid.FieldGrid", "sizes coordinates cells"),
    "Finding": Schema("findings.Finding", "code text variables", constructed=True),
    # Results of experiments
    "Response": Schema(
        "results._response.Response",
        "curve effects causes step methods scatter draws mean_square kick choice status keys source samples stride "
        "continuous inputs unit quantity findings step_error time linear_range first_stage first_stage_f fit",
    ),
    "FrequencyResponse": Schema(
        "results._frequency.FrequencyResponse", "frequencies value deviations effects causes unit"
    ),
    "Scenario": Schema(
        "results._scenario.Scenario", "courses time names held forced scatter draws trajectory status unit findings"
    ),
    "Lyapunov": Schema(
        "results._lyapunov.Lyapunov", "exponents se finite_time window status complete unit findings path vectors"
    ),
    "GeneralizedLyapunov": Schema("results._lyapunov.GeneralizedLyapunov", "orders value se unit findings"),
    "Sensitivity": Schema(
        "results._sensitivity.Sensitivity",
        "value sampling_error bias average observables parameters estimator samples groups findings",
    ),
    "OptimalForcing": Schema("results._forcing.OptimalForcing", "pattern gain se change lag causes effects findings"),
    "Status": Schema("results._status.Status", "value", constructed=True),
    # Results from records
    "Graph": Schema(
        "results._graph.Graph",
        "names score p_value linked directed lag strength sign method unit findings memory z information over_time "
        "over_frequency turns turned_at probability confounded size over_library",
    ),
    "graph/curves": Schema("results._curves.PairCurves", "points values"),
    "Analysis": Schema(
        "analysis._analysis.Analysis", "series graph response model findings settings field check equations responses"
    ),
    "analysis/check": Schema("results._check.ModelCheck", "errors chosen model direct agrees"),
    # Equations
    "Equations": Schema("results._equations.Equations", "kind expressions centres noise lags uniform_noise"),
    "equations/result": Schema("analysis._equations.Derivation", "graph model fronts findings"),
    "Front": Schema("symbolic._front.Front", "expressions chosen stopped effort findings"),
    "Operator": Schema("symbolic._operators.Operator", "name function arity sympy"),
    "front/effort": Schema("symbolic._front.Effort", "seconds generations expressions evaluations screened"),
    "front/expression": Schema("symbolic._expression.Expression", "tree names error"),
    "front/node": Schema("symbolic._tree.Node", "kind head numbers args", constructed=True),
    # Learned systems
    "VAR": Schema("surrogates._var.VAR", f"{SURROGATE} intercept mixing"),
    "SINDy": Schema("surrogates._sindy.SINDy", f"{SURROGATE} motion dictionary"),
    "MLP": Schema("surrogates._mlp.MLP", f"{SURROGATE} motion architecture"),
    "Nested": Schema("surrogates._nested.Nested", f"{SURROGATE} motion architecture"),
    "Reservoir": Schema("surrogates._reservoir.Reservoir", f"{SURROGATE} motion units"),
    "TDNN": Schema("surrogates._tdnn.TDNN", f"{SURROGATE} motion layers architecture"),
    "Symbolic": Schema("surrogates._symbolic.Symbolic", f"{SURROGATE} motion frame shapes"),
    "StateSpace": Schema("surrogates._state_space.StateSpace", f"{SURROGATE} noise input_process regression"),
    "model/state_equations": Schema("surrogates._state_equations.StateEquations", "linear inner outer rates direct"),
    "model/disturbances": Schema("surrogates._state_filter.Disturbances", "states outputs"),
    "model/input_process": Schema("surrogates._state_filter.InputProcess", "recursion mixing"),
    "StructuralModel": Schema(
        "structural._model.StructuralModel", f"{SURROGATE} mechanism mixing quantiles slopes context"
    ),
    "model/coefficients": Schema("structural._model.Coefficients", "linear curved constant"),
    "model/mechanism": Schema("structural._model.Mechanism", "bounds terms substeps chain functions"),
    "model/context": Schema("structural._context.Context", "functions names cycle sequence"),
    "model/factor": Schema("structural._terms.Factor", "variable lag shape function"),
    "model/record": Schema("surrogates._surrogate.Record", "states scaling names dt unit inputs rows baseline"),
    "model/baseline": Schema("series._baseline.Baseline", "removed marks runs"),
    "model/scaling": Schema("series._scaling.Scaling", "offset scale"),
    "model/weights": Schema("surrogates._motion.Weights", "field scatter"),
    "model/motion": Schema("surrogates._motion.Motion", "scatter bounds slope kind substeps attracting single"),
    "model/noise": Schema("surrogates._scatter.Scatter", "mixing dictionary"),
    "model/dictionary": Schema("fitting._dictionary.Dictionary", "terms"),
    "model/function": Schema("fitting._dictionary.Elementary", "name at sign"),
    "model/network": Schema("surrogates._network.Perceptron", "layers readout"),
    "model/layer": Schema("surrogates._network.Layer", "weights biases"),
    "model/architecture": Schema("surrogates._network.Architecture", "hidden activation separate skip"),
    "model/channels": Schema("surrogates._nested.Channels", "constant linear nonlinear"),
    "model/units": Schema("surrogates._reservoir.Units", "weights biases ring"),
    "model/frame": Schema("surrogates._symbolic_constants.Frame", "centres units shifts stretches levels gains"),
    # Planning
    "plan/result": Schema(
        "analysis._planned.Plan",
        "samples penalty auc detection threshold smallest_link power spread scale findings study",
    ),
    "plan/study": Schema("rmt._planning.PowerStudy", "networks goal errors lag links record key repeats"),
    "plan/decomposition": Schema("rmt._network.Decomposition", "network"),
    "plan/network": Schema("rmt._network.LinearNetwork", "matrix noise covariance variances basis unit status"),
    "RidgeTheory": Schema("rmt._result.RidgeTheory", f"{RIDGE} self_energy gamma q delta chi status"),
    "RidgeExperiment": Schema("rmt._experiment.RidgeExperiment", f"{RIDGE} aucs example"),
    "Roc": Schema("rmt._scores.Roc", "false_positive true_positive"),
    "ridge/scores": Schema("rmt._scores.ScoreDistribution", "levels above"),
    # The catalogue
    "CoupledAR": Schema("systems._linear.CoupledAR", "coupling sigma"),
    "CoupledHenon": Schema("systems._coupled.CoupledHenon", "coupling"),
    "CoupledLorenz": Schema("systems._coupled.CoupledLorenz", "pattern coupling dt"),
    "LinearTriplet": Schema("systems._linear.LinearTriplet", "a eps sigma"),
    "Lorenz63": Schema("systems._lorenz.Lorenz63", "sigma r b dt"),
    "Lorenz96": Schema("systems._lorenz.Lorenz96", "size forcing noise dt"),
    "QuarticChain": Schema("systems._quartic.QuarticChain", "r dt"),
    "RandomNetwork": Schema("systems._network.RandomNetwork", "adjacency eps sigma names"),
    "RosslerLorenz": Schema("systems._coupled.RosslerLorenz", "coupling dt"),
}
NAME_OF = {f"{PACKAGE}.{schema.place}": name for name, schema in SCHEMAS.items()}
