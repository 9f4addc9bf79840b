version: 1
inputs: [ops/, extra.opdsl]
backends:
  tablegen:
    output: td
    options:
      targets: [CPU]
  paddle_yaml:
  ck_tile:
    ops: [declared]
