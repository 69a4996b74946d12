// RUN: ttc-opt %s -p tt-legalize-rank | filecheck %s

// CHECK-LABEL: @too_low
func.func @too_low(%x: !tt.tensor<9xf32, tile, dram>, %i: !tt.tensor<2xui32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.reshape(%x, [1, 9])
  // CHECK-NEXT: %1 = tt.reshape(%i, [1, 2])
  // CHECK-NEXT: %2 = tt.gather(%0, -1, %1)
  // CHECK-NEXT: tt.reshape(%2, [2])
  %0 = tt.gather(%x, -1, %i) : !tt.tensor<2xf32, tile, dram>
  func.return %0 : !tt.tensor<2xf32, tile, dram>
}

// CHECK-LABEL: @too_high
func.func @too_high(%x: !tt.tensor<2x3x4x5x6xf32, row_major, dram>) -> !tt.tensor<2x3x4x5x7xf32, row_major, dram> {
  // CHECK-NEXT: %0 = tt.reshape(%x, [6, 4, 5, 6])
  // CHECK-NEXT: %1 = tt.pad(%0,
  // CHECK-NEXT: tt.reshape(%1, [2, 3, 4, 5, 7])
  %0 = tt.pad(%x, [[1, 0]]) : !tt.tensor<2x3x4x5x7xf32, row_major, dram>
  func.return %0 : !tt.tensor<2x3x4x5x7xf32, row_major, dram>
}
