// RUN: ttc-opt %s -p tt-fold-constants | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%x: tensor<2x3xf32>, %w: tensor<2x3xf32> {tt.weight = "w"}) -> !tt.tensor<3x2xf32, tile, dram> {
  // CHECK: tt.permute(%0, [1, 0])
  // CHECK-NEXT: %[[HOST:.*]] = aten.permute(%w, [1, 0]) {once}
  // CHECK-NEXT: tt.from_torch(%[[HOST]], [3, 2], "f32")
  %0 = tt.from_torch(%x, [2, 3], "f32") : !tt.tensor<2x3xf32, tile, dram>
  %1 = tt.permute(%0, [1, 0]) : !tt.tensor<3x2xf32, tile, dram>
  %2 = tt.from_torch(%w, [2, 3], "f32") : !tt.tensor<2x3xf32, tile, dram>
  %3 = tt.permute(%2, [1, 0]) : !tt.tensor<3x2xf32, tile, dram>
  %4 = tt.add(%1, %3) : !tt.tensor<3x2xf32, tile, dram>
  func.return %4 : !tt.tensor<3x2xf32, tile, dram>
}
