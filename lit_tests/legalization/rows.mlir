// RUN: ttc-opt %s -p tt-legalize-rows | filecheck %s

// The tiles are cut out first, and then the columns. The last part is padded, so that whole tiles are joined.
// CHECK-LABEL: @slice
func.func @slice(%x: !tt.tensor<2x150000xf32, tile, dram>) -> !tt.tensor<2x149991xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.slice(%x, [0, 0], [2, 104457],
  // CHECK-NEXT: %[[FIRST:.*]] = tt.slice(%0, [0, 9], [2, 104457],
  // CHECK: tt.pad({{.*}}[0, 25]
  // CHECK: %[[JOINED:.*]] = tt.concat([%[[FIRST]], {{.*}} : !tt.tensor<2x150016xf32
  // CHECK-NEXT: tt.slice(%[[JOINED]], [0, 0], [2, 149991],
  %0 = tt.slice(%x, [0, 9], [2, 150000], [1, 1]) : !tt.tensor<2x149991xf32, tile, dram>
  func.return %0 : !tt.tensor<2x149991xf32, tile, dram>
}

// CHECK-LABEL: @concat
func.func @concat(%x: !tt.tensor<2x160000xf32, tile, dram>) -> !tt.tensor<4x160000xf32, tile, dram> {
  // CHECK: %[[LEFT:.*]] = tt.concat({{.*}}, -2) : !tt.tensor<4x104448xf32
  // CHECK: %[[RIGHT:.*]] = tt.concat({{.*}}, -2) : !tt.tensor<4x55552xf32
  // CHECK-NEXT: tt.concat([%[[LEFT]], %[[RIGHT]]], -1)
  %0 = tt.concat([%x, %x], -2) : !tt.tensor<4x160000xf32, tile, dram>
  func.return %0 : !tt.tensor<4x160000xf32, tile, dram>
}

// CHECK-LABEL: @whole_tiles_stay
func.func @whole_tiles_stay(%x: !tt.tensor<2x160000xf32, tile, dram>) -> !tt.tensor<2x320000xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.concat([%x, %x], -1)
  // CHECK-NEXT: func.return %0
  %0 = tt.concat([%x, %x], -1) : !tt.tensor<2x320000xf32, tile, dram>
  func.return %0 : !tt.tensor<2x320000xf32, tile, dram>
}
