"""`Finding`: a sentence for the reader, with a code for programs."""

from collections.abc import Iterable
from typing import Self


class Finding(str):
    """What a reader of a result should know. It is the sentence itself, so it prints and compares as text.

    Attributes:
        code: Its kind, such as "trend" or "unstable". Wording may change between releases, and codes do not.
        variables: The names that it is about. Empty if it is about the whole result.
    """

    code: str
    variables: tuple[str, ...]

    def __new__(cls, code: str, text: str, variables: Iterable[str] = ()) -> Self:
        finding = str.__new__(cls, text)
        finding.code, finding.variables = code, tuple(map(str, variables))
        return finding

    def __getnewargs__(self) -> tuple[str, str, tuple[str, ...]]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.code, self.text, self.variables

    @property
    def text(self) -> str:
        return str.__str__(self)
