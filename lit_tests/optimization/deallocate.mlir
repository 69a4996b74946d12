// RUN: ttc-opt %s --split-input-file -p tt-insert-deallocations | filecheck %s

// A base lives as long as its view. Arguments and results are the caller's.
// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<2xf32, tile, dram>) -> !tt.tensor<2xf32, tile, dram> {
  // CHECK-NEXT: %base = tt.exp(%x)
  // CHECK-NEXT: %view = tt.reshape(%base,
  // CHECK-NEXT: %y = tt.sin(%view)
  // CHECK-NEXT: tt.deallocate(%base)
  // CHECK-NEXT: tt.deallocate(%view)
  // CHECK-NEXT: %z = tt.reshape(%y,
  // CHECK-NEXT: tt.deallocate(%y, shared=true)
  // CHECK-NEXT: func.return
  %base = tt.exp(%x) : !tt.tensor<2xf32, tile, dram>
  %view = tt.reshape(%base, [1, 2]) : !tt.tensor<1x2xf32, tile, dram>
  %y = tt.sin(%view) : !tt.tensor<1x2xf32, tile, dram>
  %z = tt.reshape(%y, [2]) : !tt.tensor<2xf32, tile, dram>
  func.return %z : !tt.tensor<2xf32, tile, dram>
}

// -----

!t = !tt.tensor<2xf32, tile, dram>

// What a loop uses outlives it. The first value of a carry may also be its last.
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
    // CHECK-NEXT: tt.deallocate(%h, shared=true)
    // CHECK-NEXT: %next = tt.cos(%sum)
    // CHECK-NEXT: tt.deallocate(%sum)
    // CHECK-NEXT: tt.yield
    %sum = tt.add(%h, %captured) : !t
    %next = tt.cos(%sum) : !t
    tt.yield([%next])
  }
  // CHECK: tt.deallocate(%first, shared=true)
  // CHECK-NEXT: tt.deallocate(%captured)
  func.return %y : !t
}
