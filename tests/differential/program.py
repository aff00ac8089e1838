"""A generated program: steps that each define one value, so that any can be cut out."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    shape: tuple
    dynamic: tuple
    """For each size, whether the type leaves it open."""
    kind: str = "tensor"

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def type(self):
        sizes = "".join("?x" if d else f"{n}x" for n, d in zip(self.shape, self.dynamic))
        return f"{self.kind}<{sizes}{self.element}>"


@dataclass(frozen=True)
class Step:
    value: Value
    """The tensor that it makes, or the memref that it updates."""
    uses: frozenset
    text: str


@dataclass
class Program:
    arguments: dict[Value, np.ndarray] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def __str__(self):
        results = [value for value in self.outputs if value.kind == "tensor"]
        types = listed(value.type for value in results)
        parameters = listed(f"{value}: {value.type}" for value in self.arguments)
        body = "".join(step.text for step in self.steps)
        returned = f"{listed(results)} : {types}" if results else ""
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}  return {returned}\n}}\n"

    def keeping(self, outputs, given=None):
        """Only what the outputs need. The `given` values become arguments."""
        arguments, needed, steps = self.arguments | (given or {}), set(outputs), []
        for step in reversed(self.steps):
            if step.value in needed and (
                step.value.kind == "memref" or step.value not in arguments
            ):
                steps.insert(0, step)
                needed |= step.uses
        return Program({v: a for v, a in arguments.items() if v in needed}, steps, outputs)


def listed(things):
    return ", ".join(map(str, things))
