// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Sorting and top-k.

// ttnn sorts keys in which a NaN is the largest, as in PyTorch, and the values are gathered in that order.
func.func @sort(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %values, %indices = aten.sort(%x) : tensor<2x5xf32>, tensor<2x5xi64>
  func.return %values : tensor<2x5xf32>
}
// CHECK-LABEL: @sort(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[HALVED:.*]] = tt.multiply(%[[X]], 0.5)
// CHECK: %[[FINITE:.*]] = tt.minimum(%[[HALVED]], 3.4028234663852886e+38)
// CHECK: %[[IS_NAN:.*]] = tt.isnan(%[[X]])
// CHECK: %[[KEYS:.*]] = tt.where(%[[IS_NAN]], inf, %[[FINITE]])
// CHECK: %{{.*}}, %[[ORDER:.*]] = tt.sort(%[[KEYS]])
// CHECK: %[[INDEX:.*]] = tt.typecast(%[[ORDER]], "i32")
// CHECK: %[[VALUES:.*]] = tt.gather(%[[X]], -1, %[[INDEX]])
// CHECK: tt.to_torch(%[[VALUES]],

// -----

// Top-k is the start of a descending sort.
func.func @topk(%x: tensor<2x5xf32>) -> tensor<2x3xf32> {
  %values, %indices = aten.topk(%x, 3) : tensor<2x3xf32>, tensor<2x3xi64>
  func.return %values : tensor<2x3xf32>
}
// CHECK-LABEL: @topk(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %{{.*}}, %[[ORDER:.*]] = tt.sort(%{{.*}}, descending=true)
// CHECK: %[[INDEX:.*]] = tt.typecast(%[[ORDER]], "i32")
// CHECK: %[[TOP:.*]] = tt.slice(%[[INDEX]], [0, 0], [2, 3], [1, 1])
// CHECK: %[[VALUES:.*]] = tt.gather(%[[X]], -1, %[[TOP]])
// CHECK: tt.to_torch(%[[VALUES]],

// -----

// ttnn sorts only float32, which cannot hold every int32, so integers are sorted by their low half and then their high.
func.func @integers(%x: tensor<2x5xi64>) -> tensor<2x5xi64> {
  %values, %indices = aten.sort(%x) : tensor<2x5xi64>, tensor<2x5xi64>
  func.return %indices : tensor<2x5xi64>
}
// CHECK-LABEL: @integers(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[HOST:.*]] = aten.full([], 65535, dtype=torch.int64) {once}
// CHECK: %[[LOW_MASK:.*]] = tt.from_torch(%[[HOST]], [], "i32")
// CHECK: %[[LOW:.*]] = tt.bitwise_and(%[[X]], %[[LOW_MASK]])
// CHECK: %[[LOW_KEYS:.*]] = tt.typecast(%[[LOW]], "f32")
// CHECK: %{{.*}}, %[[BY_LOW:.*]] = tt.sort(%[[LOW_KEYS]])
// CHECK: %[[FIRST:.*]] = tt.typecast(%[[BY_LOW]], "i32")
// CHECK: %[[SORTED:.*]] = tt.gather(%[[X]], -1, %[[FIRST]])
// CHECK: %[[HIGH:.*]] = tt.bitwise_right_shift(%[[SORTED]], %{{.*}})
// CHECK: %[[HIGH_KEYS:.*]] = tt.typecast(%[[HIGH]], "f32")
// CHECK: %{{.*}}, %[[BY_HIGH:.*]] = tt.sort(%[[HIGH_KEYS]])
// CHECK: %[[SECOND:.*]] = tt.typecast(%[[BY_HIGH]], "i32")
// CHECK: %[[INDICES:.*]] = tt.gather(%[[FIRST]], -1, %[[SECOND]])
// CHECK: tt.to_torch(%[[INDICES]],
