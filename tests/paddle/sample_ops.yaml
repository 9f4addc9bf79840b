# Made-up ops, with every form that Paddle's files hold.

# Blends two tensors — naïvely.
- op : blend
  args : (Tensor x, Tensor y, Tensor[] extra, float lambda = 0.5, Scalar rtol="1e-5", int[] window={1,1},
    int bits = (2 << 12) - 1, float third = 1.0f/3, int64_t start = 0L, int64_t end = INT64_MAX)
  output : Tensor(out), Tensor[] (parts) {axis<0 ? f(x, 1):x.dims()[0]}, Tensor(mask)
  infer_meta :
    func : BlendInferMeta
    param : [x, y, false, 1, 2.5, 1e-5]
  kernel :
    func : blend {dense, dense -> dense},
           blend_sr {selected_rows, dense -> dense}
    backend : y > x
  # traits : none yet
  optional : extra, y, mask
  inplace : (x -> out)
  view: (y -> mask)
  intermediate : mask
  backward : blend_grad

- op : fill
  args : (IntArray shape, Scalar(int64_t) value = 1, DataType dtype=DataType::FLOAT32, Place place=CPUPlace(),
    Place fallback = {}, DataLayout order = DataLayout::NCHW, str note = "a, \"b\" {c} */ }] ${x} é\\")
  output : Tensor
  invoke : fill_(shape, value)
  support_dygraph_mode : true

- op : fill_
  args : (Tensor out, Scalar[] values = {}, str[] names = {"a,b"}, int32_t not = true, long mut = 010, size_t n = 1,
    double near = 0.1f, bool[] flags = {true, false})
  output : Tensor(out)
  inplace : out -> out
  optional : n, n

- op : and
  args : (Tensor[] x)
  output : Tensor, Tensor[]{x.size()}, SelectedRows(rows), Tensor(words@StringTensor), Tensor(coo@SparseCooTensor)
  name : a key that opdsl uses too
  "a later key" : {nothing : , when : 2024-01-02, switch : on, deep : [[1], {a : '#'}]}
  text : "two\nlines: */ \\"

- op : barrier
  args : ()
  output :

- backward_op : blend_grad
  forward : blend (Tensor x, Tensor y, float lambda) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, float lambda)
  output : Tensor(x_grad)
  no_need_buffer : x

- backward_op : orphan_grad
  args : (Tensor out_grad)
  output : Tensor(x_grad)
