// RUN: ttc-opt %s --split-input-file -p tt-insert-deallocations | filecheck %s

// Arguments and results are the caller's.
// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: %base = tt.exp(%x)
  // CHECK-NEXT: %view = tt.reshape(%base,
  // CHECK-NEXT: tt.deallocate(%base)
  // CHECK-NEXT: %y = tt.sin(%view)
  // CHECK-NEXT: tt.deallocate(%view)
  // CHECK-NEXT: %z = tt.reshape(%y,
  // CHECK-NEXT: tt.deallocate(%y)
  // CHECK-NEXT: func.return
  %base = tt.exp(%x) : !tt.tensor<2xf32, tile, dram>
  %view = tt.reshape(%base, [1, 2]) : !tt.tensor<1x2xf32, tile, dram>
  %y = tt.sin(%view) : !tt.tensor<1x2xf32, tile, dram>
  %z = tt.reshape(%y, [2]) : !tt.tensor<2xf32, tile, dram>
  func.return %z : !tt.tensor<2xf32, tile, dram>
}

// -----

!t = !tt.tensor<2xf32, tile, dram>

// What a loop uses outlives it.
// CHECK-LABEL: @forward
func.func @forward(%p: i1, %x: !t) -> !t {
  %first = tt.exp(%x) : !t
  %captured = tt.sin(%x) : !t
  %y = tt.while_loop([%first]) : !t test {
  ^bb0(%a: !t):
    tt.yield([%p])
  } body {
  ^bb0(%h: !t):
    // CHECK: %sum = tt.add(%h, %captured)
    // CHECK-NEXT: tt.deallocate(%h)
    // CHECK-NEXT: %next = tt.cos(%sum)
    // CHECK-NEXT: tt.deallocate(%sum)
    // CHECK-NEXT: tt.yield
    %sum = tt.add(%h, %captured) : !t
    %next = tt.cos(%sum) : !t
    tt.yield([%next])
  }
  // CHECK: tt.deallocate(%first)
  // CHECK-NEXT: tt.deallocate(%captured)
  func.return %y : !t
}
