// Written as it is printed, so it must come back unchanged.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
module attributes {gpu.container_module} {
  gpu.module @empty {
  }
  gpu.module @targeted <#gpu.select_object<1 : i64>> [#nvvm.target<chip = "sm_90">] attributes {tag} {
  }
  gpu.module @kernels {
    memref.global "private" @table : memref<4xf32, 3>
    func.func @twice(%x: f32) -> f32 {
      %table = memref.get_global @table : memref<4xf32, 3>
      %flat = memref.memory_space_cast %table : memref<4xf32, 3> to memref<4xf32>
      %sum = arith.addf %x, %x : f32
      return %sum : f32
    }
    gpu.func @device(%x: f32 {test.tag}) -> (f32 {test.tag}) {
      %y = func.call @twice(%x) : (f32) -> f32
      gpu.return %y : f32
    }
    gpu.func @ids() kernel attributes {known_block_size = array<i32: 32, 2, 1>, known_grid_size = array<i32: 1, 1, 1>} {
      %0 = gpu.thread_id x
      %1 = gpu.block_id y upper_bound 7
      %2 = gpu.block_dim z {tag}
      %3 = gpu.grid_dim x
      %4 = gpu.global_id y
      %5 = gpu.cluster_id x
      %6 = gpu.cluster_dim x
      %7 = gpu.cluster_block_id x
      %8 = gpu.cluster_dim_blocks x
      %9 = gpu.lane_id
      %10 = gpu.lane_id upper_bound 32
      %11 = gpu.subgroup_id : index
      %12 = gpu.num_subgroups upper_bound 4 : index
      %13 = gpu.subgroup_size : index
      gpu.printf "hello\0A"
      gpu.printf "%d %d" {tag}, %0, %1 : index, index
      gpu.return
    }
    gpu.func @exchange(%x: f32, %k: i32, %v: vector<2xf16>) workgroup(%a: memref<4xf32, #gpu.address_space<workgroup>> {llvm.align = 16 : i64}, %b: memref<4xi8, 3>) private(%c: memref<1xf32, #gpu.address_space<private>>) kernel {
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
      gpu.barrier
      %other, %valid = gpu.shuffle xor %x, %k, %k : f32
      %0:2 = gpu.shuffle up %v, %k, %k : vector<2xf16>
      %1:2 = gpu.shuffle down %k, %k, %k : i32
      %2:2 = gpu.shuffle idx %k, %k, %k {tag} : i32
      %3:2 = gpu.rotate %x, 1, 16 : f32
      %4 = gpu.subgroup_broadcast %x, first_active_lane : f32
      %5 = gpu.subgroup_broadcast %x, specific_lane %k : f32
      %6 = gpu.all_reduce add %x {} : (f32) -> f32
      %7 = gpu.all_reduce xor %k uniform {} {tag} : (i32) -> i32
      %8 = gpu.all_reduce %x uniform {
      ^bb0(%left: f32, %right: f32):
        %product = arith.mulf %left, %right : f32
        gpu.yield %product : f32
      } : (f32) -> f32
      %9 = gpu.subgroup_reduce maxnumf %v : (vector<2xf16>) -> vector<2xf16>
      %10 = gpu.subgroup_reduce minui %k uniform cluster(size = 4) : (i32) -> i32
      %11 = gpu.subgroup_reduce add %x cluster(size = 4, stride = 2) : (f32) -> f32
      gpu.return
    }
  }
  func.func @launch(%n: index, %m: index, %k: i32, %x: f32, %v: vector<2xf16>) {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %m, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %m, %sy = %n, %sz = %n) {
      gpu.printf "", %bx, %ty, %gz, %sx : index, index, index, index
      gpu.terminator
    }
    %first = gpu.wait async
    %second = gpu.launch async [%first] clusters(%cx, %cy, %cz) in (%wx = %m, %wy = %m, %wz = %n) blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) dynamic_shared_memory_size %k module(@outlined) function(@body) workgroup(%a: memref<4xf32, 3>) private(%b: memref<2xf32, 5>) {
      gpu.printf "", %cx, %wy : index, index
      gpu.terminator
    } {tag}
    gpu.launch_func @kernels::@ids blocks in (%n, %m, %n) threads in (%m, %n, %n)
    gpu.launch_func <%n : index> @kernels::@ids blocks in (%k, %k, %k) threads in (%k, %k, %k) : i32 {tag}
    %third = gpu.launch_func async [%first, %second] @kernels::@exchange clusters in (%m, %m, %m) blocks in (%n, %n, %n) threads in (%n, %n, %n) dynamic_shared_memory_size %k args(%x : f32, %k : i32, %v : vector<2xf16>)
    gpu.wait [%third]
    gpu.wait
    return
  }
  func.func @memory(%n: index, %k: i32, %x: f32, %host: memref<?xf32>, %any: memref<*xf32>) {
    gpu.set_default_device %k
    gpu.host_register %any : memref<*xf32>
    %start = gpu.wait async
    %plain = gpu.alloc(%n) : memref<?xf32>
    %managed = gpu.alloc host_shared () : memref<4xf32, #gpu.address_space<global>>
    %late, %allocated = gpu.alloc async [%start] (%n) : memref<?xf32, 1>
    gpu.memcpy %plain, %host : memref<?xf32>, memref<?xf32>
    %copied = gpu.memcpy async [%start, %allocated] %late, %host : memref<?xf32, 1>, memref<?xf32> {tag}
    gpu.memset %plain, %x : memref<?xf32>, f32
    %filled = gpu.memset async %plain, %x : memref<?xf32>, f32
    gpu.dealloc %plain : memref<?xf32>
    %freed = gpu.dealloc async [%copied] %late : memref<?xf32, 1>
    gpu.host_unregister %any : memref<*xf32>
    return
  }
  func.func private @token(!gpu.async.token)
}
