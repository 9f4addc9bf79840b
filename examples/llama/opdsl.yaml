inputs: [llama.opdsl]
backends:
  torch:
    instances: [bf16, f32]
    options:
      package: llama_ops
      derivatives: 0
