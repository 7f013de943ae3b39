"""The migration from format 1, which named each object by its class and stored all of its attributes."""

from ._values import Json

TYPES = {
    "Architecture": "model/architecture",
    "Channels": "model/channels",
    "Curves": "graph/curves",
    "Decomposition": "plan/decomposition",
    "Derivation": "equations/result",
    "Dictionary": "model/dictionary",
    "Effort": "front/effort",
    "Elementary": "model/function",
    "Expression": "front/expression",
    "Frame": "model/frame",
    "Grid": "field/grid",
    "Layer": "model/layer",
    "ModelCheck": "analysis/check",
    "Motion": "model/motion",
    "Network": "model/network",
    "Node": "front/node",
    "Plan": "plan/result",
    "Record": "model/record",
    "Scaling": "model/scaling",
    "Scatter": "model/noise",
    "Scores": "ridge/scores",
    "Study": "plan/study",
    "Units": "model/units",
    "Weights": "model/weights",
}
STATUSES = ["OK", "BLEW_UP", "NOT_STATIONARY", "CHAOTIC_GRADIENT", "NOT_CONVERGED"]


def migrated(node: Json) -> Json:
    """The JSON of format 2 for that of format 1."""
    match node:
        case list():
            return [migrated(item) for item in node]
        case {"member": member, "of": "Status"}:
            return {"type": "Status", "fields": {"value": STATUSES.index(member)}}
        case {"object": name, "fields": dict(fields)}:
            kind = "plan/network" if name == "Network" and "matrix" in fields else TYPES.get(name, name)
            fields = {field.lstrip("_"): migrated(item) for field, item in fields.items()}
            if name == "Node":  # the rest follows from these
                fields = {field: fields[field] for field in ("kind", "head", "numbers", "args")}
            if name == "Study":
                fields["key"] = fields.pop("words")
            if "findings" in fields:
                fields["findings"] = {"tuple": [_finding(text) for text in fields["findings"]["tuple"]]}
            return {"type": kind, "fields": fields}
        case dict():
            return {key: migrated(item) for key, item in node.items()}
    return node


def _finding(text: str) -> Json:
    return {"type": "Finding", "fields": {"code": "unclassified", "text": text}}
