# The pipeline, for the active profile of params.yaml. Each stage's `deps` name all the code that it imports and no
# more, so an edit reruns exactly what it affects. tests/pipeline/test_dependencies.py holds them to that.
stages:
  check:
    desc: Check params.yaml before any work
    cmd: python -m stages.check
    always_changed: true  # it reads all of params.yaml, `runtime` included, and builds every network
    outs: [results/_checked]

  select:
    foreach: ${active.datasets}
    do:
      desc: Choose the pictures and their splits
      cmd: python -m stages.select ${key}
      always_changed: true  # it watches folders and manifests, which DVC cannot take from a list in params.yaml
      deps: [results/_checked]
      outs: ["data/${key}/selection.json"]

  fetch:
    foreach: ${active.datasets}
    do:
      desc: Download what is missing, and record each file's hash
      cmd: python -m stages.fetch ${key}
      deps:
        - data/${key}/selection.json
        - jdsr/atomic.py
        - jdsr/datasets/archives.py
        - jdsr/datasets/cache.py
        - jdsr/datasets/disk.py
        - jdsr/datasets/downloads.py
        - jdsr/datasets/fetch.py
        - jdsr/datasets/originals.py
        - jdsr/datasets/parallel.py
        - jdsr/datasets/places.py
        - jdsr/datasets/selection.py
        - jdsr/datasets/transfer.py
        - jdsr/datasets/truth.py
        - jdsr/errors.py
        - jdsr/hashing.py
        - jdsr/imaging/bitmap.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/files.py
        - jdsr/imaging/picture.py
        - jdsr/imaging/raw.py
        - jdsr/imaging/resize.py
        - jdsr/imaging/tiff.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/settings.py
        - stages/common.py
        - stages/fetch.py
      outs: ["data/${key}/fetched.json"]

  prepare:
    foreach: ${active.datasets}
    do:
      desc: Decode, filter and progressively downsize to ground truth
      cmd: python -m stages.prepare ${key}
      params: ["active.datasets.${key}.prepare"]
      deps:
        - data/${key}/fetched.json
        - jdsr/atomic.py
        - jdsr/cluster/session.py
        - jdsr/cluster/settings.py
        - jdsr/cluster/sweeper.py
        - jdsr/cluster/tasks.py
        - jdsr/datasets/archives.py
        - jdsr/datasets/cache.py
        - jdsr/datasets/disk.py
        - jdsr/datasets/downloads.py
        - jdsr/datasets/fetch.py
        - jdsr/datasets/leaks.py
        - jdsr/datasets/originals.py
        - jdsr/datasets/parallel.py
        - jdsr/datasets/places.py
        - jdsr/datasets/prepare.py
        - jdsr/datasets/selection.py
        - jdsr/datasets/store.py
        - jdsr/datasets/transfer.py
        - jdsr/datasets/truth.py
        - jdsr/errors.py
        - jdsr/hashing.py
        - jdsr/imaging/bitmap.py
        - jdsr/imaging/cfa.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/files.py
        - jdsr/imaging/picture.py
        - jdsr/imaging/raw.py
        - jdsr/imaging/resize.py
        - jdsr/imaging/tiff.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/settings.py
        - jdsr/task.py
        - stages/common.py
        - stages/prepare.py
      outs: ["data/${key}/truth"]

  mosaic:
    foreach: ${active.datasets}
    do:
      desc: Shrink the ground truth to what the sensor sees
      cmd: python -m stages.mosaic ${key}
      params: ["active.datasets.${key}.task"]
      deps:
        - data/${key}/truth
        - jdsr/atomic.py
        - jdsr/datasets/cache.py
        - jdsr/datasets/mosaic.py
        - jdsr/datasets/parallel.py
        - jdsr/datasets/store.py
        - jdsr/errors.py
        - jdsr/hashing.py
        - jdsr/imaging/cfa.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/resize.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/settings.py
        - jdsr/task.py
        - stages/common.py
        - stages/mosaic.py
      outs: ["data/${key}/inputs"]

  patches:
    foreach: ${active.datasets}
    do:
      desc: Index the training patches, and summarise the dataset
      cmd: python -m stages.patches ${key}
      params: ["active.datasets.${key}.patches"]
      deps:
        - data/${key}/truth
        - data/${key}/inputs
        - jdsr/atomic.py
        - jdsr/datasets/contact_sheet.py
        - jdsr/datasets/patches.py
        - jdsr/datasets/store.py
        - jdsr/datasets/summary.py
        - jdsr/errors.py
        - jdsr/hashing.py
        - jdsr/imaging/cfa.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/resize.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/settings.py
        - jdsr/task.py
        - stages/common.py
        - stages/patches.py
      outs: ["data/${key}/patches"]

  start:
    desc: Pin the weights that experiments fine-tune
    cmd: python -m stages.start
    always_changed: true  # a file may have been edited, or an alias moved
    deps: [results/_checked]
    outs: [results/_start]

  train:
    foreach: ${active.experiments}
    do:
      desc: Train with Ray Train, and keep the best checkpoint
      cmd: python -m stages.train ${key}
      params:
        - active.experiments.${key}.dataset
        - active.experiments.${key}.network
        - active.experiments.${key}.train
      deps:
        - data/${item.dataset}/truth
        - data/${item.dataset}/inputs
        - data/${item.dataset}/patches
        - results/_start/${key}
        - ${item.network.file}
        - jdsr/atomic.py
        - jdsr/cluster
        - jdsr/datasets/store.py
        - jdsr/errors.py
        - jdsr/hashing.py
        - jdsr/imaging/cfa.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/demosaic.py
        - jdsr/imaging/psnr.py
        - jdsr/imaging/resize.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/models/build.py
        - jdsr/models/classical.py
        - jdsr/models/layers.py
        - jdsr/models/network.py
        - jdsr/models/tensors.py
        - jdsr/models/weights.py
        - jdsr/models/winograd.py
        - jdsr/models/winograd_loops.py
        - jdsr/models/winograd_steps.py
        - jdsr/settings.py
        - jdsr/task.py
        - jdsr/tracking/credentials.py
        - jdsr/tracking/git.py
        - jdsr/tracking/library.py
        - jdsr/tracking/live.py
        - jdsr/tracking/runs.py
        - jdsr/tracking/sqlite.py
        - jdsr/tracking/store.py
        - jdsr/training/batches.py
        - jdsr/training/checkpoints.py
        - jdsr/training/drive.py
        - jdsr/training/job.py
        - jdsr/training/learner.py
        - jdsr/training/loop.py
        - jdsr/training/on_ray.py
        - jdsr/training/recipe.py
        - jdsr/training/record.py
        - jdsr/training/runtime.py
        - jdsr/training/soap.py
        - jdsr/training/staging.py
        - jdsr/training/storage.py
        - jdsr/training/validation.py
        - jdsr/training/worker.py
        - stages/common.py
        - stages/train.py
      outs: ["results/${key}/train"]

  evaluate:
    foreach: ${active.experiments}
    do:
      desc: Score the model beside the baselines
      cmd: python -m stages.evaluate ${key}
      params:
        - active.demonstration
        - active.experiments.${key}.dataset
        - active.experiments.${key}.evaluate
      deps:
        - data/${item.dataset}/truth
        - data/${item.dataset}/inputs
        - results/${key}/train
        - ${item.network.file}
        - ${item.evaluate.compare_with}
        - jdsr/evaluation/benchmarks.json
        - jdsr/atomic.py
        - jdsr/datasets/store.py
        - jdsr/errors.py
        - jdsr/evaluation/baselines.py
        - jdsr/evaluation/benchmarks.py
        - jdsr/evaluation/contender.py
        - jdsr/evaluation/cost.py
        - jdsr/evaluation/demosaicnet.py
        - jdsr/evaluation/ensemble.py
        - jdsr/evaluation/evaluate.py
        - jdsr/evaluation/examples.py
        - jdsr/evaluation/experiment.py
        - jdsr/evaluation/gain.py
        - jdsr/evaluation/protocol.py
        - jdsr/evaluation/scores.py
        - jdsr/evaluation/settings.py
        - jdsr/hashing.py
        - jdsr/imaging/cfa.py
        - jdsr/imaging/ciede2000.py
        - jdsr/imaging/colour.py
        - jdsr/imaging/cubic.py
        - jdsr/imaging/demosaic.py
        - jdsr/imaging/psnr.py
        - jdsr/imaging/resize.py
        - jdsr/imaging/ssim.py
        - jdsr/inference/restorer.py
        - jdsr/inference/tiling.py
        - jdsr/layout.py
        - jdsr/memory.py
        - jdsr/models/build.py
        - jdsr/models/classical.py
        - jdsr/models/layers.py
        - jdsr/models/network.py
        - jdsr/models/tensors.py
        - jdsr/models/weights.py
        - jdsr/models/winograd.py
        - jdsr/models/winograd_loops.py
        - jdsr/models/winograd_steps.py
        - jdsr/settings.py
        - jdsr/task.py
        - jdsr/threads.py
        - jdsr/training/record.py
        - stages/common.py
        - stages/evaluate.py
      outs:
        - results/${key}/evaluate/scores.json
        - results/${key}/evaluate/pictures.csv
        - results/${key}/evaluate/crops
      metrics: ["results/${key}/evaluate/metrics.json"]

  register:
    foreach: ${active.experiments}
    do:
      desc: Log the run to MLflow and register its weights, once
      cmd: python -m stages.register ${key}
      always_changed: true  # the registry lies outside DVC, and may be new, moved or deleted
      deps:
        - results/${key}/train
        - results/${key}/evaluate/scores.json
      outs:
        - results/${key}/registered.json: {cache: false}

  report:
    desc: One page over all experiments
    cmd: python -m stages.report
    params: [active]
    deps:
      - data
      - results
      - jdsr/atomic.py
      - jdsr/datasets/store.py
      - jdsr/errors.py
      - jdsr/evaluation/gain.py
      - jdsr/evaluation/protocol.py
      - jdsr/evaluation/scores.py
      - jdsr/evaluation/settings.py
      - jdsr/hashing.py
      - jdsr/imaging/cfa.py
      - jdsr/imaging/ciede2000.py
      - jdsr/imaging/colour.py
      - jdsr/imaging/cubic.py
      - jdsr/imaging/psnr.py
      - jdsr/imaging/resize.py
      - jdsr/imaging/ssim.py
      - jdsr/layout.py
      - jdsr/memory.py
      - jdsr/report
      - jdsr/settings.py
      - jdsr/task.py
      - jdsr/training/record.py
      - stages/common.py
      - stages/report.py
    outs: [report/report.html, report/plots]

  publish:
    desc: Add the report to each experiment's MLflow run, once
    cmd: python -m stages.publish
    always_changed: true
    deps: [report/report.html]

plots:
  - report/plots/validation_psnr: {x: step, y: validation_psnr, y_label: validation PSNR (dB)}
  - report/plots/loss: {x: step, y: loss}
  - report/plots/gain:
      template: scatter
      x: classical_psnr
      y: gain
      x_label: classical PSNR (dB)
      y_label: gain on each picture (dB)
