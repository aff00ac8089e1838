"""Random nests of loads, stores, branches and carried values agree with the interpreter.

They aim at what is easy to get wrong: a load folded past a write, a tensor updated in place while
its old value is needed, and a check that is moved too far or left out.
"""

import random
from itertools import count

import numpy as np
import pytest
from declared import Evaluator, program_of

from plait.interpreter import interpret
from plait.parser import parse
from plait.support.errors import CallError

INT, INDEX, MEMREF, TENSOR = "i32", "index", "memref<?xi32>", "tensor<5xi32>"
ARGUMENTS = {
    "%a": MEMREF,
    "%b": MEMREF,
    "%t": TENSOR,
    "%x": INT,
    "%log": "memref<i32>",
    "%n": INDEX,
}


class Generator:
    def __init__(self, seed):
        self.random, self.numbers, self.lines = random.Random(seed), count(), []
        self.values = dict(ARGUMENTS)

    def text(self):
        for number in range(6):
            self.lines.append(f"%c{number} = arith.constant {number} : index")
        self.lines.append("%odd = arith.constant 31 : i32")
        self.define(f"tensor.insert %x into %t[%c0] : {TENSOR}", TENSOR)
        types = [INT, TENSOR]
        self.block(0, 10, "return", types)
        arguments = ", ".join(f"{name}: {type}" for name, type in ARGUMENTS.items())
        head = f"func.func @main({arguments}) -> ({', '.join(types)}) {{"
        return "\n".join([head, *self.lines])

    def pick(self, type):
        names = [name for name, own in self.values.items() if own == type]
        return self.random.choice(names[-3:] if self.random.random() < 0.6 else names)

    def fresh(self):
        return f"%v{next(self.numbers)}"

    def define(self, text, type):
        self.lines.append(f"{(name := self.fresh())} = {text}")
        self.values[name] = type
        if type in (INT, TENSOR) and self.random.random() < 0.7:
            self.observe(name, type)
        return name

    def observe(self, value, type):
        """Mix a value into the log at once, which does not make it live any longer."""
        parts = [value]
        if type == TENSOR:
            parts = [self.define(f"tensor.extract {value}[%c{n}] : {type}", None) for n in range(5)]
        total = self.define("memref.load %log[] : memref<i32>", None)
        for part in parts:
            scaled = self.define(f"arith.muli {total}, %odd : i32", None)
            total = self.define(f"arith.addi {scaled}, {part} : i32", None)
        self.lines.append(f"memref.store {total}, %log[] : memref<i32>")

    def position(self):
        """An index that is usually in range."""
        kind = self.random.random()
        if kind < 0.3:
            return f"%c{self.random.randrange(5)}"
        if kind < 0.5:
            data = self.define(f"arith.index_cast {self.pick(INT)} : i32 to index", None)
            return self.define(f"arith.remui {data}, %c{4 if kind < 0.48 else 5} : index", INDEX)
        if kind < 0.58:
            return self.define(f"arith.addi {self.pick(INDEX)}, %c1 : index", None)
        return self.pick(INDEX)

    def condition(self):
        type = self.random.choice([INT, INDEX])
        predicate = self.random.choice(["slt", "sge", "eq", "ne"])
        other = self.pick(INT) if type == INT else self.position()
        return self.define(f"arith.cmpi {predicate}, {self.pick(type)}, {other} : {type}", "i1")

    def block(self, depth, length, end, types, arguments=()):
        outer = dict(self.values)
        self.values.update(arguments)
        for _ in range(length):
            self.statement(depth)
        results = ", ".join(map(self.pick, types))
        self.lines.append(f"{end} {results} : {', '.join(types)}\n}}")
        self.values = outer

    def statement(self, depth):
        pick, kind = self.pick, self.random.randrange(11 if depth < 3 else 8)
        match kind:
            case 0 | 1:
                self.define(f"memref.load {pick(MEMREF)}[{self.position()}] : {MEMREF}", INT)
            case 2:
                place = f"{pick(MEMREF)}[{self.position()}]"
                self.lines.append(f"memref.store {pick(INT)}, {place} : {MEMREF}")
            case 3:
                self.define(f"arith.subi {pick(INT)}, {pick(INT)} : i32", INT)
            case 4:
                self.define(f"tensor.extract {pick(TENSOR)}[{self.position()}] : {TENSOR}", INT)
            case 5 | 6:
                place = f"{pick(TENSOR)}[{self.position()}]"
                self.define(f"tensor.insert {pick(INT)} into {place} : {TENSOR}", TENSOR)
            case 7:
                self.define(f"arith.addi {pick(TENSOR)}, {pick(TENSOR)} : {TENSOR}", TENSOR)
            case _:
                types = self.random.choices([INT, TENSOR, MEMREF], [3, 3, 1], k=2)
                results = [self.fresh() for _ in types]
                write = (self.branch, self.for_loop, self.while_loop)[kind - 8]
                write(depth + 1, ", ".join(results), types)
                self.values.update(zip(results, types))

    def branch(self, depth, results, types):
        self.lines.append(f"{results} = scf.if {self.condition()} -> ({', '.join(types)}) {{")
        self.block(depth, self.random.randrange(4), "scf.yield", types)
        self.lines.append("else {")
        self.block(depth, self.random.randrange(3), "scf.yield", types)

    def carried(self, types):
        arguments = {self.fresh(): type for type in types}
        return arguments, ", ".join(f"{name} = {self.pick(t)}" for name, t in arguments.items())

    def for_loop(self, depth, results, types):
        (arguments, initial), counter = self.carried(types), self.fresh()
        first, end = self.random.choice(["%c0", self.position()]), self.position()
        bounds = f"{counter} = {first} to {end} step %c{self.random.choice([1, 1, 2])}"
        self.lines.append(
            f"{results} = scf.for {bounds} iter_args({initial}) -> ({', '.join(types)}) {{"
        )
        self.block(depth, 4, "scf.yield", types, arguments | {counter: INDEX})

    def while_loop(self, depth, results, types):
        (arguments, initial), listed = self.carried(types), ", ".join([INDEX, *types])
        trip, again, final, seen, following = (self.fresh() for _ in range(5))
        self.lines += [
            f"{final}, {results} = scf.while ({trip} = %c0, {initial})",
            f": ({listed}) -> ({listed}) {{",
            f"{again} = arith.cmpi slt, {trip}, %c2 : index",
        ]
        self.block(depth, 2, f"scf.condition({again}) {trip},", types, arguments | {trip: INDEX})
        self.lines[-1] = self.lines[-1].replace(" : ", " : index, ")
        passed = {self.fresh(): type for type in types}
        declared = ", ".join(f"{name}: {type}" for name, type in passed.items())
        self.lines += [
            f"do {{ ^bb0({seen}: index, {declared}):",
            f"{following} = arith.addi {seen}, %c1 : index",
        ]
        self.block(depth, 2, f"scf.yield {following},", types, passed)
        self.lines[-1] = self.lines[-1].replace(" : ", " : index, ")


def outcome(function, seed):
    """The results and the arguments afterwards, or None if a check fails."""
    generator = np.random.default_rng(seed)
    shapes = (generator.integers(4, 8), generator.integers(5, 8), 5, (), ())
    arguments = [np.array(generator.integers(-9, 9, shape), np.int32) for shape in shapes]
    try:
        results = function(*arguments, np.array(generator.integers(0, 5)))
    except CallError:
        return None
    return [array.tolist() for array in (*results, *arguments)]


def assert_agrees(seed):
    """Returns how many calls ran to their end."""
    text = Generator(seed).text()
    reference, converted = interpret(parse(text), "main"), Evaluator(program_of(parse(text)))
    expected = [outcome(reference, call) for call in range(4)]
    assert [outcome(converted, call) for call in range(4)] == expected, text
    return len(expected) - expected.count(None)


@pytest.mark.parametrize("first", range(0, 20, 10))
def test_random_programs(first):
    assert sum(map(assert_agrees, range(first, first + 10))) >= 10
