// RUN: ttc-opt %s -p tt-verify-legal --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: tt.exp: 'input' must be in tile layout; run tt-legalize-layout
func.func @forward(%x: !tt.tensor<2xf32, row_major, dram>) -> !tt.tensor<2xf32, tile, dram> {
  %0 = tt.exp(%x) : !tt.tensor<2xf32, tile, dram>
  func.return %0 : !tt.tensor<2xf32, tile, dram>
}

// -----

// CHECK: error: tt.erf: ttnn.erf has no kernel for i32 on wormhole
func.func @forward(%x: !tt.tensor<2xi32, tile, dram>) -> !tt.tensor<2xi32, tile, dram> {
  %0 = tt.erf(%x) : !tt.tensor<2xi32, tile, dram>
  func.return %0 : !tt.tensor<2xi32, tile, dram>
}
