// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1, d2) -> (d2, d0)>
#map3 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  func.func @bodies(%a: tensor<4x4xf32>, %v: tensor<4xf32>) {
    %rows = linalg.generic {doc = "sum", indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%a : tensor<4x4xf32>) outs(%v : tensor<4xf32>) attrs = {tag} {
    ^bb0(%in: f32, %out: f32):
      %j = linalg.index 1 : index
      %sum = arith.addf %in, %out : f32
      linalg.yield %sum : f32
    } -> tensor<4xf32>
    %same = linalg.map ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>) (%in: f32, %out: f32) {
      linalg.yield %in : f32
    }
    %last = linalg.reduce ins(%a : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [1] {tag} (%in: f32, %out: f32) {
      linalg.yield %in : f32
    }
    return
  }
  func.func @named(%a: tensor<4x4xf32>, %v: tensor<4xf32>, %x: f32, %m: memref<4x4xf32>, %q: tensor<4x4xi8>) {
    %filled = linalg.fill ins(%x : f32) outs(%v : tensor<4xf32>) -> tensor<4xf32>
    %product = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
    %turned = linalg.matmul indexing_maps = [#map2, #map3, #map4] {cast = #linalg.type_fn<cast_unsigned>} ins(%q, %q : tensor<4x4xi8>, tensor<4x4xi8>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
    %any = linalg.contract indexing_maps = [#map2, #map3, #map4] ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
    %exp = linalg.elementwise kind = #linalg.elementwise_kind<exp> ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>) -> tensor<4xf32>
    %flipped = linalg.transpose ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) permutation = [1, 0]
    %wide = linalg.broadcast ins(%v : tensor<4xf32>) outs(%a : tensor<4x4xf32>) dimensions = [0] {tag}
    %soft = linalg.softmax dimension(1) ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
    linalg.add ins(%m, %m : memref<4x4xf32>, memref<4x4xf32>) outs(%m : memref<4x4xf32>)
    return
  }
  func.func @windows(%x: tensor<1x9x2xf32>, %w: tensor<3x2x5xf32>, %y: tensor<1x4x5xf32>) {
    %conv = linalg.conv_1d_nwc_wcf {dilations = dense<1> : vector<1xi64>, strides = dense<2> : vector<1xi64>} ins(%x, %w : tensor<1x9x2xf32>, tensor<3x2x5xf32>) outs(%y : tensor<1x4x5xf32>) -> tensor<1x4x5xf32>
    return
  }
  func.func @tiles(%a: tensor<3x4xf32>, %p: tensor<2x2x2x?xf32>, %x: f32, %n: index) {
    %packed = linalg.pack %a padding_value(%x : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, %n] into %p : tensor<3x4xf32> -> tensor<2x2x2x?xf32>
    %unpacked = linalg.unpack %p inner_dims_pos = [0, 1] inner_tiles = [2, %n] into %a : tensor<2x2x2x?xf32> -> tensor<3x4xf32>
    return
  }
}
