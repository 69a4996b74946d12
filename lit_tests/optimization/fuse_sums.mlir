// RUN: ttc-opt %s -p tt-fuse-sums | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @long_columns
  func.func @long_columns(%x: !tt.tensor<1024x768xbf16, tile, dram>) -> !tt.tensor<1x768xbf16, tile, dram> {
    // CHECK: %[[ONES:.*]] = tt.from_torch({{.*}} : !tt.tensor<1x1024xbf16, tile, dram>
    // CHECK-NEXT: tt.matmul(%[[ONES]], %x)
    // CHECK-NEXT: func.return
    %0 = tt.sum(%x, [-2]) : !tt.tensor<1x768xbf16, tile, dram>
    func.return %0 : !tt.tensor<1x768xbf16, tile, dram>
  }

  // One core would do all of this product.
  // CHECK-LABEL: @few_columns
  func.func @few_columns(%x: !tt.tensor<65536x32xbf16, tile, dram>) -> !tt.tensor<1x32xbf16, tile, dram> {
    // CHECK-NEXT: tt.sum(%x, [-2])
    %0 = tt.sum(%x, [-2]) : !tt.tensor<1x32xbf16, tile, dram>
    func.return %0 : !tt.tensor<1x32xbf16, tile, dram>
  }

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
