// RUN: ROUND_TRIP

// CHECK: tt.target = #tt.target<wormhole, columns=8, rows=7, l1=1393312, l1_small=0, dram=12872318208>
builtin.module attributes {tt.target = #tt.target<wormhole, rows=7>} {
  // CHECK-NEXT: %s: !tt.tensor<bf16, tile, l1_block_sharded>, %p: !tt.prepared
  func.func @forward(%x: tensor<2x3xf32>, %s: !tt.tensor<bf16, tile, l1_block_sharded>, %p: !tt.prepared) {
    // CHECK-NEXT: %0 = tt.from_torch(%x, [6], "bf16", "row_major", "l1") : !tt.tensor<6xbf16, row_major, l1>
    %0 = tt.from_torch(%x, [6], "bf16", "row_major", "l1") : !tt.tensor<6xbf16, row_major, l1>
    // CHECK-NEXT: %1 = tt.where(%0, -0.0, -inf) : !tt.tensor<6xbf16, tile, l1>
    %1 = tt.where(%0, -0.0, -inf) : !tt.tensor<6xbf16, tile, l1>
    // CHECK-NEXT: %2 = tt.layer_norm(%1, bias=%1, epsilon=1.0e-05) : !tt.tensor<6xbf16, tile, l1>
    %2 = tt.layer_norm(%1, epsilon=1.0e-05, bias=%1) : !tt.tensor<6xbf16, tile, l1>
    // CHECK-NEXT: tt.deallocate(%1)
    tt.deallocate(%1)
    func.return
  }
}
