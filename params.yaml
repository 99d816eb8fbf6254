# Every tunable of the pipeline. `jdsr check` checks this file, and docs/parameters.md explains each key.
# The last line picks the profile that `dvc repro` runs; `jdsr use NAME` changes it.

# Where and how fast. No result depends on these, so changing them reruns nothing.
runtime:
  cluster:
    address: null  # of a running Ray cluster, such as auto or HOST:6379; null starts a private local one
  data:
    cache: .jdsr/data  # downloads and prepared pictures, kept across reruns
  train:
    workers: auto  # one for each GPU; without GPUs, two CPU workers
  tracking:
    uri: null  # an MLflow server; null takes MLFLOW_TRACKING_URI, or else mlflow/mlflow.db

profiles:
  quick: &quick
    name: quick
    demonstration: true
    datasets:
      quick_mosaics:
        sources:
          samples: {kind: scikit-image}
        prepare: {}
        task: {scale: 2, cfa: RGGB, shrink: progressive}
        patches: {size: 64, stride: 16}
      quick_x4:
        sources:
          samples: {kind: scikit-image}
        prepare: {}
        task: {scale: 4, channels: luma, shrink: bicubic}
        patches: {size: 64, stride: 16}
    experiments:
      quick_joint:
        dataset: quick_mosaics
        network: {file: jdsr/models/joint.py, width: 32, blocks: 2, skip: true}
        train: {steps: 300}
        evaluate: {protocol: rgb}
        register: {promote: false}

active: *quick
