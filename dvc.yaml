# The stages of `dvc repro`. `code` and `sources` always run. Every other stage reruns only when its
# data, its parameters or the fingerprint of its code in data/code/ changes.
# Outputs with `cache: false` are committed to git, unless they are under data/ or dist/. DVC
# deletes a stage's outputs before running it, unless they have `persist: true`.
stages:
  code:
    cmd: python -m pipeline.stages.code
    always_changed: true
    outs: [data/code: {cache: false}, data/run-mode.txt: {cache: false}]

  download:  # nothing depends on it, so that one task can be built without the others' sources
    foreach: ${sources}
    do:
      cmd: python -m pipeline.stages.download ${key}
      params: ["sources.${key}"]

  sources:  # DVC cannot expand a list into `deps`, so later stages depend on these digests
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.sources ${item}
      always_changed: true
      params: [sources]
      outs:
        - data/${item}/sources.json: {cache: false}
        - data/${item}/network.txt: {cache: false}  # the fingerprint of a custom network or a backbone
        - data/${item}/version.txt: {cache: false}  # DVC cannot track a parameter that may be absent

  check:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.check ${item}
      params: ["${item}.data", "${item}.check"]
      deps: [data/code/check, "data/${item}/sources.json"]
      outs: ["data/${item}/manifest.json", "reports/${item}/check.json": {cache: false}]

  split:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.split ${item}
      params: ["${item}.data", "${item}.split"]
      deps: [data/code/split, "data/${item}/sources.json", "data/${item}/manifest.json"]
      outs:
        - data/${item}/split.json  # includes a digest of each recording's samples
        - models/${item}/groups.json: {cache: false, persist: true}
        - reports/${item}/data.json: {cache: false}

  prepare:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.prepare ${item}
      params: ["${item}.data", "${item}.prepare"]
      deps: [data/code/prepare, "data/${item}/sources.json", "data/${item}/split.json"]
      outs:
        - &train data/${item}/prepared/train
        - &validation data/${item}/prepared/validation
        - &test data/${item}/prepared/test

  budget:  # separate from `train`, so that a change to the compiler or a limit retrains nothing
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.budget ${item}
      params: ["${item}.frontend", "${item}.model", "${item}.board"]
      deps: [data/code/budget, &network "data/${item}/network.txt", *train]
      outs:
        - &budget data/${item}/budget.txt

  train:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.train ${item}
      params: ["${item}.frontend", "${item}.model", "${item}.train"]
      deps: [data/code/train, *network, *budget, *train, *validation]
      outs:
        - &weights models/${item}/weights.npz
      plots:
        - reports/${item}/curves.csv:
            cache: false
            title: "${item}: learning curve"
            x: epoch
            y: validation_accuracy
            y_label: validation accuracy, in float

  quantize:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.quantize ${item}
      params: ["${item}.frontend", "${item}.model", "${item}.quantize"]
      deps: [data/code/quantize, *network, *train, *validation, *weights]
      outs:
        - &tflite models/${item}/model.tflite: {cache: false}
        - &interface models/${item}/interface.json: {cache: false}
        - &quantization reports/${item}/quantization.json: {cache: false}

  calibrate:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.calibrate ${item}
      params: ["${item}.calibrate"]
      deps: [data/code/calibrate, *train, *validation, *tflite, *interface]
      outs:
        - &decision models/${item}/decision.json: {cache: false}

  folds:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.folds ${item}
      params: ["${item}.data", "${item}.split", "${item}.frontend", "${item}.model", "${item}.train"]
      deps:
        [data/code/folds, "data/${item}/split.json", *network, *budget, *train, *validation, *test]
      outs:
        - &folds data/${item}/folds

  evaluate:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.evaluate ${item}
      params: ["${item}.calibrate"]
      deps:
        - data/code/evaluate
        - reports/${item}/data.json
        - *folds
        - *train
        - *validation
        - *test
        - *tflite
        - *interface
        - *decision
      outs:
        - &details reports/${item}/details.json: {cache: false}
        - &metrics reports/${item}/metrics.json: {cache: false}
        - reports/${item}/counts.json: {cache: false}
      metrics:  # only the main ones, since DVC prints all that it is given
        - reports/${item}/summary.json: {cache: false}
      plots:
        - reports/${item}/confusion.csv:
            cache: false
            title: "${item}: fraction of each class's test windows"
            template: confusion_normalized
            x: predicted
            y: actual

  verify:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.verify ${item}
      params: ["${item}.board", "${item}.quantize", "${item}.verify"]
      deps:
        [data/code/verify, *test, *tflite, *interface, *decision, *details, *metrics, *quantization]
      outs:
        - &verification reports/${item}/verify.json: {cache: false}

  export:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.export ${item}
      deps:
        - data/code/export
        - data/run-mode.txt  # an experiment continues past a missed gate, so `dvc repro` looks again
        - data/${item}/version.txt
        - firmware/components/tinyml  # the packages copy it, comments included
        - reports/${item}/data.json
        - *details
        - *metrics
        - *verification
        - *tflite
        - *interface
        - *decision
      outs:
        - firmware/main/model/${item}: {cache: false, persist: true}
        - dist/${item}: {cache: false, persist: true}

  explore:
    foreach: ${tasks}
    do:
      cmd: python -m pipeline.stages.explore ${item}
      deps: [data/code/explore, *train, *validation, *test, *tflite, *interface, *decision]
      outs: ["data/for-report/${item}.json"]

  report:  # it cannot depend on reports/, which holds its output, so it follows all that changes them
    cmd: python -m pipeline.stages.report
    params: [params.yaml: null]
    deps: [data/code/report, data/code, data/for-report, models, firmware/main/model]
    outs: [reports/index.html]
