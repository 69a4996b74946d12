// RUN: ttc-opt %s -p tt-add-in-products | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @total
  func.func @total(%x: !tt.tensor<256x64xbf16, tile, dram>, %w: !tt.tensor<64x256xbf16, tile, dram>, %total: !tt.tensor<256x256xbf16, tile, dram>) -> !tt.tensor<256x256xbf16, tile, dram> {
    // CHECK: %[[ONES:.*]] = tt.from_torch({{.*}} : !tt.tensor<1x256xbf16, tile, dram>
    // CHECK-NEXT: tt.addmm(%x, %w, 1.0, %total, %[[ONES]])
    // CHECK-NEXT: func.return
    %0 = tt.linear(%x, %w) : !tt.tensor<256x256xbf16, tile, dram>
    %1 = tt.add(%0, %total) : !tt.tensor<256x256xbf16, tile, dram>
    func.return %1 : !tt.tensor<256x256xbf16, tile, dram>
  }

  // The kernel would sum over the padding.
  // CHECK-LABEL: @part_of_a_tile
  func.func @part_of_a_tile(%x: !tt.tensor<256x40xbf16, tile, dram>, %w: !tt.tensor<40x256xbf16, tile, dram>, %total: !tt.tensor<256x256xbf16, tile, dram>) -> !tt.tensor<256x256xbf16, tile, dram> {
    // CHECK-NEXT: tt.linear
    // CHECK-NEXT: tt.add(
    %0 = tt.linear(%x, %w) : !tt.tensor<256x256xbf16, tile, dram>
    %1 = tt.add(%0, %total) : !tt.tensor<256x256xbf16, tile, dram>
    func.return %1 : !tt.tensor<256x256xbf16, tile, dram>
  }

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
}
