// RUN: ttc-opt %s --split-input-file --verify-diagnostics

func.func @forward(%p: i1, %x: tensor<2xf32>, %other: tensor<3xf32>) {
  // expected-error @below {{aten.while_loop: the carries that the body yields must be (tensor<2xf32>), not (tensor<3xf32>)}}
  %0 = aten.while_loop([%x]) : tensor<2xf32> test {
  ^bb0(%h: tensor<2xf32>):
    aten.yield([%p])
  } body {
  ^bb0(%h: tensor<2xf32>):
    aten.yield([%other])
  }
  func.return
}

// -----

func.func @forward(%p: i1, %x: !tt.tensor<2xf32, tile, dram>) {
  // expected-error @below {{tt.while_loop: the carries that 'body' takes must be (!tt.tensor<2xf32, tile, dram>)}}
  %0 = tt.while_loop([%x]) : !tt.tensor<2xf32, tile, dram> test {
  ^bb0(%h: !tt.tensor<2xf32, tile, dram>):
    tt.yield([%p])
  } body {
  ^bb0(%h: !tt.tensor<2xf32, row_major, dram>):
    tt.yield([%x])
  }
  func.return
}

// -----

func.func @forward(%p: i1) {
  // expected-error @below {{aten.while_loop: has no results, arguments or yields but its carries}}
  aten.while_loop([]) test { aten.yield([%p]) } body { aten.yield([%p]) }
  func.return
}

// -----

func.func @forward(%p: tensor<2xi1>) {
  // expected-error @below {{aten.while_loop: the predicate must be one boolean on the host, not (tensor<2xi1>)}}
  aten.while_loop([]) test { aten.yield([%p]) } body { aten.yield([]) }
  func.return
}

// -----

func.func @forward(%p: !tt.tensor<bf16, tile, dram>) {
  // expected-error @below {{tt.cond: the predicate must be one boolean on the host}}
  tt.cond(%p) then { tt.yield([]) } else { tt.yield([]) }
  func.return
}

// -----

func.func @forward(%p: i1, %n: i64) {
  // expected-error @below {{aten.cond: what 'else' yields must be (i64), not (i1)}}
  %0 = aten.cond(%p) : i64 then { aten.yield([%n]) } else { aten.yield([%p]) }
  func.return
}

// -----

func.func @forward(%p: i1) {
  // expected-error @below {{tt.yield: must end a region of its dialect}}
  aten.cond(%p) then { aten.yield([]) } else { tt.yield([]) }
  func.return
}

// -----

func.func @forward(%p: i1) {
  // expected-error @below {{aten.cond: 'else' must be one block that ends in aten.yield}}
  aten.cond(%p) then { aten.yield([]) } else {}
  func.return
}

// -----

func.func @forward(%p: i1, %x: !tt.tensor<2xf32, tile, dram>) {
  // expected-error @below {{aten.cond: needs a torch tensor}}
  %0 = aten.cond(%p) : !tt.tensor<2xf32, tile, dram> then { aten.yield([%x]) } else { aten.yield([%x]) }
  func.return
}

// -----

func.func @forward(%xs: tensor<4x2xf32>) {
  // expected-error @below {{aten.map: its sequences and stacked results must have one length}}
  %0 = aten.map([%xs]) : tensor<5x2xf32> body {
  ^bb0(%row: tensor<2xf32>):
    aten.yield([%row])
  }
  func.return
}

// -----

func.func @forward(%xs: !tt.tensor<4x2xf32, tile, dram>) {
  // expected-error @below {{tt.map: a sequence's rows must have at least 2 dimensions}}
  tt.map([%xs]) body {
  ^bb0(%row: !tt.tensor<2xf32, tile, dram>):
    tt.yield([])
  }
  func.return
}

// -----

// expected-error @below {{aten.number: 'exec' is not one of}}
%0 = aten.number("exec", [1]) : i64

// -----

func.func @forward(%n: i64) {
  // expected-error @below {{aten.relu: argument 'self' must be of type Tensor}}
  %0 = aten.relu(%n) : tensor<i64>
  func.return
}
