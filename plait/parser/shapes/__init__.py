"""A function for each irregular shape, named as its rule and taking that rule's parts."""

from collections.abc import Callable

from plait.parser.shapes import affine, gpu, linalg, loop, plain, scf, te

SHAPES: dict[str, Callable[..., None]] = {
    shape.__name__: shape
    for module in (affine, gpu, linalg, loop, plain, scf, te)
    for shape in module.SHAPES
}
