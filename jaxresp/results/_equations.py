"""`Equations`: a fitted model as text, SymPy and LaTeX. A variable's name is only ever text: nothing is parsed."""

import dataclasses
import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy
from sympy import Basic, Expr
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

DIGITS = 5
ESCAPES = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": r"\ ", "\n": r"\ "}
ESCAPES |= {mark: "\\" + mark for mark in "{}$%#&_"}


class Uncentred(sympy.Function):
    """Marks a symbol that stands for its variable itself, where others are measured from a centre."""


def symbols(names: Sequence[str], lags: int = 1) -> list[sympy.Symbol]:
    """For each row of memory and each variable, the newest row first."""
    return [sympy.Symbol(name + _when(lag)) for lag in range(lags) for name in names]


def text_of(expression: Expr, digits: int = DIGITS, labels: Mapping[Basic, str] | None = None) -> str:
    """Python's notation, with backticks around each name that is not an identifier."""
    return _Text(digits, labels or {}).doprint(expression)


def latex_of(expression: Expr, digits: int = DIGITS, labels: Mapping[Basic, str] | None = None) -> str:
    return _Latex(digits, labels or {}).doprint(expression)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Equations:
    """One equation for each driven variable: its next row in a map, and otherwise its rate of change.

    `str` gives the text, and iterating gives one line of it for each equation.

    Attributes:
        kind: "map", "sde" or "flow".
        noise: The typical standard deviation of each variable's noise: in one row of a map, or over one unit of
            time in an SDE.
    """

    kind: str
    expressions: dict[str, Expr]  # in variables that are measured from `centres`
    centres: dict[str, float]
    noise: dict[str, float]
    lags: int = 1
    uniform_noise: bool = True

    def sympy(self) -> dict[str, Expr]:
        """Each right-hand side in full precision, by variable. Symbols have the variables' names."""
        moved: dict[object, Expr] = {symbol: symbol - centre for symbol, _, _, centre in self._symbols() if centre}
        moved |= {Uncentred(symbol): symbol for symbol, *_ in self._symbols()}
        return {name: sympy.S.One * side.xreplace(moved) + self._level(name) for name, side in self.expressions.items()}

    def text(self, digits: int = DIGITS) -> str:
        """The equations, and a last line on their noise."""
        sizes = ", ".join(f"{_quoted(name)} {size:.3g}" for name, size in self.noise.items())
        span = "in a row" if self.kind == "map" else "over a unit of time"
        depends = "" if self.uniform_noise else ", on average over states"
        note = [f"# standard deviation of the noise {span}{depends}: {sizes}"] * any(self.noise.values())
        return "\n".join([*self._lines(digits), *note])

    def latex(self, digits: int = DIGITS) -> str:
        """An `aligned` environment."""
        labels = self._labels(lambda name, lag: _roman(name) + _when(lag), r"\left({}\right)")
        left = "{}[t+1]" if self.kind == "map" else r"\frac{{d\,{}}}{{dt}}"
        lines = [
            f"{left.format(_roman(name))} &= {self._raised(name, latex_of(side, digits, labels))}"
            for name, side in self.expressions.items()
        ]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def text_of(self, expression: Expr, digits: int = DIGITS) -> str:
        """One term, as these equations write it."""
        return text_of(expression, digits, self._labels(lambda name, lag: _quoted(name) + _when(lag), "({})"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines(DIGITS))

    def __len__(self) -> int:
        return len(self.expressions)

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _lines(self, digits: int) -> list[str]:
        left = "{}[t+1]" if self.kind == "map" else "d{}/dt"
        return [
            f"{left.format(_quoted(name))} = {self._raised(name, self.text_of(side, digits))}"
            for name, side in self.expressions.items()
        ]

    def _level(self, name: str) -> float:
        return (self.kind == "map" and self.centres[name]) or 0

    def _raised(self, name: str, side: str) -> str:
        if not self._level(name):
            return side
        return f"{self._level(name):.15g} " + (f"- {side[1:].lstrip()}" if side.startswith("-") else f"+ {side}")

    def _symbols(self) -> list[tuple[Expr, str, int, float]]:
        places = [(name, lag, centre) for lag in range(self.lags) for name, centre in self.centres.items()]
        return [(symbol, *place) for symbol, place in zip(symbols(list(self.centres), self.lags), places, strict=True)]

    def _labels(self, write: Callable[[str, int], str], brackets: str) -> dict[Basic, str]:
        labels = {}
        for symbol, name, lag, centre in self._symbols():
            labels[symbol] = labels[Uncentred(symbol)] = write(name, lag)
            if centre:
                labels[symbol] = brackets.format(f"{write(name, lag)} {'-' if centre > 0 else '+'} {abs(centre):.15g}")
        return labels


class _Text(StrPrinter):
    def __init__(self, digits: int, labels: Mapping[Basic, str]) -> None:
        StrPrinter.__init__(self)
        self.digits, self.labels = digits, labels

    def _as_ordered_terms(self, expr: Expr, order: str | None = None) -> list[Expr]:
        return _simplest_first(expr)

    def _print_Float(self, expr: sympy.Float) -> str:
        return f"{float(expr):.{self.digits}g}"

    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        return self.labels.get(expr) or _quoted(expr.name)

    def _print_Function(self, expr: sympy.Function) -> str:
        return self.labels.get(expr) or f"{_quoted(expr.func.__name__)}({self.stringify(expr.args, ', ')})"


class _Latex(LatexPrinter):
    def __init__(self, digits: int, labels: Mapping[Basic, str]) -> None:
        LatexPrinter.__init__(self)
        self.digits, self.labels = digits, labels

    def _as_ordered_terms(self, expr: Expr, order: str | None = None) -> list[Expr]:
        return _simplest_first(expr)

    def _print_Float(self, expr: sympy.Float) -> str:
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{float(expr):.{self.digits}g}")

    def _print_Symbol(self, expr: sympy.Symbol, style: str = "plain") -> str:
        return self.labels.get(expr) or _roman(expr.name)

    def _print_Function(self, expr: sympy.Function, exp: str | None = None) -> str:
        if expr in self.labels:
            return self.labels[expr]
        if isinstance(expr, sympy.core.function.AppliedUndef):
            return rf"{_roman(expr.func.__name__)}\left({', '.join(map(self._print, expr.args))}\right)"
        return LatexPrinter._print_Function(self, expr, exp)


def _simplest_first(total: Any) -> list[Expr]:
    def degree(term: Any) -> float:
        factors = [(base, power) for base, power in term.as_powers_dict().items() if not base.is_number]
        return sum(abs(float(power)) if base.is_Symbol and power.is_Number else 100 for base, power in factors)

    return sorted(total.as_ordered_terms(), key=degree)


def _when(lag: int) -> str:
    return f"[t-{lag}]" if lag else ""


def _quoted(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else "`" + name.replace("`", "``") + "`"


def _roman(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\mathrm{" + "".join(ESCAPES.get(mark, mark) for mark in name) + "}"
