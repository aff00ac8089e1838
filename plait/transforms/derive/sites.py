"""Where each node of a declared nest stands."""

from __future__ import annotations

from dataclasses import dataclass, replace

from plait.nest.tree import Attached, Body, Let, Loop, Node, Parent, While


@dataclass(frozen=True)
class Site:
    loops: tuple[Loop, ...] = ()
    variables: tuple[str, ...] = ()
    """All that varies within the nest, outermost first: loop variables and `Let` symbols."""
    attachments: tuple[Attached, ...] = ()
    hosts: int = 0
    """How many of the loops are outside the innermost attachment."""

    @property
    def own_loops(self) -> tuple[Loop, ...]:
        return self.loops[self.hosts :]


def sites_of(body: Body, site: Site | None = None) -> dict[Node, Site]:
    """In program order, parents first."""
    site, found = site or Site(), {}
    for node in body:
        found[node] = inner = site
        match node:
            case Let():
                site = replace(site, variables=(*site.variables, node.symbol))
            case Loop():
                variables = (*site.variables, *node.variables)
                inner = replace(site, loops=(*site.loops, node), variables=variables)
            case While():
                inner = replace(site, variables=(*site.variables, node.variable))
            case Attached():
                inner = replace(site, attachments=(*site.attachments, node), hosts=len(site.loops))
        if isinstance(node, Parent):
            for child in node.bodies:
                found |= sites_of(child, inner)
    return found
