// RUN: ttc-opt %s -p tt-mask-in-softmax | filecheck %s

builtin.module attributes {tt.training} {
  // CHECK-LABEL: @shared_mask
  func.func @shared_mask(%q: !tt.tensor<2x3x64x32xbf16, tile, dram>, %k: !tt.tensor<2x3x64x32xbf16, tile, dram>, %mask: !tt.tensor<64x64xf32, tile, dram>) -> !tt.tensor<2x3x64x64xf32, tile, dram> {
    // CHECK: %[[SCORES:.*]] = tt.reshape({{.*}}, [1, 6, 64, 64])
    // CHECK-NEXT: %[[MASK:.*]] = tt.reshape(%mask, [1, 1, 64, 64])
    // CHECK-NEXT: tt.masked_softmax(%[[SCORES]], 0.125, %[[MASK]])
    %0 = tt.matmul(%q, %k, transpose_b=true, result_dtype="f32") : !tt.tensor<2x3x64x64xf32, tile, dram>
    %1 = tt.add(%0, %mask, input_tensor_a_activations=["times 0.125"]) : !tt.tensor<2x3x64x64xf32, tile, dram>
    %2 = tt.softmax(%1, -1) : !tt.tensor<2x3x64x64xf32, tile, dram>
    func.return %2 : !tt.tensor<2x3x64x64xf32, tile, dram>
  }

  // CHECK-LABEL: @scale_that_would_be_cut
  func.func @scale_that_would_be_cut(%q: !tt.tensor<2x3x64x32xbf16, tile, dram>, %k: !tt.tensor<2x3x64x32xbf16, tile, dram>, %mask: !tt.tensor<64x64xf32, tile, dram>) -> !tt.tensor<2x3x64x64xf32, tile, dram> {
    // CHECK: tt.softmax(
    %0 = tt.matmul(%q, %k, transpose_b=true, result_dtype="f32") : !tt.tensor<2x3x64x64xf32, tile, dram>
    %1 = tt.add(%0, %mask, input_tensor_a_activations=["times 0.17"]) : !tt.tensor<2x3x64x64xf32, tile, dram>
    %2 = tt.softmax(%1, -1) : !tt.tensor<2x3x64x64xf32, tile, dram>
    func.return %2 : !tt.tensor<2x3x64x64xf32, tile, dram>
  }

  // CHECK-LABEL: @scores_of_the_caller
  func.func @scores_of_the_caller(%scores: !tt.tensor<2x3x64x64xf32, tile, dram>, %mask: !tt.tensor<64x64xf32, tile, dram>) -> !tt.tensor<2x3x64x64xf32, tile, dram> {
    // CHECK: tt.softmax(
    %0 = tt.add(%scores, %mask) : !tt.tensor<2x3x64x64xf32, tile, dram>
    %1 = tt.softmax(%0, -1) : !tt.tensor<2x3x64x64xf32, tile, dram>
    func.return %1 : !tt.tensor<2x3x64x64xf32, tile, dram>
  }
}
