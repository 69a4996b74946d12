// RUN: ttc-opt %s --verify-diagnostics

func.func @forward(%stack: !tt.stack, %x: tensor<2xf32>) -> !tt.stack {
  // expected-error @below {{tt.push: must stand directly in a loop}}
  %0 = tt.push(%stack, %x) : !tt.stack
  func.return %0 : !tt.stack
}
