// RUN: ttc-opt %s -p tt-legalize-layout | filecheck %s

// A reshape takes either layout.
// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<2x3xf32, tile, dram>) -> !tt.tensor<8xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.to_layout(%x, "row_major")
  // CHECK-NEXT: %1 = tt.pad(%0,
  // CHECK-NEXT: %2 = tt.reshape(%1, [8])
  // CHECK-NEXT: %3 = tt.to_layout(%2, "tile")
  // CHECK-NEXT: tt.exp(%3)
  %0 = tt.pad(%x, [[1, 0]]) : !tt.tensor<2x4xf32, row_major, dram>
  %1 = tt.reshape(%0, [8]) : !tt.tensor<8xf32, row_major, dram>
  %2 = tt.exp(%1) : !tt.tensor<8xf32, tile, dram>
  func.return %2 : !tt.tensor<8xf32, tile, dram>
}
