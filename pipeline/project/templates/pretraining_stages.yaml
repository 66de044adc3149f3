# The stages of `dvc repro`. `code` and `sources` always run. Every other stage reruns only when its
# data, its parameters or the fingerprint of its code in data/code/ changes.
# An interrupted `teacher` or `train` resumes from data/<backbone>/checkpoints/.
# Large outputs have `cache: false`, so that they are not stored twice.
stages:
  code:
    cmd: python -m pipeline.stages.code
    always_changed: true
    outs: [data/code: {cache: false}, data/run-mode.txt: {cache: false}]

  sources:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.sources ${item}
      always_changed: true
      params: [sources]
      outs:
        - data/${item}/sources.json: {cache: false}

  prepare:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.prepare ${item}
      params: ["${item}.data"]
      deps: [data/code/prepare, "data/${item}/sources.json"]
      outs:
        - &corpus data/${item}/corpus: {cache: false}

  teacher:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.teacher ${item}
      params: ["${item}.teacher"]
      deps: [data/code/teacher, *corpus]
      outs:
        - &features data/${item}/teacher: {cache: false}

  targets:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.targets ${item}
      params: ["${item}.data.seed", "${item}.model.embedding_size"]
      deps: [data/code/targets, *corpus, *features]
      outs:
        - &targets data/${item}/targets.npy: {cache: false}

  train:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.train ${item}
      params: ["${item}.frontend", "${item}.model", "${item}.train"]
      deps: [data/code/train, *corpus, *targets]
      outs:
        - &backbone models/${item}/backbone.npz: {cache: false}
        - &curves reports/${item}/curves.csv: {cache: false}

  card:
    foreach: ${backbones}
    do:
      cmd: python -m pipeline.stages.pretraining.card ${item}
      params: [sources, "${item}"]
      deps: [data/code/card, *corpus, *backbone, *curves]
      outs:
        - models/${item}/MODEL_CARD.md: {cache: false}
