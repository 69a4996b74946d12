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
