import torch, pytest, itertools
from tests.torch_backend.calls import INDUCTOR
def test_x(package, ops):
    x=torch.ones(2)
    def mut(x, by):
        out=torch.empty_like(x); package.times(x, by, out=out); return out
    def mut2(x, by):
        package.times(x, by, out=x); return x
    fs = dict(plain=lambda x,by: package.times(x,by), scalar=lambda x,by: package.scale(x,by), mut=mut, mut2=mut2, req=lambda x,by: package.lambda_(x,x*0,by), kw=lambda x,by: ops.times(x,by=by))
    for (n,f),be,dyn in itertools.product(fs.items(), ["eager","aot_eager","inductor"], [None,True]):
        torch.compiler.reset()
        c=torch.compile(f,backend=be,dynamic=dyn,fullgraph=True,**({"options":INDUCTOR|{"fx_graph_cache":True}} if be=="inductor" else {}))
        vals=[.5,1.5,2.5,3.5,0.0,-0.0]
        try: got=[c(x.clone(),v)[0].item() for v in vals]
        except Exception as e: got=repr(e)[:200]
        if repr(got)!=repr(vals): print(n,be,dyn,got)
