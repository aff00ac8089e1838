// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module {
  func.func @loops(%n: index, %k: i32, %x: f32, %c: i1) {
    scf.for unsigned %i = %k to %k step %k : i32 {
    } {tag}
    %r:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %k) -> (f32, i32) {
      scf.yield %a, %b : f32, i32
    }
    %w = scf.while (%a = %x) : (f32) -> i32 {
      scf.condition(%c) %k : i32
    } do {
    ^bb0(%b: i32):
      scf.yield %x : f32
    } attributes {tag}
    return
  }
  func.func @parallel(%n: index, %x: f32, %t: tensor<8xf32>, %part: tensor<1xf32>) {
    scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) {
    }
    %s:2 = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x, %n) -> (f32, index) {
      scf.reduce (%x, %i : f32, index) {
      ^bb0(%a: f32, %b: f32):
        scf.reduce.return %a : f32
      }, {
      ^bb0(%a: index, %b: index):
        scf.reduce.return %b : index
      }
    }
    scf.forall (%i) = (1) to (%n) step (2) {
    }
    %all = scf.forall (%i, %j) in (8, %n) shared_outs(%out = %t) -> (tensor<8xf32>) {
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
      }
    }
    return
  }
  func.func @branches(%n: index, %x: f32, %c: i1) {
    scf.if %c {
    } else {
    }
    %y = scf.if %c -> (f32) {
      scf.yield %x : f32
    } else {
      scf.yield {tag} %x : f32
    }
    %z = scf.execute_region -> f32 no_inline {
      scf.yield %x : f32
    }
    %chosen = scf.index_switch %n -> f32 case 2 {
      scf.yield %y : f32
    } case -5 {
      scf.yield %z : f32
    } default {
      scf.yield %x : f32
    }
    return
  }
}
