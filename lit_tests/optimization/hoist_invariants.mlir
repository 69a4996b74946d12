// RUN: ttc-opt %s --split-input-file -p tt-hoist-invariants | filecheck %s

!t = !tt.tensor<2x2xf32, tile, dram>

// What cannot fail leaves the loop, also from a branch.
// CHECK-LABEL: @forward
// CHECK-NEXT: %exp = tt.exp(%x)
// CHECK-NEXT: %sin = tt.sin(%exp)
// CHECK-NEXT: tt.while_loop
// CHECK: tt.add(%h, %sin)
func.func @forward(%p: i1, %x: !t) -> !t {
  %0 = tt.while_loop([%x]) : !t test {
  ^bb0(%a: !t):
    tt.yield([%p])
  } body {
  ^bb0(%h: !t):
    %exp = tt.exp(%x) : !t
    %y = tt.cond(%p) : !t then {
      %sin = tt.sin(%exp) : !t
      %sum = tt.add(%h, %sin) : !t
      tt.yield([%sum])
    } else {
      tt.yield([%h])
    }
    tt.yield([%y])
  }
  func.return %0 : !t
}

// -----

!t = !tt.tensor<2x2xf32, tile, dram>

// A lookup runs only if the loop does.
// CHECK-LABEL: @forward
// CHECK-NEXT: %[[FIRST:.*]] = aten.number("gt", [%n, 0])
// CHECK-NEXT: tt.cond(%[[FIRST]])
// CHECK-NEXT: tt.gather
// CHECK-NEXT: tt.while_loop([%n, %x], entered=true)
// CHECK: } else {
// CHECK-NEXT: tt.yield([%n, %x])
func.func @forward(%n: i64, %x: !t, %index: !tt.tensor<2x2xui32, tile, dram>) -> !t {
  %0, %1 = tt.while_loop([%n, %x]) : i64, !t test {
  ^bb0(%i: i64, %a: !t):
    %p = aten.number("gt", [%i, 0]) : i1
    tt.yield([%p])
  } body {
  ^bb0(%j: i64, %h: !t):
    %found = tt.gather(%x, -1, %index) : !t
    %sum = tt.add(%h, %found) : !t
    %next = aten.number("sub", [%j, 1]) : i64
    tt.yield([%next, %sum])
  }
  func.return %1 : !t
}

// -----

// Each iteration draws its own numbers.
// CHECK-LABEL: @forward
// CHECK-NEXT: tt.map
// CHECK: aten.rand
func.func @forward(%xs: tensor<4xf64>) -> tensor<4x2xf32> {
  %0 = tt.map([%xs]) : tensor<4x2xf32> body {
  ^bb0(%row: tensor<f64>):
    %drawn = aten.rand([2]) {fallback = "random"} : tensor<2xf32>
    tt.yield([%drawn])
  }
  func.return %0 : tensor<4x2xf32>
}

// -----

// An op that runs in PyTorch may fail, as this one does on an index out of range. It stays in the branch that guards it.
// CHECK-LABEL: @forward
// CHECK-NEXT: tt.map
// CHECK: tt.cond
// CHECK-NEXT: aten.take
func.func @forward(%p: i1, %xs: tensor<4x2x2xf32>, %m: tensor<2x2xf32>, %i: tensor<2x2xi64>) -> tensor<4x2x2xf32> {
  %0 = tt.map([%xs]) : tensor<4x2x2xf32> body {
  ^bb0(%row: tensor<2x2xf32>):
    %y = tt.cond(%p) : tensor<2x2xf32> then {
      %taken = aten.take(%m, %i) {fallback = "no lowering"} : tensor<2x2xf32>
      tt.yield([%taken])
    } else {
      tt.yield([%row])
    }
    tt.yield([%y])
  }
  func.return %0 : tensor<4x2x2xf32>
}
