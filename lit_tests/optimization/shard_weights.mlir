// RUN: ttc-opt %s --split-input-file -p tt-configure-kernels,tt-shard-weights | filecheck %s

// One row waits for a large weight.
func.func @forward(%x: !tt.tensor<1x4096xbf16, tile, dram>, %w: tensor<4096x12288xbf16> {tt.weight = "w"}) {
  // CHECK: %1 = tt.to_memory(%x, "l1_width_sharded<8x1, 1x16>")
  // CHECK-NEXT: %2 = tt.to_memory(%0, "dram_width_sharded<12x1, 128x32>")
  // CHECK-NEXT: %3 = tt.banked_linear(%1, %2, columns=8, banks=12, depth=2,
  // CHECK-NEXT: tt.to_memory(%3, "dram")
  %0 = tt.from_torch(%w, [4096, 12288], "bf16") : !tt.tensor<4096x12288xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<1x12288xbf16, tile, dram>
  tt.deallocate(%1)
  func.return
}

// -----

// A small weight does not repay the two moves, and many rows do not wait for theirs.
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
