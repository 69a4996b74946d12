// RUN: ttc-opt %s -p tt-fuse-numbers | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @chain
  func.func @chain(%x: !tt.tensor<4x8xf32, tile, dram>, %y: !tt.tensor<4x8xf32, tile, dram>) -> !tt.tensor<4x8xf32, tile, dram> {
    // CHECK-NEXT: tt.multiply(%x, %y, input_tensor_a_activations=["times -0.5"], input_tensor_b_activations=["square"], activations=["times 0.25", "plus 3.0"])
    // CHECK-NEXT: func.return
    %0 = tt.multiply(%x, -0.5) : !tt.tensor<4x8xf32, tile, dram>
    %1 = tt.multiply(%y, %y) : !tt.tensor<4x8xf32, tile, dram>
    %2 = tt.multiply(%0, %1) : !tt.tensor<4x8xf32, tile, dram>
    %3 = tt.divide(%2, 4.0) : !tt.tensor<4x8xf32, tile, dram>
    %4 = tt.add(%3, 3.0) : !tt.tensor<4x8xf32, tile, dram>
    func.return %4 : !tt.tensor<4x8xf32, tile, dram>
  }

  // CHECK-LABEL: @widened
  func.func @widened(%x: !tt.tensor<4x1xbf16, tile, dram>) -> !tt.tensor<4x1xf32, tile, dram> {
    // CHECK-NEXT: tt.multiply(%x, 1.0, activations=["plus 1e-05", "rsqrt"], result_dtype="f32")
    // CHECK-NEXT: func.return
    %0 = tt.typecast(%x, "f32") : !tt.tensor<4x1xf32, tile, dram>
    %1 = tt.add(%0, 1.0e-05, activations=["rsqrt"]) : !tt.tensor<4x1xf32, tile, dram>
    func.return %1 : !tt.tensor<4x1xf32, tile, dram>
  }

  // CHECK-LABEL: @what_would_round_otherwise
  func.func @what_would_round_otherwise(%x: !tt.tensor<4x8xf32, tile, dram>, %y: !tt.tensor<4x8xbf16, tile, dram>) -> (!tt.tensor<4x8xf32, tile, dram>, !tt.tensor<4x8xbf16, tile, dram>) {
    // CHECK-NEXT: tt.add(%x, %x) :
    // CHECK-NEXT: tt.divide({{.*}}, 3.0) :
    // CHECK-NEXT: tt.add(%y, %y) :
    // CHECK-NEXT: tt.multiply({{.*}}, 3.0) :
    %0 = tt.add(%x, %x) : !tt.tensor<4x8xf32, tile, dram>
    %1 = tt.divide(%0, 3.0) : !tt.tensor<4x8xf32, tile, dram>
    %2 = tt.add(%y, %y) : !tt.tensor<4x8xbf16, tile, dram>
    %3 = tt.multiply(%2, 3.0) : !tt.tensor<4x8xbf16, tile, dram>
    func.return %1, %3 : !tt.tensor<4x8xf32, tile, dram>, !tt.tensor<4x8xbf16, tile, dram>
  }
}
