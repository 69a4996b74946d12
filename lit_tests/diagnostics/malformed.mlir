// RUN: not ttc-opt %s 2>&1 | filecheck %s

// CHECK-NOT: Traceback
// CHECK: malformed.mlir:7:18: error: %y is used before it is defined
// CHECK-NOT: {{.}}
func.func @forward(%x: tensor<2xf32>) {
  %0 = aten.relu(%y) : tensor<2xf32>
  func.return
}
