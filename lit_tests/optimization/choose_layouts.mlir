// RUN: ttc-opt %s -p tt-choose-layouts,tt-legalize-layout,canonicalize | filecheck %s

// The pad needs rows, so the upload and the permute take them too.
// CHECK-LABEL: @rows
func.func @rows(%x: tensor<2x3x4xbf16>) -> !tt.tensor<4x3x3xbf16, row_major, dram> {
  // CHECK-NEXT: tt.from_torch(%x, [2, 3, 4], "bf16", "row_major")
  // CHECK-NEXT: tt.permute
  // CHECK-NEXT: tt.pad
  %0 = tt.from_torch(%x, [2, 3, 4], "bf16") : !tt.tensor<2x3x4xbf16, tile, dram>
  %1 = tt.permute(%0, [2, 1, 0]) : !tt.tensor<4x3x2xbf16, tile, dram>
  %2 = tt.pad(%1, [[1, 0]]) : !tt.tensor<4x3x3xbf16, row_major, dram>
  func.return %2 : !tt.tensor<4x3x3xbf16, row_major, dram>
}

// In tiles, ttnn would convert to rows and back for the first slice, and again for the concat.
// CHECK-LABEL: @roll
func.func @roll(%x: !tt.tensor<8x64xbf16, tile, dram>) -> !tt.tensor<8x64xbf16, tile, dram> {
  // CHECK-NEXT: %[[ROWS:.*]] = tt.to_layout(%x, "row_major")
  // CHECK: tt.concat({{.*}}, -2, layout="row_major")
  // CHECK: tt.to_layout({{.*}}, "tile")
  %0 = tt.slice(%x, [3, 0], [8, 64], [1, 1]) : !tt.tensor<5x64xbf16, tile, dram>
  %1 = tt.concat([%0, %0], -2) : !tt.tensor<10x64xbf16, tile, dram>
  %2 = tt.slice(%1, [0, 0], [8, 64], [1, 1]) : !tt.tensor<8x64xbf16, tile, dram>
  func.return %2 : !tt.tensor<8x64xbf16, tile, dram>
}
