"""Writes one step of a program, and finds or makes the operands that it asks for."""

from contextlib import contextmanager
from math import prod

from differential.program import Step, Value, listed
from differential.scalars import Code, any_element, array

_SIZES = [0, *[1] * 4, *[2, 3, 4, 5, 7, 8] * 3, 9, 13, 15, 16, 16, 17, 31, 32, 33, 64, 67, 130, 257]
MOST_ELEMENTS = 20_000


class Writer(Code):
    def __init__(self, random, program, is_dynamic):
        super().__init__(random, f"%s{len(program.steps)}")
        self._program, self._is_dynamic, self._uses = program, is_dynamic, set()

    def size(self, most=MOST_ELEMENTS):
        return self.random.choice([size for size in _SIZES if size <= max(most, 1)])

    def shape(self, rank, most=MOST_ELEMENTS // 4):
        sizes = []
        for _ in range(rank):
            sizes.append(self.size(most // max(prod(sizes), 1)))
        return tuple(self.random.sample(sizes, rank))

    def argument(self, shape, element, kind="tensor"):
        dynamic = tuple(self._is_dynamic and self.random.random() < 0.4 for _ in shape)
        value = Value(f"%a{len(self._program.arguments)}", element, tuple(shape), dynamic, kind)
        self._program.arguments[value] = array(self.random, shape, element)
        self._uses.add(value)
        return value

    def _known(self, fits):
        """The latest are the likeliest, so that steps form chains."""
        values = [*self._program.arguments, *(step.value for step in self._program.steps)]
        found = [v for v in values if v.kind == "tensor" and prod(v.shape) <= MOST_ELEMENTS]
        if not (found := [*filter(fits, found)]) or self.random.random() < 0.05:
            return None
        value = found[-1] if self.random.random() < 0.65 else self.random.choice(found)
        self._uses.add(value)
        return value

    def source(self, ranks=(0, 1, 1, 2, 2, 2, 3, 3, 4), fits=lambda _: True):
        """A tensor of one of these ranks."""
        found = self._known(lambda value: value.rank in ranks and fits(value))
        while not found or not fits(found):
            shape = self.shape(self.random.choice(ranks))
            found = self.argument(shape, any_element(self.random))
        return found

    def operand(self, shape, element=None):
        """A tensor of this shape."""
        found = self._known(lambda v: v.shape == tuple(shape) and element in (None, v.element))
        return found or self.argument(shape, element or any_element(self.random))

    def dim(self, value, axis):
        return self.let(f"{value.kind}.dim {value}, {self.constant(axis)} : {value.type}")

    def result(self, element, shape, dynamic):
        return Value(self.name(), element, tuple(shape), tuple(dynamic))

    def empty(self, element, sizes):
        """Each size is a number, or a tensor and one of its axes."""
        shape = [s if isinstance(s, int) else s[0].shape[s[1]] for s in sizes]
        dynamic = [not isinstance(s, int) and s[0].dynamic[s[1]] for s in sizes]
        given = listed([self.dim(*size) for size, is_open in zip(sizes, dynamic) if is_open])
        return self.define(self.result(element, shape, dynamic), f"tensor.empty({given}) : {{}}")

    def like(self, value):
        return self.result(value.element, value.shape, value.dynamic)

    def define(self, value, text):
        """`{}` in the text stands for the value's type."""
        self.line(f"{value} = {text.replace('{}', value.type)}")
        return value

    def structured(self, op, inputs, output, ending=" -> {}"):
        return self.define(self.like(output), f"linalg.{op} {_operands(inputs, output)}{ending}")

    def initial(self, element, sizes, prepared=lambda _, tensor: tensor):
        """A reduction's destination: a constant everywhere, or a tensor that others may read."""
        empty = self.empty(element, sizes)
        if self.random.random() < 0.25:
            return prepared(self, self.operand(empty.shape, element))
        value = self.constant(self.random.choice([0, 0, 1, -3]), element)
        fill = f"linalg.fill ins({value} : {element})"
        return self.define(self.like(empty), f"{fill} outs({empty} : {{}}) -> {{}}")

    def generic(self, inputs, output, maps, rank, body):
        """`maps` has each operand's indices. `body` takes their elements and types."""
        axes = listed(f"d{n}" for n in range(rank))
        texts = listed(f"affine_map<({axes}) -> ({listed(each)})>" for each in maps)
        kinds = listed('"parallel"' if f"d{n}" in maps[-1] else '"reduction"' for n in range(rank))
        attributes = f"{{indexing_maps = [{texts}], iterator_types = [{kinds}]}}"
        made = self.like(output)
        with self.region(f"{made} = linalg.generic {attributes} {_operands(inputs, output)}"):
            leaves = self.block([each.element for each in (*inputs, output)])
            self.line(f"linalg.yield {body(leaves)} : {made.element}")
        self.line(f"-> {made.type}")
        return made

    @contextmanager
    def region(self, head):
        self.line(f"{head} {{")
        first = len(self.lines)
        yield
        self.lines[first:] = [f"  {line}" for line in self.lines[first:]]
        self.line("}")

    def block(self, types):
        arguments = [(self.name(), type) for type in types]
        self.line(f"^bb0({listed(f'{name}: {type}' for name, type in arguments)}):")
        return arguments

    def step(self, value):
        return Step(value, frozenset(self._uses), "".join(self.lines))


def axes_of(value):
    return [(value, axis) for axis in range(value.rank)]


def _operands(inputs, output):
    ins = f"ins({listed(inputs)} : {listed(each.type for each in inputs)})"
    return f"{ins} outs({output} : {output.type})"
