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

// Sound has one dimension of pixels. A slice of its channels is one of the rows' columns.
// CHECK-LABEL: @sound
func.func @sound(%x: !tt.tensor<1x1x20x8xbf16, tile, dram>) -> !tt.tensor<2x4x10xbf16, tile, dram> {
  // CHECK-NEXT: %[[PART:.*]] = tt.slice(%x, [0, 0, 0, 4], [1, 1, 20, 8], [1, 1, 1, 1])
  // CHECK-NEXT: tt.exp(%[[PART]])
  // CHECK-NEXT: tt.reshape({{.*}}, [2, 10, 4])
  // CHECK-NEXT: tt.permute({{.*}}, [0, 2, 1])
  %0 = tt.reshape(%x, [2, 1, 10, 8]) : !tt.tensor<2x1x10x8xbf16, tile, dram>
  %1 = tt.permute(%0, [0, 3, 1, 2]) : !tt.tensor<2x8x1x10xbf16, tile, dram>
  %2 = tt.reshape(%1, [2, 8, 10]) : !tt.tensor<2x8x10xbf16, tile, dram>
  %3 = tt.slice(%2, [0, 4, 0], [2, 8, 10], [1, 1, 1]) : !tt.tensor<2x4x10xbf16, tile, dram>
  %4 = tt.exp(%3) : !tt.tensor<2x4x10xbf16, tile, dram>
  func.return %4 : !tt.tensor<2x4x10xbf16, tile, dram>
}

// One pixel that is repeated over an image gets its channels last first.
func.func @spread(%x: !tt.tensor<2x8x1x1xbf16, tile, dram>) -> !tt.tensor<2x3x4x8xbf16, tile, dram> {
  %image = tt.repeat(%x, [1, 1, 3, 4]) : !tt.tensor<2x8x3x4xbf16, tile, dram>
  %y = tt.permute(%image, [0, 2, 3, 1]) : !tt.tensor<2x3x4x8xbf16, tile, dram>
  func.return %y : !tt.tensor<2x3x4x8xbf16, tile, dram>
}
// CHECK-LABEL: @spread(
// CHECK-NEXT: %[[PIXEL:.*]] = tt.reshape(%x, [2, 1, 1, 8])
// CHECK-NEXT: tt.repeat(%[[PIXEL]], [1, 1, 12, 1])
// CHECK-NOT: tt.permute
