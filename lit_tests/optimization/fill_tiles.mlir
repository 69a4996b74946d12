// RUN: ttc-opt %s -p tt-fill-tiles | filecheck %s

// CHECK-LABEL: @column
func.func @column(%x: tensor<65536x1x1xf32>) -> tensor<65536x1x1xf32> {
  // CHECK: %[[DENSE:.*]] = tt.reshape({{.*}}, [256, 256])
  // CHECK-NEXT: %[[EXP:.*]] = tt.exp(%[[DENSE]])
  // CHECK-NEXT: tt.add(%[[EXP]], 1.0) : !tt.tensor<256x256xf32
  %0 = tt.from_torch(%x, [65536, 1, 1], "f32") : !tt.tensor<65536x1x1xf32, tile, dram>
  %1 = tt.exp(%0) : !tt.tensor<65536x1x1xf32, tile, dram>
  %2 = tt.add(%1, 1.0) : !tt.tensor<65536x1x1xf32, tile, dram>
  %3 = tt.to_torch(%2, [65536, 1, 1], "f32") : tensor<65536x1x1xf32>
  func.return %3 : tensor<65536x1x1xf32>
}

// Two reshapes would take longer than the op.
// CHECK-LABEL: @not_worth_it
func.func @not_worth_it(%x: !tt.tensor<1x65536xf32, tile, dram>) -> !tt.tensor<1x65536xf32, tile, dram> {
  // CHECK-NEXT: tt.exp(%x)
  %0 = tt.exp(%x) : !tt.tensor<1x65536xf32, tile, dram>
  func.return %0 : !tt.tensor<1x65536xf32, tile, dram>
}
