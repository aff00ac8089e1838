// INPUTS: codes=[0, 5, 2, 1, 5, -1]
func.func @main(%codes: memref<6xindex>, %a: memref<6xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %total = affine.for %i = 0 to 6 iter_args(%sum = %zero) -> (i32) {
    %code = affine.load %codes[%i] : memref<6xindex>
    %x = affine.load %a[%i] : memref<6xi32>
    %effect = scf.index_switch %code -> i32
    case 5 {
      affine.store %sum, %a[%i] : memref<6xi32>
      scf.yield %x : i32
    }
    case 2 {
      memref.store %c0, %codes[%i] : memref<6xindex>
      scf.yield %zero : i32
    }
    default {
      %twice = scf.execute_region -> i32 {
        %0 = arith.addi %x, %x : i32
        scf.yield %0 : i32
      }
      scf.yield %twice : i32
    }
    %plain = scf.index_switch %i -> i32
    case 1 {
      scf.yield %x : i32
    }
    default {
      scf.yield %effect : i32
    }
    %more = memref.alloca_scope -> (i32) {
      %cell = memref.alloca() : memref<i32>
      memref.store %plain, %cell[] : memref<i32>
      %0 = memref.load %cell[] : memref<i32>
      %1 = arith.addi %sum, %0 : i32
      memref.alloca_scope.return %1 : i32
    }
    affine.yield %more : i32
  }
  return %total : i32
}
