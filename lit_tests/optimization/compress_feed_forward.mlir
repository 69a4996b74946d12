// RUN: ttc-opt %s -p tt-compress-feed-forward | filecheck %s

!narrow = !tt.tensor<2x4xbf16, tile, dram>
!wide = !tt.tensor<2x8xbf16, tile, dram>
!up = !tt.tensor<4x8xbf16, tile, dram>
!down = !tt.tensor<8x4xbf16, tile, dram>

// The product that widens gets bfloat4, and the one that narrows does not.
// CHECK-LABEL: @block
func.func @block(%x: !narrow, %u: tensor<4x8xbf16> {tt.weight = "u"}, %d: tensor<8x4xbf16> {tt.weight = "d"}) -> !narrow {
  // CHECK: tt.from_torch(%u, [4, 8], "bf4")
  // CHECK: tt.from_torch(%d, [8, 4], "bf16")
  %0 = tt.from_torch(%u, [4, 8], "bf16") : !up
  %1 = tt.linear(%x, %0) : !wide
  %2 = tt.silu(%1) : !wide
  %3 = tt.from_torch(%d, [8, 4], "bf16") : !down
  %4 = tt.linear(%2, %3) : !narrow
  func.return %4 : !narrow
}

// Wide rows that something else reads are no block's own.
// CHECK-LABEL: @shared
func.func @shared(%x: !narrow, %u: tensor<4x8xbf16> {tt.weight = "u"}, %d: tensor<8x4xbf16> {tt.weight = "d"}) -> (!narrow, !wide) {
  // CHECK-NOT: bf4
  %0 = tt.from_torch(%u, [4, 8], "bf16") : !up
  %1 = tt.linear(%x, %0, activation="relu") : !wide
  %2 = tt.from_torch(%d, [8, 4], "bf16") : !down
  %3 = tt.linear(%1, %2) : !narrow
  func.return %3, %1 : !narrow, !wide
}

// Nor is a bottleneck one.
// CHECK-LABEL: @bottleneck
func.func @bottleneck(%x: !wide, %u: tensor<4x8xbf16> {tt.weight = "u"}, %d: tensor<8x4xbf16> {tt.weight = "d"}) -> !wide {
  // CHECK-NOT: bf4
  %0 = tt.from_torch(%d, [8, 4], "bf16") : !down
  %1 = tt.linear(%x, %0, activation="relu") : !narrow
  %2 = tt.from_torch(%u, [4, 8], "bf16") : !up
  %3 = tt.linear(%1, %2) : !wide
  func.return %3 : !wide
}
