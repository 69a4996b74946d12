// RUN: ttc-opt %s -p tt-fuse-sums | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @shared_key
  func.func @shared_key(%x: !tt.tensor<6x32x40xbf16, tile, dram>, %y: !tt.tensor<6x32x64xbf16, tile, dram>) -> !tt.tensor<2x1x40x64xbf16, tile, dram> {
    // CHECK-NEXT: %[[X:.*]] = tt.reshape(%x, [2, 96, 40])
    // CHECK-NEXT: %[[Y:.*]] = tt.reshape(%y, [2, 96, 64])
    // CHECK-NEXT: tt.matmul(%[[X]], %[[Y]], transpose_a=true)
    // CHECK-NOT: tt.sum
    %0 = tt.matmul(%x, %y, transpose_a=true) : !tt.tensor<6x40x64xbf16, tile, dram>
    %1 = tt.reshape(%0, [2, 3, 40, 64]) : !tt.tensor<2x3x40x64xbf16, tile, dram>
    %2 = tt.sum(%1, [-3]) : !tt.tensor<2x1x40x64xbf16, tile, dram>
    func.return %2 : !tt.tensor<2x1x40x64xbf16, tile, dram>
  }
}
