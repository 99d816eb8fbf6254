# Every tunable of the pipeline. `jdsr check` checks this file, and docs/parameters.md lists each key and its default.
# The last line picks the profile that `dvc repro` runs; `jdsr use NAME` changes it.
format: 1

# Where and how fast. These decide nothing about what is trained, so changing them reruns nothing.
runtime:
  device: null  # cpu, cuda or mps, for training, evaluation and the commands; null takes a GPU where there is one
  cluster:
    address: null  # a running Ray cluster, as auto or HOST:6379; null starts a private one on this machine
    scratch: null  # where each node keeps its copy of the data; null takes its temporary folder
  data:
    cache: .jdsr/data  # downloads and prepared pictures, kept across reruns; on a cluster, put it on the shared mount
    workers: null  # pictures prepared at once; null is one for each core
    mirror: null  # an address that serves the downloads by file name, in place of their own hosts
    local_copies: []  # folders searched by file name before anything is downloaded
    low_disk: false  # true prepares each RAISE picture as it arrives, then deletes its file
    connections: 4  # downloads at once
    retries: 6  # of one file, counted since its last progress
    timeout: 60  # seconds of silence from a server
  train:
    workers: null  # null is one for each GPU; without GPUs, two, or one a node
    cpus_per_worker: null  # null shares the cores out
    micro_batch: null  # samples in memory at once on each worker; null is its whole share of the batch
    compile: null  # torch.compile; null is on for GPUs
    loaders: null  # processes that prefetch each worker's batches; null is up to 8 on a GPU and none on a CPU
    storage: .jdsr/runs  # checkpoints; on a cluster, a folder that all nodes mount, or s3://BUCKET/PREFIX
    checkpoint_seconds: 300  # besides the checkpoint at each validation
    restarts: 10  # of the workers, after one has died
  tracking:
    uri: null  # an MLflow server, without its login; null takes MLFLOW_TRACKING_URI, or else mlflow/mlflow.db
    experiment: jdsr  # the MLflow experiment that holds the runs

# Each recipe stands once. An experiment merges it with <<, and writes only what differs.
# Merge even if nothing does: `dvc exp run -S` changes a bare alias for all its users.
recipes:
  papers: &papers  # what the two papers share, and our choices where they are silent
    seed: 0
    precision: auto  # ours: float16 on a GPU, else float32
    optimiser: adam
    learning_rate: 0.0001
    betas: [0.9, 0.999]
    eps: 1.0e-08
    crops: grid
    flips: false
    log_every: 100  # steps
    validation_crop: 512  # the side of each validation picture's central crop
  joint_paper: &joint_paper
    <<: *papers
    steps: 100000  # ours: the rate has fallen to 1e-7
    batch: 16  # global, whatever the number of workers
    loss: l1  # or mse, charbonnier
    schedule: step  # or constant, linear, cosine
    halve_every: 10000
    validate_every: 2000  # steps; the best of these checkpoints is kept
  lpcn_paper: &lpcn_paper
    <<: *papers
    steps: 250000  # ours
    batch: 128
    loss: mse
    schedule: constant
    validate_every: 5000
  soap: &soap  # ours, for the rest; adam needs many times the steps
    optimiser: soap
    loss: l1
    betas: [0.95, 0.99]
    schedule: linear
    crops: random
    candidates: 2  # each sample is the most detailed of this many patches
    flips: true  # and transposes
  seconds: &seconds
    <<: *soap
    batch: 8
    learning_rate: 0.012
    betas: [0.9, 0.99]
    warmup: 10  # steps
    recolour: 0.5  # the share of samples given other, stronger colours
    log_every: 20
    validate_every: 100
  minutes: &minutes
    <<: *soap
    steps: 1000
    batch: 8
    learning_rate: 0.003
    weight_decay: 0.3
    warmup: 20
    log_every: 25
    validate_every: 250
  hours: &hours
    <<: *soap
    batch: 12
    learning_rate: 0.002
    eps: 1.0e-12
    weight_decay: 0.1
    warmup: 100
    average: 0.995
  open_start: &open_start {<<: *hours, candidates: 3, recolour: 0.1, validate_every: 500, validation_crop: 256}
  open_finish: &open_finish {<<: *open_start, learning_rate: 0.0008, warmup: 30, validate_every: 1000}
  gpu: &gpu
    <<: *hours
    batch: 64
    echoes: 8  # each drawn batch serves eight steps, turned another way each time
    recolour: 0.1
    average: 0.998
    log_every: 500
    validate_every: 4000
  two_cores: &two_cores {<<: *hours, validate_every: 2000}
  from_interpolation: &from_interpolation
    <<: *two_cores
    initial: identity  # the network begins as interpolation, with no layer added
  trial: &trial {<<: *from_interpolation, learning_rate: 0.003, warmup: 20}
  pooling_trial: &pooling_trial {<<: *trial, layer_rates: {replica_output: 0.05}}
  polish: &polish {<<: *two_cores, loss: mse, batch: 4, weight_decay: 0}
  array_trial: &array_trial {<<: *trial, steps: 1200, batch: 24, layer_rates: {reconstruct.3: 0.1}}

