// RUN: ttc-opt %s --split-input-file -p tt-distribute | ttc-opt --split-input-file | filecheck %s

// Each chip takes half of the batch, and a sum over it needs a collective.
builtin.module attributes {tt.target = #tt.target<wormhole, chips=2>} {
  func.func @forward(%x: tensor<8x3xbf16>) -> (tensor<8x3xbf16>, tensor<3xbf16>) {
    // CHECK: tt.from_torch(%{{.*}}, [4, 3], "bf16", parts=[1, 2]) : !tt.tensor<4x3xbf16, tile, dram, split>
    // CHECK-NEXT: tt.exp({{.*}}) : !tt.tensor<4x3xbf16, tile, dram, split>
    // CHECK-NEXT: tt.sum({{.*}}, [-2]) : !tt.tensor<1x3xbf16, tile, dram, split>
    // CHECK-NEXT: tt.all_reduce({{.*}}, chips=2) : !tt.tensor<1x3xbf16, tile, dram>
    // CHECK-NEXT: tt.to_torch({{.*}}, [8, 3], "bf16", parts=[1, 2])
    %0 = tt.from_torch(%x, [8, 3], "bf16") : !tt.tensor<8x3xbf16, tile, dram>
    %1 = tt.exp(%0) : !tt.tensor<8x3xbf16, tile, dram>
    %2 = tt.sum(%1, [-2]) : !tt.tensor<1x3xbf16, tile, dram>
    %3 = tt.to_torch(%1, [8, 3], "bf16") : tensor<8x3xbf16>
    %4 = tt.to_torch(%2, [3], "bf16") : tensor<3xbf16>
    func.return %3, %4 : tensor<8x3xbf16>, tensor<3xbf16>
  }
}

// -----

// Weights that do not fit are split by columns, and then by rows.
builtin.module attributes {tt.target = #tt.target<wormhole, dram=8000, chips=2>} {
  func.func @forward(%x: !tt.tensor<1x64xbf16, tile, dram>, %w: tensor<64x64xbf16> {tt.weight = "w"}) -> !tt.tensor<1x64xbf16, tile, dram> {
    // CHECK: tt.from_torch(%{{.*}}, [64, 32], "bf16", parts=[64, 2])
    // CHECK-NEXT: tt.linear({{.*}}) : !tt.tensor<1x32xbf16, tile, dram, split>
    // CHECK-NEXT: tt.from_torch(%{{.*}}, [32, 64], "bf16", parts=[1, 2])
    // CHECK-NEXT: tt.linear({{.*}}) : !tt.tensor<1x64xbf16, tile, dram, split>
    // CHECK-NEXT: tt.all_reduce
    %0 = tt.from_torch(%w, [64, 64], "bf16") : !tt.tensor<64x64xbf16, tile, dram>
    %1 = tt.linear(%x, %0) : !tt.tensor<1x64xbf16, tile, dram>
    %2 = tt.linear(%1, %0) : !tt.tensor<1x64xbf16, tile, dram>
    func.return %2 : !tt.tensor<1x64xbf16, tile, dram>
  }
}
