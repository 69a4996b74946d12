// RUN: ttc-opt %s --split-input-file -p tt-configure-kernels,tt-shard-weights | filecheck %s

// One row waits for a large weight.
func.func @forward(%x: !tt.tensor<1x4096xbf16, tile, dram>, %w: tensor<4096x12288xbf16> {tt.weight = "w"}) {
  // CHECK: %1 = tt.to_memory(%0, "dram_width_sharded<12x1, 128x32>")
  // CHECK-NEXT: %2 = tt.to_memory(%x, "l1_width_sharded<8x1, 1x16>")
  // CHECK-NEXT: %3 = tt.banked_linear(%2, %1, columns=8, banks=12, depth=2,
  // CHECK-NEXT: tt.to_memory(%3, "dram")
  %0 = tt.from_torch(%w, [4096, 12288], "bf16") : !tt.tensor<4096x12288xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<1x12288xbf16, tile, dram>
  tt.deallocate(%1)
  func.return
}

// -----

// A small weight does not repay the moves, and many rows do not wait for theirs.
func.func @forward(%x: !tt.tensor<1x768xbf16, tile, dram>, %y: !tt.tensor<64x4096xbf16, tile, dram>, %v: tensor<768x768xbf16> {tt.weight = "v"}, %w: tensor<4096x12288xbf16> {tt.weight = "w"}) {
  // CHECK: tt.linear(%x, %0,
  // CHECK: tt.linear(%y, %2,
  %0 = tt.from_torch(%v, [768, 768], "bf16") : !tt.tensor<768x768xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<1x768xbf16, tile, dram>
  %2 = tt.from_torch(%w, [4096, 12288], "bf16") : !tt.tensor<4096x12288xbf16, tile, dram>
  %3 = tt.linear(%y, %2) : !tt.tensor<64x12288xbf16, tile, dram>
  tt.deallocate(%1)
  tt.deallocate(%3)
  func.return
}

// -----

// A residual that was fused as a bias does not lie over the banks, so it is added afterwards.
func.func @forward(%x: !tt.tensor<1x12288xbf16, tile, dram>, %residual: !tt.tensor<4096xbf16, tile, dram>, %w: tensor<12288x4096xbf16> {tt.weight = "w"}) {
  // CHECK: tt.banked_linear(%2, %1, columns=8
  // CHECK: tt.add(%{{.*}}, %residual)
  %0 = tt.from_torch(%w, [12288, 4096], "bf16") : !tt.tensor<12288x4096xbf16, tile, dram>
  %1 = tt.linear(%x, %0, bias=%residual) : !tt.tensor<1x4096xbf16, tile, dram>
  tt.deallocate(%1)
  func.return
}

// -----

// Beside this cache, DRAM has no room for two forms of a weight. So many rows read the form that one row would.
func.func @forward(%x: !tt.tensor<128x4096xbf16, tile, dram>, %cache: !tt.tensor<80x8x65536x128xbf16, tile, dram> {tt.updated}, %w: tensor<4096x12288xbf16> {tt.weight = "w"}) {
  // CHECK: %1 = tt.to_memory(%0, "dram_width_sharded<12x1, 128x32>")
  // CHECK-NEXT: tt.linear(%x, %1, multicast="both", per_core=[1, 48], block=[1, 48, {{.*}} banks=12
  %0 = tt.from_torch(%w, [4096, 12288], "bf16") : !tt.tensor<4096x12288xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<128x12288xbf16, tile, dram>
  tt.deallocate(%1)
  func.return
}
