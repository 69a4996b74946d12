// RUN: ROUND_TRIP
// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s --check-prefix PYTHON

// CHECK: tt.new_stack() : !tt.stack
// CHECK: tt.has_items(%{{.*}}) : tensor<i1>
// CHECK: tt.pop(%{{.*}}) : !tt.stack, tensor<2xf32>
// CHECK: tt.push(%{{.*}}, %{{.*}}) : !tt.stack

// The items stay on the device.
// PYTHON: pop_0, pop_1 = (carry_0)
// PYTHON: exp_0 = ttnn.exp(pop_1
// PYTHON: push_0 = (carry_1, exp_0)
func.func @forward(%given: !tt.stack) -> !tt.stack {
  %empty = tt.new_stack() : !tt.stack
  %0, %1 = aten.while_loop([%given, %empty]) : !tt.stack, !tt.stack test {
  ^bb0(%from: !tt.stack, %to: !tt.stack):
    %more = tt.has_items(%from) : tensor<i1>
    aten.yield([%more])
  } body {
  ^bb0(%from: !tt.stack, %to: !tt.stack):
    %rest, %x = tt.pop(%from) : !tt.stack, tensor<2xf32>
    %y = aten.exp(%x) : tensor<2xf32>
    %pushed = tt.push(%to, %y) : !tt.stack
    aten.yield([%rest, %pushed])
  }
  func.return %1 : !tt.stack
}
