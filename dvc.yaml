stages:
  check:
    cmd: python -m stages.check
    params: [active]
    outs: [data/checked]
