// RUN: ttc-opt %s -p tt-sink-movement | filecheck %s

// CHECK-LABEL: @cancels
func.func @cancels(%x: !tt.tensor<2x4xbf16, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK-NEXT: %0 = tt.exp(%x)
  // CHECK-NEXT: func.return %0
  %0 = tt.permute(%x, [1, 0]) : !tt.tensor<4x2xbf16, tile, dram>
  %1 = tt.exp(%0) : !tt.tensor<4x2xbf16, tile, dram>
  %2 = tt.permute(%1, [1, 0]) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %2 : !tt.tensor<2x4xbf16, tile, dram>
}

// CHECK-LABEL: @into_the_weight
func.func @into_the_weight(%x: !tt.tensor<2x3x4xbf16, tile, dram>, %w: tensor<12x4xbf16> {tt.weight = "w"}) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK-NOT: tt.permute(%x
  // CHECK: tt.reshape(%x, [2, 12])
  %weight = tt.from_torch(%w, [12, 4], "bf16") : !tt.tensor<12x4xbf16, tile, dram>
  %0 = tt.permute(%x, [0, 2, 1]) : !tt.tensor<2x4x3xbf16, tile, dram>
  %1 = tt.reshape(%0, [2, 12]) : !tt.tensor<2x12xbf16, tile, dram>
  %2 = tt.linear(%1, %weight) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %2 : !tt.tensor<2x4xbf16, tile, dram>
}
