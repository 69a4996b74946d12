// RUN: ttc-opt %s --split-input-file -p tt-configure-kernels,tt-plan-memory,tt-legalize-memory,tt-verify-legal | filecheck %s

!narrow = !tt.tensor<1000x768xbf16, tile, dram>
!wide = !tt.tensor<1000x3072xbf16, tile, dram>

// A feed-forward block stays in shards, from one product to the next. The last row of cores has a tile that is not full.
func.func @forward(%x: !narrow, %in: !tt.tensor<768x768xbf16, tile, dram>, %up: !tt.tensor<768x3072xbf16, tile, dram>, %down: !tt.tensor<3072x768xbf16, tile, dram>) -> !narrow {
  // CHECK: tt.linear(%x, {{.*}} : !tt.tensor<1000x768xbf16, tile, l1_block_sharded<8x8, 4x3>>
  // CHECK-NEXT: tt.layer_norm({{.*}} : !tt.tensor<1000x768xbf16, tile, l1_block_sharded<8x8, 4x3>>
  // CHECK-NEXT: tt.linear({{.*}} input_shards="l1_block_sharded<8x8, 4x3>", {{.*}} l1_block_sharded<8x8, 4x12>>
  // CHECK-NEXT: tt.linear({{.*}} input_shards="l1_block_sharded<8x8, 4x12>", {{.*}} l1_block_sharded<8x8, 4x3>>
  // CHECK-NEXT: tt.add({{.*}} : !tt.tensor<1000x768xbf16, tile, l1_block_sharded<8x8, 4x3>>
  // CHECK-NEXT: tt.linear({{.*}} : !tt.tensor<1000x768xbf16, tile, dram>
  %0 = tt.linear(%x, %in) : !narrow
  %1 = tt.layer_norm(%0, epsilon=1.0e-05) : !narrow
  %2 = tt.linear(%1, %up) : !wide
  %3 = tt.linear(%2, %down) : !narrow
  %4 = tt.add(%3, %0) : !narrow
  %5 = tt.linear(%4, %in) : !narrow
  func.return %5 : !narrow
}

// -----

!narrow = !tt.tensor<1000x768xbf16, tile, dram>

// The shards follow the device's grid.
builtin.module attributes {tt.target = #tt.target<wormhole, rows=7>} {
  func.func @forward(%x: !narrow, %w: !tt.tensor<768x768xbf16, tile, dram>) -> !narrow {
    // CHECK: tt.linear(%x, {{.*}} l1_block_sharded<8x7, 5x3>>
    %0 = tt.linear(%x, %w) : !narrow
    %1 = tt.layer_norm(%0, epsilon=1.0e-05) : !narrow
    %2 = tt.linear(%1, %w) : !narrow
    func.return %2 : !narrow
  }
}
