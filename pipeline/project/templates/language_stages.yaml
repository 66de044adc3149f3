# The stages of `dvc repro`. `code` and `sources` always run. Every other stage reruns only when its
# data, its parameters or the fingerprint of its code in data/code/ changes.
stages:
  code:
    cmd: python -m pipeline.stages.code
    always_changed: true
    outs: [data/code: {cache: false}, data/run-mode.txt: {cache: false}]

  download:  # nothing depends on it, so that one task can be built without the others' sources
    foreach: ${sources}
    do:
      cmd: python -m pipeline.stages.language.download ${key}
      params:
        - sources.${key}

  sources:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.sources ${key}
      always_changed: true
      outs:
        - data/${key}/sources.json: {cache: false}

  prepare:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.prepare ${key}
      params:
        - ${key}.data
      deps:
        - data/code/prepare
        - data/${key}/sources.json
      outs:
        - data/${key}/prepared/vocabulary.json
        - data/${key}/prepared/train.json
        - data/${key}/prepared/validation.json
        - data/${key}/prepared/test.json
        - models/${key}/groups.json: {cache: false, persist: true}
        - reports/${key}/data.json: {cache: false}

  budget:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.budget ${key}
      params:
        - ${key}.model
        - ${key}.quantize.bits
        - ${key}.board
      deps:
        - data/code/budget
        - data/${key}/prepared/vocabulary.json
      outs:
        - data/${key}/budget.txt

  train:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.train ${key}
      params:
        - ${key}.model
        - ${key}.train
      deps:
        - data/code/train
        - data/${key}/budget.txt
        - data/${key}/prepared/vocabulary.json
        - data/${key}/prepared/train.json
        - data/${key}/prepared/validation.json
      outs:
        - models/${key}/weights.npz
      plots:
        - reports/${key}/curves.csv:
            cache: false
            title: "${key}: learning curve"
            x: epoch
            y: validation_loss

  quantize:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.quantize ${key}
      params:
        - ${key}.quantize.bits
        - ${key}.sampling
      deps:
        - data/code/quantize
        - data/${key}/prepared/vocabulary.json
        - data/${key}/prepared/train.json
        - models/${key}/weights.npz
      outs:
        - models/${key}/model.bin: {cache: false}

  evaluate:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.evaluate ${key}
      params:
        - ${key}.quantize.bits
      deps:
        - data/code/evaluate
        - data/${key}/prepared/train.json
        - data/${key}/prepared/validation.json
        - data/${key}/prepared/test.json
        - models/${key}/weights.npz
        - models/${key}/model.bin
      outs:
        - reports/${key}/metrics.json: {cache: false}
      metrics:
        - reports/${key}/summary.json: {cache: false}

  export:
    foreach: ${languages}
    do:
      cmd: python -m pipeline.stages.language.export ${key}
      params:
        - ${key}.quantize
        - ${key}.board
        - sources.${item}.credit
      deps:
        - data/code/export
        - models/${key}/model.bin
        - reports/${key}/metrics.json
        - data/run-mode.txt  # an experiment continues past a missed gate, so `dvc repro` looks again
      outs:
        - firmware/language/model/${key}: {cache: false, persist: true}
