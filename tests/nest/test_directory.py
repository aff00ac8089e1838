"""A directory that is made from another one answers as a search of the whole body does."""

from hypothesis import given
from hypothesis import strategies as st

from plait.nest.directory import Directory
from plait.nest.expr import load
from plait.nest.tree import Alloc, Loop, Stage, Store

NAMES = "abc"
STAGES = [
    Stage(written, 0, (), (), (), (Store(written, (), load(read, (), "f32")),), pure=read < written)
    for written in NAMES
    for read in NAMES
]
NODES = [*map(Alloc, NAMES), *STAGES, *(Loop("i", (), pair) for pair in zip(STAGES, STAGES[2:]))]


def touches(node, name):
    return node.buffer == name if isinstance(node, Alloc) else name in node.reads | node.writes


@given(st.lists(st.lists(st.sampled_from(NODES), unique=True).map(tuple), max_size=4))
def test_answers_follow_the_edits(bodies):
    found = Directory()
    for body in bodies:
        found = Directory(body, found)
        assert found.updaters() == [n for n in body if any(not s.pure for s in n.stages)]
        for name in NAMES:
            assert found.users([name]) == [n for n in body if touches(n, name)]
            assert found.holders(name) == [n for n in body if any(s.name == name for s in n.stages)]
