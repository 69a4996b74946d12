// RUN: not ttc-opt %s 2>&1 | filecheck %s

// CHECK: stack.mlir:5:3: error: tt.push: must stand directly in a loop
func.func @forward(%stack: !tt.stack, %x: tensor<2xf32>) -> !tt.stack {
  %0 = tt.push(%stack, %x) : !tt.stack
  func.return %0 : !tt.stack
}
