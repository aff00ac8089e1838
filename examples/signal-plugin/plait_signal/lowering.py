"""What each op computes, in tensor expressions. plait schedules and compiles the rest."""

from plait import te
from plait_signal.dialect import FirOp, GainOp


@te.lowering("signal.gain")
def _gain(op: GainOp, x: te.Tensor) -> te.Tensor:
    return te.compute(x.shape, lambda t: x[t] * op.factor.value.data, name="gain")


@te.lowering("signal.fir")
def _fir(op: FirOp, x: te.Tensor, taps: te.Tensor) -> te.Tensor:
    k = te.reduce_axis((0, taps.shape[0]), name="k")

    def sample(t: te.Expr) -> te.Expr:
        return te.sum(taps[k] * te.if_then_else(t >= k, x[t - k], 0.0), axis=k)

    return te.compute(x.shape, sample, name="fir")


LOWERINGS = [_gain, _fir]
