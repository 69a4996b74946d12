// RUN: ttc-opt %s -p tt-spread-long-rows | filecheck %s

// CHECK-LABEL: @rows_become_columns
func.func @rows_become_columns(%x: !tt.tensor<32x40960xbf16, tile, dram>) -> !tt.tensor<32x1xbf16, tile, dram> {
  // CHECK-NEXT: %0 = tt.permute(%x, [1, 0])
  // CHECK-NEXT: %1 = tt.sum(%0, [-2])
  // CHECK-NEXT: tt.permute(%1, [1, 0])
  %0 = tt.sum(%x, [-1]) : !tt.tensor<32x1xbf16, tile, dram>
  func.return %0 : !tt.tensor<32x1xbf16, tile, dram>
}

// CHECK-LABEL: @one_row_becomes_a_matrix
func.func @one_row_becomes_a_matrix(%x: !tt.tensor<1x262144xf32, tile, dram>) -> !tt.tensor<1x262144xf32, tile, dram> {
  // CHECK-NEXT: tt.reshape(%x, [1, 512, 512])
  // CHECK: tt.mean({{.*}}, [-2, -1])
  // CHECK: tt.rsqrt
  // CHECK-NOT: tt.rms_norm
  %0 = tt.rms_norm(%x, epsilon=1.0) : !tt.tensor<1x262144xf32, tile, dram>
  func.return %0 : !tt.tensor<1x262144xf32, tile, dram>
}

// CHECK-LABEL: @softmax_in_float32
func.func @softmax_in_float32(%x: !tt.tensor<32x50257xbf16, tile, dram>) -> !tt.tensor<32x50257xbf16, tile, dram> {
  // CHECK: tt.max({{.*}}, [-2])
  // CHECK: tt.exp({{.*}}xf32
  // CHECK: tt.sum({{.*}}, [-2])
  // CHECK: tt.divide
  %0 = tt.softmax(%x, -1) : !tt.tensor<32x50257xbf16, tile, dram>
  func.return %0 : !tt.tensor<32x50257xbf16, tile, dram>
}

// CHECK-LABEL: @a_norm_in_shards_stays
func.func @a_norm_in_shards_stays(%x: !tt.tensor<64x8192xbf16, tile, dram>) -> !tt.tensor<64x8192xbf16, tile, dram> {
  // CHECK-NEXT: tt.layer_norm(%x,
  %0 = tt.layer_norm(%x, epsilon=1.0) : !tt.tensor<64x8192xbf16, tile, dram>
  func.return %0 : !tt.tensor<64x8192xbf16, tile, dram>
}