profiles:
  # Both papers' networks, cut down to train in minutes, offline, on the photographs inside scikit-image.
  quick: &quick
    name: quick
    demonstration: true  # labels the scores, and bars these models from replacing a real champion
    datasets:
      quick_mosaics:
        sources:
          samples: {kind: scikit-image}
        task: {scale: 2, cfa: RGGB, shrink: progressive}
        patches: {size: 48, stride: 24}  # in ground-truth pixels
      quick_x4:
        sources:
          samples: {kind: scikit-image}
        task: {scale: 4, channels: luma, shrink: bicubic}
        patches: {size: 64, stride: 24}
    experiments:  # each name is also that of the registered model
      quick_joint:
        dataset: quick_mosaics
        network:
          file: jdsr/models/joint.py
          width: 24
          blocks: 3
          skip: true  # not in the paper: learn only what classical interpolation misses
        train: {<<: *seconds, steps: 600, learning_rate: 0.015}
        evaluate: {protocol: rgb}
        register:
          promote: false  # true makes each new version the champion if it earns that
      quick_lpcn:
        dataset: quick_x4
        network: {file: jdsr/models/lpcn.py, plus: false, width: 32, strides: [2, 1, 1], skip: true}
        train: {<<: *seconds, steps: 400, batch: 12}
        evaluate: {protocol: luma}
      quick_lpcn_plus:
        dataset: quick_x4
        network: {file: jdsr/models/lpcn.py, plus: true, width: 16, strides: [2, 1, 1], skip: true}
        train: {<<: *seconds, steps: 500}
        evaluate: {protocol: luma}

  # Both papers at full size. Values marked "ours" are not given there; docs/papers.md has the reasons.
  paper: &paper
    name: paper
    demonstration: false
    datasets:
      raise: &raise
        sources:
          raise:
            kind: raise
            manifest: data/RAISE_all.csv  # or its zip; docs/data.md says where to get it
            format: tiff  # or nef, developed by LibRaw
            min_megapixels: 16  # only larger pictures are kept
            landscapes: 4000  # training pictures with that keyword
            others: 2000  # further training pictures; they also make up for missing landscapes
            valid: 20  # ours
            test: 50
            seed: 0  # of the splits
            halvings: 1  # of the sides, from the original to the ground truth
            step: 1.25  # of that progressive halving
          Kodak24: {kind: published, name: Kodak24}  # ours: a test set that others can score too
        prepare:
          min_side: 64  # smaller pictures are left out
          max_left_out: 0.02  # the stage fails if a larger share of any source is unreadable or too small
          leak_similarity: 0.5  # a training picture this like a validation or test picture is dropped
        task:
          scale: 2
          cfa: RGGB  # or GRBG, GBRG, BGGR, quad_bayer, xtrans, CYGM, RGBE, or rows of letters such as RG/GB
          channels: rgb
          shrink: progressive  # from the ground truth to the input
          step: 1.25
        patches:
          size: 128  # in ground-truth pixels: 64x64 mosaics
          stride: 128  # ours
      div2k: &div2k
        sources: &div2k_sources
          DIV2K_train: {kind: published, name: DIV2K_train}
          DIV2K_valid: {kind: published, name: DIV2K_valid}
          Set5: {kind: published, name: Set5}
          Set14: {kind: published, name: Set14}
          BSD100: {kind: published, name: BSD100}
          Urban100: {kind: published, name: Urban100}  # ours
        prepare:
          max_left_out: 0  # a benchmark with a picture missing is another benchmark
        task:
          scale: 4
          channels: luma
          shrink: bicubic  # one step, as the benchmarks do
        patches: {size: 96, stride: 80}
    experiments:
      joint: &joint
        dataset: raise
        network: {file: jdsr/models/joint.py, width: 256, blocks: 24, skip: false}
        train: {<<: *joint_paper}
        evaluate:
          protocol: rgb  # ours
          shave: 4  # pixels left out at each edge
          crop: null  # score central crops of this side; null scores whole pictures
          self_ensemble: false  # also score the model's mean over flips and transposes: eight times the work
      lpcn: &lpcn
        dataset: div2k
        network: &lpcn_network
          file: jdsr/models/lpcn.py
          plus: false
          pooling: 2  # the paper's r
          width: 64  # 16 filters for each of the four replicas
          strides: [1, 2, 1, 1, 1]  # ours: one for each encoder layer, which the decoder mirrors
          skip: false
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      lpcn_plus: &lpcn_plus
        dataset: div2k
        network: {<<: *lpcn_network, plus: true}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}

  # The second paper's comparison networks, and the first paper's sequential row: DemosaicNet, then SRCNN at x2.
  tables: &tables
    name: tables
    demonstration: false
    datasets:
      raise: *raise
      div2k: *div2k
      div2k_x2:
        sources: *div2k_sources
        prepare: {max_left_out: 0}
        task: {scale: 2, channels: luma, shrink: bicubic}
        patches: {size: 96, stride: 80}
    experiments:  # one recipe for all the x4 networks is our choice
      lpcn: *lpcn
      lpcn_plus: *lpcn_plus
      srcnn:
        dataset: div2k
        network: &srcnn {file: jdsr/models/srcnn.py, kernels: [9, 1, 5], width: 64}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      espcn:
        dataset: div2k
        network: &espcn {file: jdsr/models/espcn.py, width: 64}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      fsrcnn:
        dataset: div2k
        network: &fsrcnn {file: jdsr/models/fsrcnn.py, width: 56, mapping_width: 12, mapping_layers: 4}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      rednet:
        dataset: div2k
        network: &rednet {file: jdsr/models/rednet.py, width: 64, layers: 30}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      srcnn_x2:
        dataset: div2k_x2
        network: &srcnn_x2 {<<: *srcnn, kernels: [9, 5, 5]}
        train: {<<: *lpcn_paper}
        evaluate: {protocol: luma}
      joint:
        <<: *joint
        evaluate:
          protocol: rgb
          demosaicers: [demosaicnet]  # needs the demosaicnet extra
          compare_with: srcnn_x2  # follows each demosaicer

  # Both papers' tables on two cores: their layers, with our recipe. docs/papers.md says what goes into pictures/.
  reproduce: &reproduce
    name: reproduce
    demonstration: false
    datasets:
      mix_x4:
        sources: &mix_x4_all
          <<: &mix_x4_sources
            <<: &mix
              div2k_quarter: {kind: folder, path: pictures/DIV2K_train_LR_bicubic/X4, split: train}
              div2k_half: {kind: folder, path: pictures/DIV2K_train_HR, split: train, halvings: 1}
              clic_half: {kind: folder, path: pictures/CLIC2025, split: train, halvings: 1}
              t91: {kind: folder, path: pictures/T91, split: train}
              valid: {kind: folder, path: pictures/DIV2K_valid_crops, split: valid}
            div2k: {kind: folder, path: pictures/DIV2K_train_HR, split: train}
            Set5: {kind: folder, path: pictures/test/Set5, split: test}
            Set14: {kind: folder, path: pictures/test/Set14, split: test}
            BSD100: {kind: folder, path: pictures/test/BSD100, split: test}
          Urban100: {kind: folder, path: pictures/test/Urban100, split: test}
        task: &mix_x4_task {scale: 4, channels: luma, shrink: bicubic}
        patches: &mix_x4_patches {size: 96, stride: 48, repeat: {t91: 12, div2k_half: 2, clic_half: 2}}
      mix_x4_wide: {sources: *mix_x4_all, task: {<<: *mix_x4_task}, patches: {<<: *mix_x4_patches, size: 192}}
      mix_pooling: {sources: *mix_x4_sources, task: {<<: *mix_x4_task}, patches: {<<: *mix_x4_patches}}
      mix_bayer:
        sources:
          <<: &mix_mosaic_sources
            <<: *mix
            Kodak24: {kind: folder, path: pictures/test/Kodak24, split: test}
            McMaster: {kind: folder, path: pictures/test/McMaster, split: test}  # remove it if you do not have it
          large: {kind: folder, path: pictures/test/large, split: test, halvings: 1}
        task: &mix_mosaic {scale: 2, cfa: RGGB, shrink: progressive}
        patches: &mix_patches {size: 72, stride: 48, repeat: {t91: 2, div2k_half: 2, clic_half: 2}}
      mix_xtrans: {sources: *mix_mosaic_sources, task: {<<: *mix_mosaic, cfa: xtrans}, patches: {<<: *mix_patches}}
      mix_quad_bayer: {sources: *mix_mosaic_sources, task: {<<: *mix_mosaic, cfa: quad_bayer}, patches: {<<: *mix_patches}}
      mix_cygm: {sources: *mix_mosaic_sources, task: {<<: *mix_mosaic, cfa: CYGM}, patches: {<<: *mix_patches}}
      mix_rgbe: {sources: *mix_mosaic_sources, task: {<<: *mix_mosaic, cfa: RGBE}, patches: {<<: *mix_patches}}
      mix_x2_bicubic:
        sources: *mix
        task: {scale: 2, channels: luma, shrink: bicubic}
        patches: {<<: *mix_patches, size: 48}
      mix_x2_progressive:
        sources: *mix
        task: {scale: 2, channels: luma, shrink: progressive}
        patches: {<<: *mix_patches, size: 48}
    experiments:
      # The x4 paper's Table 1.
      lpcn_first:
        dataset: mix_pooling
        network: {<<: *lpcn_network}
        train: {<<: *from_interpolation, steps: 16000, layer_rates: {replica_output: 0.05}}
        evaluate: {protocol: luma}
      lpcn_cpu:
        dataset: mix_x4_wide
        train: {<<: *polish, start_from: lpcn_first, steps: 6500, learning_rate: 0.0002, layer_rates: {replica_output: 0.05}}
        evaluate: {protocol: luma}
      lpcn_plus_cpu:
        dataset: mix_x4_wide
        network: {plus: true}
        train:
          <<: *polish
          start_from: lpcn_cpu
          steps: 300
          learning_rate: 0.001
          warmup: 10
          # Factors on that rate. Only the second branch's own layers learn: steps on the shared ones lost more.
          layer_rates: {fuse_replicas: 0, encoder_decoder: 0, replica_output: 0, mix: 0, whole_output: 0.05}
        evaluate: {protocol: luma}
      srcnn_cpu:
        dataset: mix_x4
        network: {<<: *srcnn}
        train: {<<: *from_interpolation, steps: 12000, batch: 4, layer_rates: {layers.4: 0.1}}
        evaluate: {protocol: luma}
      espcn_cpu:
        dataset: mix_x4
        network: {<<: *espcn}
        train: {<<: *two_cores, steps: 16000, learning_rate: 0.005, weight_decay: 0, layer_rates: {layers.4: 0.2}}
        evaluate: {protocol: luma}
      fsrcnn_cpu:
        dataset: mix_x4
        network: {<<: *fsrcnn}
        train: {<<: *two_cores, steps: 12000, learning_rate: 0.005, weight_decay: 0, layer_rates: {layers.14: 0.05}}
        evaluate: {protocol: luma}
      rednet_cpu:
        dataset: mix_x4
        network: {<<: *rednet}
        train: {<<: *two_cores, steps: 800, batch: 2, warmup: 20, layer_rates: {output: 0.2}}
        evaluate: {protocol: luma}
      # Its claim: the same encoder and decoder with and without lossless pooling, for steps that take as long.
      pooled_0:
        dataset: mix_pooling
        network: {<<: *lpcn_network}
        train: {<<: *pooling_trial, steps: 880, seed: 0}
        evaluate: {protocol: luma}
      pooled_1:
        dataset: mix_pooling
        network: {<<: *lpcn_network}
        train: {<<: *pooling_trial, steps: 880, seed: 1}
        evaluate: {protocol: luma}
      pooled_2:
        dataset: mix_pooling
        network: {<<: *lpcn_network}
        train: {<<: *pooling_trial, steps: 880, seed: 2}
        evaluate: {protocol: luma}
      unpooled_0:
        dataset: mix_pooling
        network: {<<: *lpcn_network, pooling: 1}
        train: {<<: *pooling_trial, steps: 245, seed: 0}
        evaluate: {protocol: luma}
      unpooled_1:
        dataset: mix_pooling
        network: {<<: *lpcn_network, pooling: 1}
        train: {<<: *pooling_trial, steps: 245, seed: 1}
        evaluate: {protocol: luma}
      unpooled_2:
        dataset: mix_pooling
        network: {<<: *lpcn_network, pooling: 1}
        train: {<<: *pooling_trial, steps: 245, seed: 2}
        evaluate: {protocol: luma}
      # The joint paper's Table 2. Its SRCNN knows one bicubic step; the fair one knows the progressive shrink.
      srcnn_x2_bicubic:
        dataset: mix_x2_bicubic
        network: {<<: *srcnn_x2}
        train: {<<: *from_interpolation, steps: 4000, batch: 8, layer_rates: {layers.4: 0.1}}
        evaluate: {protocol: luma}
      srcnn_x2_progressive:
        dataset: mix_x2_progressive
        network: {<<: *srcnn_x2}
        train: {<<: *from_interpolation, steps: 4000, batch: 8, layer_rates: {layers.4: 0.1}}
        evaluate: {protocol: luma}
      joint_cpu:
        dataset: mix_bayer
        network: {file: jdsr/models/joint.py, width: 64, blocks: 4}
        train: {<<: *from_interpolation, steps: 14000, batch: 8, layer_rates: {reconstruct.3: 0.1}}
        evaluate: {demosaicers: [demosaicnet], compare_with: [srcnn_x2_bicubic, srcnn_x2_progressive]}
      # Its other filter arrays.
      joint_xtrans:
        dataset: mix_xtrans
        network: {file: jdsr/models/joint.py, width: 108, blocks: 2}
        train: {<<: *array_trial}
      joint_quad_bayer:
        dataset: mix_quad_bayer
        network: {file: jdsr/models/joint.py, width: 64, blocks: 2}
        train: {<<: *array_trial}
      joint_cygm:
        dataset: mix_cygm
        network: {file: jdsr/models/joint.py, width: 64, blocks: 2}
        train: {<<: *array_trial}
      joint_rgbe:
        dataset: mix_rgbe
        network: {file: jdsr/models/joint.py, width: 64, blocks: 2}
        train: {<<: *array_trial}

  # Our compact network for both tasks, on your own photographs: `jdsr use photos FOLDER`.
  photos: &photos
    name: photos
    demonstration: false
    datasets:
      photos_mosaics:
        sources: &own_photos
          photos:
            kind: folder
            path: photos  # your photographs, at any depth
            halvings: 1  # removes the camera's own demosaicing, noise and JPEG marks; 0 for small, clean pictures
            split: auto  # by a hash of each name, so that no picture ever moves; or train, valid or test
            valid_share: 0.1
            test_share: 0.1
        task: {scale: 2, cfa: RGGB, shrink: bicubic}
        patches: {size: 96, stride: 48}
      photos_x4:
        sources: *own_photos
        task: {scale: 4, channels: rgb, shrink: bicubic}
        patches: {size: 96, stride: 48}
    experiments:
      photos_joint:
        dataset: photos_mosaics
        network: {file: jdsr/models/compact.py, width: 64, blocks: 5, activation: abs}
        train: {<<: *minutes}
        evaluate: {protocol: rgb}
      photos_x4:
        dataset: photos_x4
        network: {file: jdsr/models/compact.py, width: 64, blocks: 5, activation: abs}
        train: {<<: *minutes}
        evaluate: {protocol: luma}

  # The shipped models, from random weights on. docs/models.md says what goes into pictures/.
  compact: &compact
    name: compact
    demonstration: false
    datasets:
      camera_bayer:
        sources: &camera_sources
          <<: &open  # all openly licensed, and shrunk until they are sharp
            clic_71: {kind: folder, path: pictures/CLIC2025, split: train, halvings: 0.5}
            clic_50: {kind: folder, path: pictures/CLIC2025, split: train, halvings: 1}
            cid22: {kind: folder, path: pictures/CID22/training, split: train}
            gb82: {kind: folder, path: pictures/GB82, split: train}
            budgie_35: {kind: folder, path: pictures/Budgie, split: train, halvings: 1.5}
            budgie_25: {kind: folder, path: pictures/Budgie, split: train, halvings: 2}
            debian_50: {kind: folder, path: pictures/Debian, split: train, halvings: 1}
          valid: {kind: folder, path: pictures/CID22/validation, split: valid}
        task: &camera
          scale: 2
          cfa: RGGB
          degradations:  # drawn anew for each sample; docs/degradations.md has the steps
            - {name: camera_colours, probability: 0.9}
            - {name: exposure, stops: [-3.5, 0]}
            - {name: lens_blur, sigma: [0.3, 1.5]}
            - {name: fringes, red: [-1.1, 1.1], blue: [-1.1, 1.1], probability: 0.4}
            - {name: shrink, kernel: area, linear: true}  # square sites that gather light
            - {name: sensor_noise, shot: [0.000006, 0.008], read: [0.00004, 0.012]}
        patches: &open_patches
          size: 96
          stride: 48
          repeat: &open_repeat {clic_50: 2, cid22: 3, gb82: 3, budgie_35: 2, budgie_25: 2}
      camera_xtrans: {sources: *camera_sources, task: {<<: *camera, cfa: xtrans}, patches: {<<: *open_patches}}
      photo_x4:
        sources: &photo_sources
          <<: *camera_sources
          clic: {kind: folder, path: pictures/CLIC2025, split: train}
          screens: {kind: folder, path: pictures/GB82_screens, split: train}
        task:
          scale: 4
          degradations:
            - {name: lens_blur, sigma: [0.2, 2], probability: 0.1}
            - &any_shrink {name: shrink, kernel: [bicubic, bicubic, bicubic, lanczos, lanczos, area, bilinear, aliased]}
            - &camera_noise {name: sensor_noise, shot: [0.00001, 0.0005], read: [0.0001, 0.002], probability: 0.05}
            - &first_jpeg {name: jpeg, quality: [75, 98], chroma: [420, 422], probability: 0.05}
            - &sharpened {name: sharpen, amount: [0.3, 1], sigma: [0.6, 1.4], probability: 0.2}
            - &grain {name: gaussian_noise, sigma: [0, 0.015], grey: [true, false], probability: 0.05}
            - &last_jpeg {name: jpeg, quality: [55, 98], chroma: [420, 420, 422, 444], probability: 0.45}
            - &last_webp {name: webp, quality: [60, 95], probability: 0.05}
            - quantise
        patches: {<<: *open_patches, size: 128}
      photo_x2:
        sources: *photo_sources
        task:
          scale: 2
          degradations: [{name: lens_blur, sigma: [0.2, 1], probability: 0.1}, *any_shrink, *camera_noise, *first_jpeg,
                         *sharpened, *grain, *last_jpeg, *last_webp, quantise]
        patches: {<<: *open_patches, size: 64}
      clean_mosaics: {sources: *camera_sources, task: {scale: 2, cfa: RGGB, shrink: bicubic}, patches: {<<: *open_patches}}
      clean_x4: {sources: *photo_sources, task: {scale: 4, shrink: bicubic}, patches: {<<: *open_patches, size: 128}}
      compact_x4:
        sources: &compact_sources
          div2k: {kind: folder, path: pictures/train/div2k, split: train}
          div2k_71: {kind: folder, path: pictures/train/div2k, split: train, halvings: 0.5}
          div2k_50: {kind: folder, path: pictures/train/div2k, split: train, halvings: 1}
          div2k_35: {kind: folder, path: pictures/train/div2k, split: train, halvings: 1.5}
          t91: {kind: folder, path: pictures/train/t91, split: train}
          bsds: {kind: folder, path: pictures/train/bsds, split: train}
          debian_35: {kind: folder, path: pictures/debian, split: train, halvings: 1.5}
          debian_25: {kind: folder, path: pictures/debian, split: train, halvings: 2}
          valid: {kind: folder, path: pictures/valid/div2k, split: valid}
          valid_halved: {kind: folder, path: pictures/valid/div2k, split: valid, halvings: 1}
          # Listing the test sets also drops their pictures from training: BSDS holds one of Set5.
          Kodak24: {kind: folder, path: pictures/test/Kodak24, split: test}
          Set5: {kind: folder, path: pictures/test/Set5, split: test}
          Set14: {kind: folder, path: pictures/test/Set14, split: test}
          BSD100: {kind: folder, path: pictures/test/BSD100, split: test}
        task: {scale: 4, channels: rgb, shrink: bicubic}
        patches:
          size: 160
          stride: 48
          repeat: &compact_repeat {div2k_50: 2, div2k_35: 2, bsds: 3, t91: 4}  # detailed or varied, but small
      compact_mosaics:
        sources: *compact_sources
        task: {scale: 2, cfa: RGGB, shrink: bicubic}
        patches: {size: 160, stride: 48, repeat: *compact_repeat}
    experiments:
      # Edges are learnt several times faster from clean inputs, so the models for real files begin on those.
      clean_joint:
        dataset: clean_mosaics
        network: &compact_network {file: jdsr/models/compact.py, width: 64, blocks: 10, activation: abs}
        train: {<<: *open_start, steps: 4000}
      compact_camera:
        dataset: camera_bayer
        train: {<<: *open_finish, start_from: clean_joint, steps: 11000}
      first_xtrans:
        dataset: camera_xtrans
        network: {cell: 2}
        train: {<<: *open_finish, start_from: clean_joint, start_partly: true, steps: 2000, learning_rate: 0.002}
      compact_camera_xtrans:
        dataset: camera_xtrans
        train: {<<: *open_finish, start_from: first_xtrans, steps: 4800, seed: 1}
      clean_x4:
        dataset: clean_x4
        network: {<<: *compact_network, width: 48, blocks: 14}
        train: {<<: *open_start, steps: 2000, batch: 8}
        evaluate: {protocol: luma}
      compact_photo:
        dataset: photo_x4
        train: {<<: *open_finish, start_from: clean_x4, steps: 4000, batch: 8}
        evaluate: {protocol: luma}
      compact_photo_x2:
        dataset: photo_x2
        network: {blocks: 10}
        train: {<<: *open_finish, start_from: compact_photo, start_partly: true, steps: 1500, batch: 8}
        evaluate: {protocol: luma}
      compact_x4:
        dataset: compact_x4
        network: {file: jdsr/models/compact.py, width: 48, blocks: 10, activation: abs}
        train: {<<: *hours, steps: 17000, candidates: 3, recolour: 0.1, validation_crop: 768}
        evaluate: {protocol: luma}
      compact_joint:
        dataset: compact_mosaics
        network: {file: jdsr/models/compact.py, width: 64, blocks: 6, activation: abs}
        train: {<<: *hours, steps: 22000, batch: 16, candidates: 3, recolour: 0.15, validation_crop: 768}

  # Larger networks for the benchmarks, on more pictures, for a GPU. No shipped model comes from these.
  larger: &larger
    name: larger
    demonstration: false
    datasets:
      benchmark_x4:
        sources: &benchmark_sources
          <<: *open
          clic: {kind: folder, path: pictures/CLIC2025, split: train}
          div2k: {kind: folder, path: pictures/DIV2K_train_HR, split: train}
          div2k_71: {kind: folder, path: pictures/DIV2K_train_HR, split: train, halvings: 0.5}
          div2k_50: {kind: folder, path: pictures/DIV2K_train_HR, split: train, halvings: 1}
          div2k_25: {kind: folder, path: pictures/DIV2K_train_LR_bicubic/X4, split: train}
          xiph: {kind: folder, path: pictures/Xiph, split: train}
          xiph_71: {kind: folder, path: pictures/Xiph, split: train, halvings: 0.5}
          valid: {kind: folder, path: pictures/DIV2K_valid_crops, split: valid}
          # Listing the test sets also drops any copy of their pictures from training.
          Set5: {kind: folder, path: pictures/test/Set5, split: test}
          Set14: {kind: folder, path: pictures/test/Set14, split: test}
          BSD100: {kind: folder, path: pictures/test/BSD100, split: test}
          Urban100: {kind: folder, path: pictures/test/Urban100, split: test}
          Kodak24: {kind: folder, path: pictures/test/Kodak24, split: test}
          McMaster: {kind: folder, path: pictures/test/McMaster, split: test}
        task: {scale: 4, channels: rgb, shrink: bicubic}
        patches: &benchmark_patches
          size: 256
          stride: 48
          repeat: {<<: *open_repeat, cid22: 4, div2k_50: 2, div2k_25: 9, xiph_71: 2}  # detailed or varied, but small
      benchmark_mosaics:
        sources: *benchmark_sources
        task: {scale: 2, cfa: RGGB, shrink: bicubic}
        patches: {<<: *benchmark_patches}
    experiments:
      larger_x4:
        dataset: benchmark_x4
        network: {<<: *compact_network, blocks: 12}
        train: {<<: *gpu, steps: 30000}
        evaluate: {protocol: luma}
      larger_joint:
        dataset: benchmark_mosaics
        network: {<<: *compact_network, blocks: 22}
        train: {<<: *gpu, steps: 24000, batch: 48}

active: *quick
