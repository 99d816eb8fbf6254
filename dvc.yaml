# The pipeline, for the active profile of params.yaml. A stage may rerun without need, after any edit to the code or a
# setting: it then finds its work done, in seconds. docs/architecture.md says how.
stages:
  check:
    desc: Check params.yaml before any work, and watch what DVC cannot see
    cmd: python -m stages check
    always_changed: true  # the only such stage; it has others run by spoiling their marks in .jdsr/marks
    outs:
      - results/_checked
      - results/_watch: {cache: false}  # hashes of the user's code, and of weights to start from or compare with

  select:
    foreach: ${active.datasets}
    do:
      desc: Choose the pictures and their splits, and stamp what the code of the next stages does
      cmd: python -m stages select ${key}
      deps: [results/_checked]
      outs:  # kept for the next run, which may lack the photographs or round otherwise
        - data/${key}/selection.json: {persist: true}
        - data/${key}/stamps: {persist: true}
        - .jdsr/marks/select@${key}: {cache: false}  # DVC cannot take folders and manifests from a list in params.yaml

  fetch:
    foreach: ${active.datasets}
    do:
      desc: Download what is missing, and record each file's hash
      cmd: python -m stages fetch ${key}
      deps: ["data/${key}/selection.json"]
      outs: ["data/${key}/fetched.json"]

  prepare:
    foreach: ${active.datasets}
    do:
      desc: Decode, filter and progressively downsize to ground truth
      cmd: python -m stages prepare ${key}
      deps: ["data/${key}/fetched.json", "data/${key}/stamps/prepare.json"]  # the stamp holds its settings too
      outs: ["data/${key}/truth"]

  mosaic:
    foreach: ${active.datasets}
    do:
      desc: Shrink the ground truth to what the sensor sees
      cmd: python -m stages mosaic ${key}
      params: ["active.datasets.${key}.task"]
      deps: ["data/${key}/truth", "data/${key}/stamps/mosaic.json"]
      outs: ["data/${key}/inputs"]

  patches:
    foreach: ${active.datasets}
    do:
      desc: Index the training patches, and summarise the dataset
      cmd: python -m stages patches ${key}
      params: ["active.datasets.${key}.patches"]
      deps: ["data/${key}/truth", "data/${key}/inputs", "data/${key}/stamps/patches.json"]
      outs: ["data/${key}/patches"]

  train:
    foreach: ${active.experiments}
    do:
      desc: Train with Ray Train, unless this very run is finished
      cmd: python -m stages train ${key}
      params: ["active.experiments.${key}"]
      deps:
        - data/${item.dataset}/truth
        - data/${item.dataset}/inputs
        - data/${item.dataset}/patches
        - results/_watch/${key}.json
        - jdsr
        - stages
      outs: ["results/${key}/train": {persist: true}]

  keep:
    desc: Track every finished run, so that those of other profiles are pushed too
    cmd: python -m stages keep
    outs: [results/_runs: {persist: true}]

  evaluate:
    foreach: ${active.experiments}
    do:
      desc: Score the model beside the baselines
      cmd: python -m stages evaluate ${key}
      params:
        - active.demonstration
        - active.experiments.${key}
      deps:
        - data/${item.dataset}/truth
        - data/${item.dataset}/inputs
        - results/${key}/train
        - results/_watch/${key}.json
        - jdsr
        - stages
      outs:
        - results/${key}/evaluate/scores.json: {persist: true}
        - results/${key}/evaluate/pictures.csv: {persist: true}
        - results/${key}/evaluate/crops: {persist: true}
      metrics:
        - results/${key}/evaluate/metrics.json: {persist: true}

  register:
    foreach: ${active.experiments}
    do:
      desc: Log the run to MLflow and register its weights, once
      cmd: python -m stages register ${key}
      deps:
        - results/${key}/train
        - results/${key}/evaluate/scores.json
      outs:
        - results/${key}/registered.json: {cache: false}
        - .jdsr/marks/register@${key}: {cache: false}  # the registry may be new, moved, damaged or deleted

  report:
    desc: One page over all experiments
    cmd: python -m stages report
    params: [active]
    deps:
      - data
      - results
      - jdsr
      - stages
    outs: [report/report.html, report/tables.md, report/tables.json, report/plots]

  publish:
    desc: Add the report to each experiment's MLflow run, once
    cmd: python -m stages publish
    deps: [report/report.html]
    outs: [.jdsr/marks/publish: {cache: false}]

plots:
  - report/plots/validation_psnr: {x: step, y: validation_psnr, y_label: validation PSNR (dB)}
  - report/plots/loss: {x: step, y: loss}
  - report/plots/gain:
      template: scatter
      x: classical_psnr
      y: gain
      x_label: classical PSNR (dB)
      y_label: gain on each picture (dB)
