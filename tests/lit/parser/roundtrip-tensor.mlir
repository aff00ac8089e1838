// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module {
  func.func @construction(%x: f32, %n: index) {
    %empty = tensor.empty(%n) : tensor<?x4xf32>
    %scalar = tensor.empty() : tensor<f32>
    %listed = tensor.from_elements %x, %x : tensor<2xf32>
    %splat = tensor.splat %x : tensor<4xf32>
    %sized = tensor.splat %x[%n] : tensor<?xf32>
    %made = tensor.generate %n {
    ^bb0(%i: index, %j: index):
      tensor.yield %x : f32
    } : tensor<?x3xf32>
    %joined = tensor.concat dim(0) %listed, %splat : (tensor<2xf32>, tensor<4xf32>) -> tensor<6xf32>
    %padded = tensor.pad %splat nofold low[1] high[%n] {
    ^bb0(%i: index):
      tensor.yield %x : f32
    } {tag} : tensor<4xf32> to tensor<?xf32>
    return
  }
  func.func @access(%t: tensor<?x8xf32>, %row: tensor<4xf32>, %i: index, %at: tensor<4x2xindex>) {
    %x = tensor.extract %t[%i, %i] : tensor<?x8xf32>
    %set = tensor.insert %x into %t[%i, %i] : tensor<?x8xf32>
    %size = tensor.dim {tag} %t, %i : tensor<?x8xf32>
    %rank = tensor.rank %t : tensor<?x8xf32>
    %slice = tensor.extract_slice %t[%i, 0] [1, 4] [1, 2] : tensor<?x8xf32> to tensor<4xf32>
    %put = tensor.insert_slice %row into %t[0, %i] [1, 4] [1, %i] : tensor<4xf32> into tensor<?x8xf32>
    %got = tensor.gather %t[%at] gather_dims([0, 1]) unique : (tensor<?x8xf32>, tensor<4x2xindex>) -> tensor<4xf32>
    %spread = tensor.scatter %got into %t[%at] scatter_dims([0, 1]) unique : (tensor<4xf32>, tensor<?x8xf32>, tensor<4x2xindex>) -> tensor<?x8xf32>
    return
  }
  func.func @reshapes(%t: tensor<?x8xf32>, %n: index, %shape: tensor<1xindex>) {
    %flat = tensor.collapse_shape %t [[0, 1]] : tensor<?x8xf32> into tensor<?xf32>
    %split = tensor.expand_shape %t [[0], [1, 2]] output_shape [%n, 2, 4] : tensor<?x8xf32> into tensor<?x2x4xf32>
    %any = tensor.reshape %t(%shape) : (tensor<?x8xf32>, tensor<1xindex>) -> tensor<?xf32>
    %known = tensor.cast %t : tensor<?x8xf32> to tensor<3x8xf32>
    %bits = tensor.bitcast %t : tensor<?x8xf32> to tensor<?x8xi32>
    return
  }
}
