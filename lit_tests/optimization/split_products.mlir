// RUN: ttc-opt %s -p tt-split-products | filecheck %s

!x = !tt.tensor<4x8xbf16, tile, dram>
!wide = !tt.tensor<4x16xbf16, tile, dram>

// CHECK-LABEL: @halves
func.func @halves(%x: !x, %w: tensor<8x16xbf16> {tt.weight = "w"}) -> (!x, !x) {
  // CHECK: %[[LEFT:.*]] = tt.slice(%[[W:.*]], [0, 0], [8, 8], [1, 1])
  // CHECK-NEXT: tt.linear(%x, %[[LEFT]])
  // CHECK-NEXT: %[[RIGHT:.*]] = tt.slice(%[[W]], [0, 8], [8, 16], [1, 1])
  // CHECK-NEXT: tt.linear(%x, %[[RIGHT]])
  // CHECK-NEXT: func.return
  %0 = tt.from_torch(%w, [8, 16], "bf16") : !tt.tensor<8x16xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !wide
  %2 = tt.slice(%1, [0, 0], [4, 8], [1, 1]) : !x
  %3 = tt.slice(%1, [0, 8], [4, 16], [1, 1]) : !x
  func.return %2, %3 : !x, !x
}

// CHECK-LABEL: @also_whole
func.func @also_whole(%x: !x, %w: tensor<8x16xbf16> {tt.weight = "w"}) -> (!x, !wide) {
  // CHECK: %[[WHOLE:.*]] = tt.linear(
  // CHECK-NEXT: tt.slice(%[[WHOLE]]
  %0 = tt.from_torch(%w, [8, 16], "bf16") : !tt.tensor<8x16xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !wide
  %2 = tt.slice(%1, [0, 0], [4, 8], [1, 1]) : !x
  func.return %2, %1 : !x, !wide
}
