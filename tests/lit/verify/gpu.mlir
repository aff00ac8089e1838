// RUN: plait-opt %s --split-input-file --verify-diagnostics

module {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{needs its module to have 'attributes {gpu.container_module}'}}
    gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{refers to @other, but no 'gpu.module' has that name}}
    gpu.launch_func @other::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{refers to @other, but no 'gpu.func' has that name}}
    gpu.launch_func @m::@other blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{a kernel's name such as @module::@kernel}}
    gpu.launch_func @k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{refers to @k, which is not marked as a kernel}}
    gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%x : f32)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{needs arguments of type (f32), but has (index)}}
    gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%n : index)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%x: f32) kernel {
      gpu.return
    }
  }
  func.func @main(%n: index, %x: f32) {
    // expected-error @+1 {{needs a size for each of x, y and z, but has 2}}
    gpu.launch_func @m::@k blocks in (%n, %n) threads in (%n, %n, %n)
    return
  }
}

// -----

// expected-error @+1 {{must stand in a 'gpu.module'}}
gpu.func @k() kernel {
  gpu.return
}

// -----

gpu.module @m {
  // expected-error @+1 {{is a kernel, so has no results}}
  gpu.func @k(%x: f32) -> f32 kernel {
    gpu.return %x : f32
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{needs its body to end in 'gpu.return'}}
  gpu.func @k() kernel {
    gpu.barrier
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{must name all of its arguments and attributions}}
  gpu.func @k(f32) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{needs a ranked memref as an attribution, not f32}}
  gpu.func @k() workgroup(%a: f32) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{needs its private attributions in #gpu.address_space<private>}}
  gpu.func @k() private(%a: memref<f32, #gpu.address_space<workgroup>>) {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{global, workgroup or private in memref<f32, #gpu.address_space<shared>>}}
  gpu.func @k(%a: memref<f32, #gpu.address_space<shared>>) {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @+1 {{needs 'known_block_size' to be three i32 sizes}}
  gpu.func @k() kernel attributes {known_block_size = array<i32: 32>} {
    gpu.return
  }
}

// -----

%x = arith.constant 0 : i32
gpu.module @m {
  gpu.func @k() kernel {
    // expected-error @+1 {{undefined value %x}}
    gpu.printf "%d", %x : i32
    gpu.return
  }
}

// -----

func.func @host() {
  return
}
gpu.module @m {
  gpu.func @k() kernel {
    // expected-error @+1 {{refers to @host, but no 'func.func' has that name}}
    func.call @host() : () -> ()
    gpu.return
  }
}

// -----

func.func @main(%x: f32) {
  %0 = gpu.all_reduce %x {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{uses %x where its definition does not reach}}
    gpu.yield %x : f32
  } : (f32) -> f32
  return
}

// -----

func.func @main(%n: index) {
  // expected-error @+1 {{needs ids and sizes of type}}
  "gpu.launch"(%n, %n, %n, %n, %n, %n) <{operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}> ({
    gpu.terminator
  }) : (index, index, index, index, index, index) -> ()
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{expected one of x, y, z; found 'w'}}
  %0 = gpu.thread_id w
  return
}

// -----

func.func @main(%n: index, %k: i32) {
  // expected-error @+1 {{needs an integer, a float or a 1-D vector of them, not index}}
  %0:2 = gpu.shuffle xor %n, %k, %k : index
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs an i32 as operand 1, not f32}}
  %0:2 = gpu.shuffle xor %x, %x, %k : f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs its width to be a power of two, not 12}}
  %0:2 = gpu.rotate %x, 1, 12 : f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs an offset below its width}}
  %0:2 = gpu.rotate %x, 8, 8 : f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs 1 lane, but has 0}}
  %0 = gpu.subgroup_broadcast %x, specific_lane : f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{cannot apply 'xor' to f32}}
  %0 = gpu.all_reduce xor %x {} : (f32) -> f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs either a kind of reduction or a body}}
  %0 = gpu.all_reduce %x {} : (f32) -> f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs its cluster_size to be a power of two, not 3}}
  %0 = gpu.subgroup_reduce add %x cluster(size = 3) : (f32) -> f32
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs a result of type memref<?xi8, #gpu.address_space<workgroup>>}}
  %0 = gpu.dynamic_shared_memory : memref<?xi8>
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs 1 dynamic size, but has 0}}
  %0 = gpu.alloc() : memref<?xf32>
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{needs a !gpu.async.token as operand 0, not i32}}
  gpu.wait [%k]
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<5xf32>, %k: i32) {
  // expected-error @+1 {{needs a destination of shape [5]}}
  gpu.memcpy %a, %b : memref<4xf32>, memref<5xf32>
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<5xf32>, %k: i32) {
  // expected-error @+1 {{needs a value of type (f32), but has (i32)}}
  gpu.memset %a, %k : memref<4xf32>, i32
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<5xf32>, %k: i32) {
  // expected-error @+1 {{needs an unranked memref}}
  gpu.host_register %a : memref<4xf32>
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: memref<5xf32>, %k: i32) {
  // expected-error @+1 {{cannot change the memory space}}
  %0 = memref.cast %a : memref<4xf32> to memref<4xf32, 3>
  return
}

// -----

func.func @main(%x: f32, %k: i32) {
  // expected-error @+1 {{unknown op 'gpu.subgroup_mma_constant_matrix'}}
  %0 = gpu.subgroup_mma_constant_matrix %x : f32
  return
}
