"""Builds the derived tree of one nest from its regions."""

from __future__ import annotations

from dataclasses import replace

from plait.nest.affine import Affine
from plait.nest.tree import Alloc, Attached, Body, Let, Loop, Node, Stage, with_bodies
from plait.transforms.derive.regions import Regions
from plait.transforms.derive.sliding import Window, slid, window_of


def assembled(regions: Regions, body: Body) -> Body:
    result: list[Node] = []
    for node in body:
        match node:
            case Attached():
                inner = tuple(n for n in node.body if not (node.reuses and isinstance(n, Alloc)))
                window = window_of(regions, node)
                nest = assembled(regions, inner)
                result += slid(nest, window, node.stage, regions.program) if window else nest
            case Alloc():
                result.append(_allocation(regions, node))
            case Stage():
                axes, constraints = regions.points(node)
                facts = regions.facts(regions.sites[node].loops)
                guards = tuple(c for c in constraints if not facts.proves(c))
                result.append(replace(node, binding=tuple(axes.values()), guards=guards))
            case Loop():
                for inner in node.body:
                    if isinstance(inner, Attached) and inner.reuses:
                        result += _reuse_buffers(inner, window_of(regions, inner))
                trip = assembled(regions, node.body)
                result.append(replace(node, ranges=regions.ranges(node), body=trip))
            case Let():
                result.append(replace(node))
            case _:
                bodies = [assembled(regions, child) for child in node.bodies]
                result.append(replace(with_bodies(node, bodies)))
    return tuple(result)


def _allocation(regions: Regions, alloc: Alloc) -> Alloc:
    site = regions.sites[alloc]
    if site.attachments and not site.own_loops and alloc in site.attachments[-1].body:
        spans = regions.box(site.attachments[-1])
        origin, extents = tuple(s.origin for s in spans), tuple(s.extent for s in spans)
    else:
        extents = regions.program.buffers[alloc.buffer].shape
        origin = (Affine(0),) * len(extents)
    return replace(alloc, origin=origin, extents=extents)


def _reuse_buffers(attached: Attached, window: Window | None) -> list[Alloc]:
    """A reuse buffer outlives the trips of its loop, and is folded along the axis that slides."""
    assert window is not None
    origin = tuple(Affine(0) if n == window.axis else s.origin for n, s in enumerate(window.spans))
    extents = tuple(span.extent for span in window.spans)
    folds = {} if window.axis is None else {window.axis: extents[window.axis].constant}
    return [
        replace(
            alloc, origin=origin, extents=extents, folds=(*(folds | dict(alloc.folds)).items(),)
        )
        for alloc in attached.body
        if isinstance(alloc, Alloc)
    ]
