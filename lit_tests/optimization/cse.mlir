// RUN: ttc-opt %s --split-input-file -p cse | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%x: tensor<2xf32>) -> tensor<10xf32> {
  // CHECK: aten.cat([%a, %a, %c, %d, %e])
  %a = aten.mul.Tensor(%x, 0.0) : tensor<2xf32>
  %b = aten.mul.Tensor(%x, 0.0) : tensor<2xf32>
  %c = aten.mul.Tensor(%x, -0.0) : tensor<2xf32>
  %d = aten.rand([2]) : tensor<2xf32>
  %e = aten.rand([2]) : tensor<2xf32>
  %0 = aten.cat([%a, %b, %c, %d, %e]) : tensor<10xf32>
  func.return %0 : tensor<10xf32>
}

// -----

// A region reuses what ran before it, but not what its sibling has.
func.func @forward(%p: i1, %x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %outer = aten.exp(%x) : tensor<2xf32>
  // CHECK: aten.cond
  // CHECK-NEXT: aten.sin(%outer)
  // CHECK: else
  // CHECK-NEXT: aten.sin(%outer)
  %0 = aten.cond(%p) : tensor<2xf32> then {
    %inner = aten.exp(%x) : tensor<2xf32>
    %a = aten.sin(%inner) : tensor<2xf32>
    aten.yield([%a])
  } else {
    %b = aten.sin(%outer) : tensor<2xf32>
    aten.yield([%b])
  }
  func.return %0, %outer : tensor<2xf32>, tensor<2xf32>
}

// -----

// A check that has passed need not be made again.
func.func @forward(%i: tensor<2xi64>) {
  // CHECK: tt.check_indices(%i, 0, 5)
  // CHECK-NEXT: tt.check_indices(%i, 0, 4)
  // CHECK-NEXT: func.return
  tt.check_indices(%i, 0, 5)
  tt.check_indices(%i, 0, 5)
  tt.check_indices(%i, 0, 4)
  func.return
}
