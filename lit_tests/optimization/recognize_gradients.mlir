// RUN: ttc-opt %s -p aten-recognize | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @transposed_weight
  func.func @transposed_weight(%dy: tensor<4x8xf32>, %w: tensor<6x8xf32>) -> tensor<4x6xf32> {
    // CHECK-NEXT: aten.linear(%dy, %w)
    %0 = aten.permute(%w, [1, 0]) : tensor<8x6xf32>
    %1 = aten.mm(%dy, %0) : tensor<4x6xf32>
    func.return %1 : tensor<4x6xf32>
  }

  // CHECK-LABEL: @slices
  func.func @slices(%left: tensor<2x3xf32>, %right: tensor<2x5xf32>) -> (tensor<2x8xf32>, tensor<2x8xf32>) {
    %zeros = aten.full([2, 8], 0, dtype=torch.float32) : tensor<2x8xf32>
    // CHECK: aten.cat([%left, %right], 1)
    %0 = aten.slice_scatter(%zeros, %right, dim=1, start=3, end=8) : tensor<2x8xf32>
    %1 = aten.slice_scatter(%zeros, %left, dim=1, start=0, end=3) : tensor<2x8xf32>
    %2 = aten.add.Tensor(%0, %1) : tensor<2x8xf32>
    // These overlap.
    // CHECK: aten.add.Tensor
    %3 = aten.slice_scatter(%zeros, %right, dim=1, start=2, end=7) : tensor<2x8xf32>
    %4 = aten.slice_scatter(%zeros, %left, dim=1, start=0, end=3) : tensor<2x8xf32>
    %5 = aten.add.Tensor(%3, %4) : tensor<2x8xf32>
    func.return %2, %5 : tensor<2x8xf32>, tensor<2x8xf32>
  }

  // CHECK-LABEL: @mean_of_squares
  func.func @mean_of_squares(%dy: tensor<2x1xf32>, %x: tensor<2x8xf32>) -> tensor<2x8xf32> {
    // CHECK-NEXT: %[[SCALED:.*]] = aten.mul.Tensor(%dy, 2.5{{.*}}) : tensor<2x1xf32>
    // CHECK-NEXT: aten.mul.Tensor(%[[SCALED]], %x)
    // CHECK-NEXT: func.return
    %0 = aten.expand(%dy, [2, 8]) : tensor<2x8xf32>
    %1 = aten.div.Scalar(%0, 0.8) : tensor<2x8xf32>
    %2 = aten.pow.Tensor_Scalar(%x, 1.0) : tensor<2x8xf32>
    %3 = aten.mul.Scalar(%2, 2.0) : tensor<2x8xf32>
    %4 = aten.mul.Tensor(%1, %3) : tensor<2x8xf32>
    func.return %4 : tensor<2x8xf32>
  }
}
