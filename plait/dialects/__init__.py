"""Operations, attributes and their verifiers."""

from xdsl.traits import IsTerminator

from plait.dialects import sched as sched
from plait.dialects.base import define

define(
    """
    affine.apply affine.delinearize_index affine.for affine.if affine.linearize_index
    affine.load affine.max affine.min affine.parallel affine.prefetch affine.store
    affine.vector_load affine.vector_store arith.addf arith.addi arith.addui_extended arith.andi
    arith.bitcast arith.ceildivsi arith.ceildivui arith.cmpf arith.cmpi arith.constant
    arith.divf arith.divsi arith.divui arith.extf arith.extsi arith.extui arith.floordivsi
    arith.fptosi arith.fptoui arith.index_cast arith.index_castui arith.maximumf arith.maxnumf
    arith.maxsi arith.maxui arith.minimumf arith.minnumf arith.minsi arith.minui arith.mulf
    arith.muli arith.mulsi_extended arith.mului_extended arith.negf arith.ori arith.remf
    arith.remsi arith.remui arith.scaling_extf arith.scaling_truncf arith.select arith.shli
    arith.shrsi arith.shrui arith.sitofp arith.subf arith.subi arith.truncf arith.trunci
    arith.uitofp arith.xori cf.assert func.call func.call_indirect func.constant func.func
    linalg.abs linalg.add linalg.batch_matmul linalg.batch_matvec linalg.batch_mmt4d
    linalg.batch_reduce_matmul linalg.batch_vecmat linalg.broadcast linalg.ceil linalg.contract
    linalg.conv_1d linalg.conv_1d_ncw_fcw linalg.conv_1d_nwc_wcf linalg.conv_2d
    linalg.conv_2d_nchw_fchw linalg.conv_2d_nchw_fchw_q linalg.conv_2d_ngchw_fgchw
    linalg.conv_2d_ngchw_gfchw linalg.conv_2d_ngchw_gfchw_q linalg.conv_2d_nhwc_fhwc
    linalg.conv_2d_nhwc_fhwc_q linalg.conv_2d_nhwc_hwcf linalg.conv_2d_nhwc_hwcf_q
    linalg.conv_2d_nhwgc_gfhwc linalg.conv_2d_nhwgc_gfhwc_q linalg.conv_3d
    linalg.conv_3d_ncdhw_fcdhw linalg.conv_3d_ndhwc_dhwcf linalg.conv_3d_ndhwc_dhwcf_q
    linalg.copy linalg.depthwise_conv_1d_ncw_cw linalg.depthwise_conv_1d_nwc_wc
    linalg.depthwise_conv_1d_nwc_wcm linalg.depthwise_conv_2d_nchw_chw
    linalg.depthwise_conv_2d_nhwc_hwc linalg.depthwise_conv_2d_nhwc_hwc_q
    linalg.depthwise_conv_2d_nhwc_hwcm linalg.depthwise_conv_2d_nhwc_hwcm_q
    linalg.depthwise_conv_3d_ncdhw_cdhw linalg.depthwise_conv_3d_ndhwc_dhwc
    linalg.depthwise_conv_3d_ndhwc_dhwcm linalg.div linalg.div_unsigned linalg.dot
    linalg.elementwise linalg.erf linalg.exp linalg.fill linalg.fill_rng_2d linalg.floor
    linalg.generic linalg.index linalg.log linalg.map linalg.matmul linalg.matvec linalg.max
    linalg.min linalg.mmt4d linalg.mul linalg.negf linalg.pack linalg.pooling_nchw_max
    linalg.pooling_nchw_sum linalg.pooling_ncw_max linalg.pooling_ncw_sum
    linalg.pooling_ndhwc_max linalg.pooling_ndhwc_min linalg.pooling_ndhwc_sum
    linalg.pooling_nhwc_max linalg.pooling_nhwc_max_unsigned linalg.pooling_nhwc_min
    linalg.pooling_nhwc_min_unsigned linalg.pooling_nhwc_sum linalg.pooling_nwc_max
    linalg.pooling_nwc_max_unsigned linalg.pooling_nwc_min linalg.pooling_nwc_min_unsigned
    linalg.pooling_nwc_sum linalg.powf linalg.quantized_batch_matmul linalg.quantized_matmul
    linalg.reciprocal linalg.reduce linalg.round linalg.rsqrt linalg.select linalg.softmax
    linalg.sqrt linalg.square linalg.sub linalg.tanh linalg.transpose linalg.unpack
    linalg.vecmat linalg.winograd_filter_transform linalg.winograd_input_transform
    linalg.winograd_output_transform math.absf math.absi math.acos math.acosh math.asin
    math.asinh math.atan math.atan2 math.atanh math.cbrt math.ceil math.clampf math.copysign
    math.cos math.cosh math.ctlz math.ctpop math.cttz math.erf math.erfc math.exp math.exp2
    math.expm1 math.floor math.fma math.fpowi math.ipowi math.isfinite math.isinf math.isnan
    math.isnormal math.log math.log10 math.log1p math.log2 math.powf math.round math.roundeven
    math.rsqrt math.sin math.sincos math.sinh math.sqrt math.tan math.tanh math.trunc
    memref.alloc memref.alloca memref.alloca_scope memref.assume_alignment memref.atomic_rmw
    memref.cast memref.collapse_shape memref.copy memref.dealloc memref.dim
    memref.distinct_objects memref.dma_start memref.dma_wait memref.expand_shape
    memref.extract_aligned_pointer_as_index memref.extract_strided_metadata
    memref.generic_atomic_rmw memref.get_global memref.global memref.load
    memref.memory_space_cast memref.prefetch memref.rank memref.realloc memref.reinterpret_cast
    memref.reshape memref.store memref.subview memref.transpose memref.view scf.execute_region
    scf.for scf.forall scf.if scf.index_switch scf.parallel scf.while te.compute te.reduce
    te.store tensor.bitcast tensor.cast tensor.collapse_shape tensor.concat tensor.dim
    tensor.empty tensor.expand_shape tensor.extract tensor.extract_slice tensor.from_elements
    tensor.gather tensor.generate tensor.insert tensor.insert_slice tensor.pad
    tensor.parallel_insert_slice tensor.rank tensor.reshape tensor.scatter tensor.splat
    vector.broadcast vector.create_mask vector.extract vector.gather vector.insert vector.load
    vector.maskedload vector.maskedstore vector.reduction vector.scatter vector.shuffle
    vector.step vector.store
    """,
    lambda op: None,
)
define(
    """
    affine.yield func.return linalg.yield memref.alloca_scope.return memref.atomic_yield
    scf.condition scf.forall.in_parallel scf.reduce scf.reduce.return scf.yield te.yield
    tensor.yield
    """,
    lambda op: None,
    IsTerminator(),
)
