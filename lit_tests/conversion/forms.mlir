// RUN: ttc-opt %s -p 'aten-to-ttnn{precision=bfloat8}' --split-input-file | filecheck %s

// Filters lie as a matrix, and so does what is made of them, so no permute is left. No precision narrows what is trained.
// CHECK-LABEL: func.func @forward
// CHECK-SAME:  !tt.tensor<36x8xf32, tile, dram>
// CHECK-NOT:   tt.permute
// CHECK:       func.return {{.*}} : !tt.tensor<36x8xf32, tile, dram>
func.func @forward(%w: tensor<8x4x3x3xf32> {tt.on_device, tt.role = "trained", tt.steps = [[[36, 8], [0, 1]], [[3, 3, 4, 8], [3, 2, 0, 1]]]})
    -> (tensor<8x4x3x3xf32> {tt.on_device, tt.role = "trained", tt.steps = [[[36, 8], [0, 1]], [[3, 3, 4, 8], [3, 2, 0, 1]]]}) {
  %0 = aten.neg(%w) : tensor<8x4x3x3xf32>
  func.return %0 : tensor<8x4x3x3xf32>
}

// -----

// A frozen matrix that is only multiplied by becomes a block float, and is read as it lies.
// CHECK-LABEL: func.func @forward
// CHECK-SAME:  %w: !tt.tensor<96x64xbf8, tile, dram>
// CHECK:       tt.linear({{.*}}, %w, {{.*}}transpose_b=true
func.func @forward(%x: tensor<32x64xbf16>, %w: tensor<96x64xbf16> {tt.on_device, tt.role = "frozen_matrix"}) -> tensor<32x96xbf16> {
  %0 = aten.linear(%x, %w) : tensor<32x96xbf16>
  func.return %0 : tensor<32x96xbf16>
}
