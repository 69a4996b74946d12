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

// Each sequence has tables of its own.
// CHECK-LABEL: @padded
func.func @padded(%x: !tt.tensor<2x2x5x64xbf16, tile, dram>, %cos: !tt.tensor<2x1x5x64xbf16, tile, dram>, %sin: !tt.tensor<2x1x5x64xbf16, tile, dram>) -> !tt.tensor<2x2x5x64xbf16, tile, dram> {
  // CHECK: tt.rotary({{.*}} : !tt.tensor<1x1x20x64xbf16,
  %first = tt.slice(%x, [0, 0, 0, 0], [2, 2, 5, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x5x32xbf16, tile, dram>
  %second = tt.slice(%x, [0, 0, 0, 32], [2, 2, 5, 64], [1, 1, 1, 1]) : !tt.tensor<2x2x5x32xbf16, tile, dram>
  %0 = tt.neg(%second) : !tt.tensor<2x2x5x32xbf16, tile, dram>
  %1 = tt.concat([%0, %first], -1) : !tt.tensor<2x2x5x64xbf16, tile, dram>
  %2 = tt.multiply(%1, %sin) : !tt.tensor<2x2x5x64xbf16, tile, dram>
  %3 = tt.multiply(%x, %cos) : !tt.tensor<2x2x5x64xbf16, tile, dram>
  %4 = tt.add(%3, %2) : !tt.tensor<2x2x5x64xbf16, tile, dram>
  func.return %4 : !tt.tensor<2x2x5x64xbf16, tile, dram>
}

// For one token, each sequence has a core.
// CHECK-LABEL: @token
func.func @token(%x: !tt.tensor<3x2x1x64xbf16, tile, dram>, %cos: !tt.tensor<3x1x1x64xbf16, tile, dram>, %sin: !tt.tensor<3x1x1x64xbf16, tile, dram>) -> !tt.tensor<3x2x1x64xbf16, tile, dram> {
  // CHECK: tt.decode_rotary({{.*}} : !tt.tensor<1x3x2x64xbf16, tile, l1_height_sharded<3x1, 1x2>>
  %first = tt.slice(%x, [0, 0, 0, 0], [3, 2, 1, 32], [1, 1, 1, 1]) : !tt.tensor<3x2x1x32xbf16, tile, dram>
  %second = tt.slice(%x, [0, 0, 0, 32], [3, 2, 1, 64], [1, 1, 1, 1]) : !tt.tensor<3x2x1x32xbf16, tile, dram>
  %0 = tt.neg(%second) : !tt.tensor<3x2x1x32xbf16, tile, dram>
  %1 = tt.concat([%0, %first], -1) : !tt.tensor<3x2x1x64xbf16, tile, dram>
  %2 = tt.multiply(%1, %sin) : !tt.tensor<3x2x1x64xbf16, tile, dram>
  %3 = tt.multiply(%x, %cos) : !tt.tensor<3x2x1x64xbf16, tile, dram>
  %4 = tt.add(%3, %2) : !tt.tensor<3x2x1x64xbf16, tile, dram>
  func.return %4 : !tt.tensor<3x2x1x64xbf16, tile, dram>
}
