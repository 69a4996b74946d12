// RUN: ttc-opt %s -p tt-keep-channels-last,canonicalize | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%rows: !tt.tensor<1x1x16x8xf32, tile, dram>) -> !tt.tensor<1x1x16x8xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.relu(%rows)
  // CHECK-NEXT: %1 = tt.add(%0, %rows)
  // CHECK-NEXT: func.return %1
  %0 = tt.reshape(%rows, [1, 4, 4, 8]) : !tt.tensor<1x4x4x8xf32, tile, dram>
  %1 = tt.permute(%0, [0, 3, 1, 2]) : !tt.tensor<1x8x4x4xf32, tile, dram>
  %2 = tt.relu(%1) : !tt.tensor<1x8x4x4xf32, tile, dram>
  %3 = tt.add(%2, %1) : !tt.tensor<1x8x4x4xf32, tile, dram>
  %4 = tt.permute(%3, [0, 2, 3, 1]) : !tt.tensor<1x4x4x8xf32, tile, dram>
  %5 = tt.reshape(%4, [1, 1, 16, 8]) : !tt.tensor<1x1x16x8xf32, tile, dram>
  func.return %5 : !tt.tensor<1x1x16x8xf32, tile, dram>
}
