// RUN: ttc-opt %s -p tt-fuse-rotary | filecheck %s

// CHECK-LABEL: @rotary
func.func @rotary(%x: !tt.tensor<1x2x5x64xbf16, tile, dram>, %cos: !tt.tensor<1x1x5x64xbf16, tile, dram>, %sin: !tt.tensor<1x1x5x64xbf16, tile, dram>) -> !tt.tensor<1x2x5x64xbf16, tile, dram> {
  // CHECK-NEXT: tt.rotary(%x, %cos, %sin)
  // CHECK-NEXT: func.return
  %first = tt.slice(%x, [0, 0, 0, 0], [1, 2, 5, 32], [1, 1, 1, 1]) : !tt.tensor<1x2x5x32xbf16, tile, dram>
  %second = tt.slice(%x, [0, 0, 0, 32], [1, 2, 5, 64], [1, 1, 1, 1]) : !tt.tensor<1x2x5x32xbf16, tile, dram>
  %0 = tt.neg(%second) : !tt.tensor<1x2x5x32xbf16, tile, dram>
  %1 = tt.concat([%0, %first], -1) : !tt.tensor<1x2x5x64xbf16, tile, dram>
  %2 = tt.multiply(%1, %sin) : !tt.tensor<1x2x5x64xbf16, tile, dram>
  %3 = tt.multiply(%x, %cos) : !tt.tensor<1x2x5x64xbf16, tile, dram>
  %4 = tt.add(%3, %2) : !tt.tensor<1x2x5x64xbf16, tile, dram>
  func.return %4 : !tt.tensor<1x2x5x64xbf16, tile, dram>
}
