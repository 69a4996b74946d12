// RUN: ttc-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{Operation aten.frobnicate is not registered}}
%0 = aten.frobnicate() : tensor<f32>

// -----

// expected-error @below {{aten.relu needs the argument 'self'}}
%0 = aten.relu() : tensor<f32>

// -----

// expected-error @below {{aten.arange: argument 'end' must be of type Scalar}}
%0 = aten.arange("ten") : tensor<10xi64>

// -----

// expected-error @below {{aten.arange: needs a torch tensor of static shape}}
%0 = aten.arange(3) : tensor<?xi64>

// -----

// expected-error @below {{aten.opaque: the target must be namespace.op.overload}}
aten.opaque("os.system(1)", [])

// -----

// expected-error @below {{expected one of tile, row_major, found 'diagonal'}}
%0 = tt.empty([1], dtype="f32") : !tt.tensor<1xf32, diagonal, dram>

// -----

// expected-error @below {{tt.empty: the result must be (!tt.tensor<1xf32, tile, dram>)}}
%0 = tt.empty([1], dtype="f32") : !tt.tensor<2xf32, tile, dram>

// -----

func.func @forward(%x: tensor<2xf32>) {
  // expected-error @below {{tt.exp: ttnn needs its own tensor here, not a torch tensor; use tt.from_torch}}
  %0 = tt.exp(%x) : !tt.tensor<2xf32, tile, dram>
  func.return
}

// -----

func.func @forward(%x: !tt.tensor<2x3xf32, tile, dram>) {
  %w = tt.permute(%x, [1, 0]) : !tt.tensor<3x2xf32, tile, dram>
  // expected-error @below {{tt.linear: the bias must be one row}}
  %0 = tt.linear(%w, %x, bias=%x) : !tt.tensor<3x3xf32, tile, dram>
  func.return
}

// -----

// expected-error @below {{aten.relu: uses a value before it is defined}}
%0 = "aten.relu"(%1) <{self = #tt.literal<operand(0)>}> : (tensor<3xi64>) -> tensor<3xi64>
%1 = aten.arange(3) : tensor<3xi64>

// -----

func.func @forward(%x: tensor<2xf32>) {
  // expected-error @below {{aten.relu: only an op of weights and of other such ops can be}}
  %0 = aten.relu(%x) {once} : tensor<2xf32>
  func.return
}

// -----

// expected-error @below {{End of file reached before closing string literal}}
aten.opaque("a.b.c, []) // The rest of this line is long enough to hang a pattern that backtracks over it.
