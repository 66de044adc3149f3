"""The error analysis, and the report in a real browser."""

import base64
import io
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soundfile

from pipeline.common.files import write_file
from pipeline.common.paths import REPORT_PATH, TaskPaths
from pipeline.compiler.cost import estimate_instructions
from pipeline.evaluation.embedding import compute_embeddings, project_embeddings
from pipeline.evaluation.error_analysis import (
    ClassProbabilities,
    analyze_errors,
    compute_layer_costs,
    find_false_alarms,
    find_misclassified_windows,
    find_misses,
    select_worst_examples,
    sweep_thresholds,
)
from pipeline.evaluation.gates import check_gates
from pipeline.evaluation.media import encode_mp3
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.sampling import count_samples, subsample_corpus
from pipeline.evaluation.scoring import compute_metric_details, compute_split_metrics
from pipeline.evaluation.streaming_inference import DetectedEvents, StreamingOutputs
from pipeline.evaluation.targets import get_calibration_targets
from pipeline.params.task import VerifyParams, load_params
from pipeline.report.axes import Axis
from pipeline.report.page import render_report
from pipeline.report.results import render_model_card
from pipeline.report.summary import format_duration
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.cost import estimate_device_cost
from pipeline.schemas.decision import SCORE_ONE, Decision
from pipeline.schemas.error_analysis import ErrorAnalysis
from pipeline.schemas.manifest import SPLITS, ClassSize, DataSummary
from pipeline.schemas.metrics import CrossValidationMetrics, Metrics
from pipeline.schemas.quantization import QuantizationMetrics
from pipeline.schemas.verification import ModelParity, Verification
from pipeline.stages import report
from support.bundles import (
    GRAVITY,
    IMU,
    MICROPHONE,
    SPECTRAL,
    create_corpus,
    create_mel_params,
    create_spectrogram_params,
    create_untrained_bundle,
)
from support.gates import NO_GATES
from support.paths import ROOT

MARKUP_LABELS = [
    "</script><script>window.injected = 1</script>",
    "\"'><img src=x onerror='window.injected = 1'>",
    "{{ 7 * 7 }} &amp; <!-- " + "long" * 20,
]
SPECIES = [f"species_{index}" for index in range(64)]
TASKS = {  # front end, classes and target count
    "kws": (create_mel_params(), MARKUP_LABELS, 2),
    "birds": (create_spectrogram_params(fft=512, hop_ms=20, bands=32), SPECIES, 63),
    "motion": (GRAVITY, MARKUP_LABELS[:2], 2),
    "spectral": (SPECTRAL, list("abc"), 2),
}
REPORTED_TASKS = ("kws", "birds", "motion")
NOT_HELD_OUT = {MARKUP_LABELS[1]: "its recordings are one session"}
STRICT_GATES = VerifyParams(**NO_GATES, min_accuracy=1, min_recall=1, max_false_alarms_per_hour=0)


@cache
def create_task(name):
    """Return a corpus of noise, and an untrained model's bundle and runtime."""
    frontend, classes, target_count = TASKS[name]
    bundle = create_untrained_bundle(frontend, classes, [40000] * target_count)
    sensor, rng = bundle.interface.sensor, np.random.default_rng(0)
    shape = (3 * sensor.rate_hz, sensor.channel_count)
    labels = [index % len(classes) for index in range(max(len(classes), 12))]
    rows = [(label, rng.normal(0, rng.uniform(5, 3000), shape), "every") for label in labels]
    corpus = create_corpus(sensor, rows, target_count)
    corpus.index.classes = classes
    for entry in corpus.index.entries:
        entry.kind, entry.source, old_name = MARKUP_LABELS[1], MARKUP_LABELS[0], entry.name
        entry.name = f"{MARKUP_LABELS[0]}/{old_name}"
        corpus.signals[entry.name] = corpus.signals.pop(old_name)
    return corpus, bundle, Runtime(bundle.name, bundle.generate_sources())


def create_probabilities(labels, logits):
    """Return those of recordings of 3 s, each with constant logits [class]."""
    _, bundle, _ = create_task("kws")
    bundle = replace(bundle, decision=bundle.decision.model_copy())
    bundle.decision.temperature = 10 * bundle.plan.graph.output.scale  # ten int8 steps per nat
    step_count, indices = 20, np.arange(len(labels))
    step_logits = np.repeat(np.int8(logits), step_count, axis=0)
    outputs = StreamingOutputs(
        create_corpus(MICROPHONE, [(label, np.zeros(3 * 16000), "every") for label in labels]),
        step_logits,
        anomaly_features=np.zeros((len(step_logits), 0), np.int16),
        step_counts=[step_count] * len(labels),
        window_steps=indices * step_count + step_count // 2,
        window_entries=indices,
        half_window_step_count=2,
    )
    return ClassProbabilities("validation", outputs, bundle)


def test_sweep_detects_scores_above_each_threshold():
    # With 2**13, eight int8 steps double the odds, so the top classes have odds of 3, 15 and 7.
    outputs = create_probabilities([0, 1, 2], [[13, -128, 0], [-128, 31, 0], [22, -128, 0]]).outputs
    _, bundle, runtime = create_task("kws")
    rule = bundle.decision.rule.model_copy(update={"sharpness": 2**13})
    sweep = sweep_thresholds(outputs, Decision(rule=rule), runtime)
    assert sweep.stops[sweep.chosen].threshold == 40000
    assert sweep.hours == pytest.approx(3 / 3600)
    scores = [1 / (1 + 2 ** (-margin / 8)) for margin in (13, 31, 22)]
    for point in sweep.stops:
        expected = [score >= point.threshold / SCORE_ONE for score in scores]
        assert [*point.found, point.false_alarms] == expected
    assert [point.recall for point in sweep.stops].count(0) == 1


@pytest.mark.parametrize("name", ["kws", "spectral"])
def test_calibrated_operating_point_matches_split_metrics(name):
    corpus, bundle, runtime = create_task(name)
    outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime)
    sweep = sweep_thresholds(outputs, bundle.decision, runtime)
    point = sweep.stops[sweep.chosen]
    metrics = compute_split_metrics(Predictions.from_corpus(corpus, bundle, runtime))
    assert (point.recall, point.false_alarms) == (metrics.recall, metrics.false_alarms)
    assert point.others_firing == metrics.others_firing


def test_reliability_weights_classes_equally():
    (only_bin,) = create_probabilities([0, 0, 0, 1], [[22, 0, -128]] * 4).compute_reliability()
    assert (only_bin.accuracy, only_bin.windows) == (0.5, 4)
    assert only_bin.confidence == pytest.approx(1 / (1 + np.exp(-2.2)), abs=1e-3)


def test_misclassified_windows_are_listed_without_any_event_error():
    logits = [[90, 0, 0], [0, 2, 0], [0, 90, 0], [5, 0, 0]]
    probabilities = create_probabilities([0, 0, 1, 2], logits)
    examples = select_worst_examples(find_misclassified_windows(probabilities))
    assert [(e.recording, e.label, e.guess) for e in examples] == [("3", 2, 0), ("1", 0, 1)]


@pytest.mark.parametrize(
    ("find_errors", "expected"), [(find_misses, ["2", "1"]), (find_false_alarms, ["4", "3"])]
)
def test_error_examples_are_sorted_by_severity(find_errors, expected):
    logits = [[90, 0, 0], [0, 0, 30], [0, 0, 90], [40, 0, 0], [0, 90, 0], [0, 0, 90]]
    probabilities, runtime = create_probabilities([0, 0, 1, 2, 2, 2], logits), create_task("kws")[2]
    decision = probabilities.bundle.decision
    events = DetectedEvents.from_outputs(probabilities.outputs, decision, runtime)
    examples = select_worst_examples(find_errors(probabilities, events))
    assert [example.recording for example in examples] == expected


@pytest.mark.parametrize("name", TASKS)
def test_last_layer_maps_embeddings_to_runtime_logits(name):
    corpus, bundle, runtime = create_task(name)
    outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime, keep_inputs=True)
    indices, layer = np.arange(0, len(outputs.window_steps), 2), bundle.plan.graph.operators[-1]
    input_tensor, weights, bias = layer.inputs
    embeddings = compute_embeddings(outputs.window_inputs[indices], bundle.plan.graph).astype(int)
    sums = (embeddings - input_tensor.zero_point) @ weights.values.reshape(bias.size, -1).T
    logits = (sums + bias.values) * bias.scales / layer.output.scale + layer.output.zero_point
    assert np.abs(logits.clip(-128, 127) - outputs.window_logits[indices]).max() <= 1


@pytest.mark.parametrize("shape", [(2, 1), (5, 8), (30, 1), (30, 8)])
def test_projection_accepts_few_or_identical_embeddings(shape):
    points = project_embeddings(np.zeros(shape, np.int8))
    assert points.shape == (shape[0], 2)
    assert ((points >= 0) & (points <= 1)).all()


@pytest.mark.parametrize("name", TASKS)
def test_layer_costs_sum_to_network_cost(name):
    bundle = create_task(name)[1]
    layers, plan = compute_layer_costs(bundle), bundle.plan
    instruction_count = sum(layer.instructions_per_second for layer in layers) * bundle.step_s
    tolerance = 50 * plan.stride + 20
    assert instruction_count == pytest.approx(estimate_instructions(plan), abs=tolerance)
    assert sum(layer.flash_bytes for layer in layers) == plan.flash_bytes


def test_subsample_bounds_duration_and_keeps_rare_class():
    durations_s = [(0, 10)] * 200 + [(1, 10), (2, 6000)]
    rows = [(label, np.zeros((50 * duration_s, 6)), "every") for label, duration_s in durations_s]
    corpus = create_corpus(IMU, rows)
    subset = subsample_corpus(corpus, max_duration_s=800)
    entries = subset.index.entries
    lengths = np.bincount([entry.label for entry in entries], [entry.length for entry in entries])
    assert lengths / 50 == pytest.approx([200, 10, 600], abs=2)
    for entry in entries:
        assert max(entry.centres) < entry.length == len(subset.read_signal(entry))
    assert count_samples(subsample_corpus(corpus)) == count_samples(corpus)


@pytest.mark.parametrize("rate_hz", [8000, 16000, 20000, 44100])
def test_mp3_preserves_frequency_and_normalizes_level(rate_hz):
    tone = np.int16(5000 + 900 * np.sin(2 * np.pi * 1000 * np.arange(rate_hz) / rate_hz))
    content = base64.b64decode(encode_mp3(tone[:, None], rate_hz).partition(",")[2])
    audio, mp3_rate_hz = soundfile.read(io.BytesIO(content))
    frequency_hz = np.abs(np.fft.rfft(audio)).argmax() * mp3_rate_hz / len(audio)
    assert frequency_hz == pytest.approx(1000, abs=2)
    assert audio.std() > 0.4


@pytest.mark.parametrize("max_rate", [0, 0.3, 20, 21, 1000, 54321])
def test_rate_axis_includes_zero_and_maximum(max_rate):
    axis = Axis.from_max_rate("", max_rate)
    assert 0 == axis.normalize(0) <= axis.normalize(max_rate) <= 1
    assert len(axis.ticks) <= 8


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(100, "4.2 days"), (4, "4 hours"), (1.22, "73 minutes"), (1 / 120, "30 seconds")],
)
def test_format_duration_selects_unit(hours, expected):
    assert format_duration(hours) == expected


def test_explore_and_report_stages_do_not_import_pytorch():
    code = "import sys, pipeline.stages.explore, pipeline.stages.report; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pipeline.report.page" in modules
    assert "torch" not in modules


def write_stage_outputs(name, task, corpus, bundle, runtime):
    """Write the records that the report stage reads."""
    paths, predictions = TaskPaths.from_task(name), Predictions.from_corpus(corpus, bundle, runtime)
    test, device = compute_split_metrics(predictions), estimate_device_cost(bundle, runtime)
    folds = CrossValidationMetrics(**dict(test), count=3, accuracy_spread=0.02, int8_drop=0.01)
    targets = get_calibration_targets(task.calibrate)
    metrics = Metrics(targets=targets, test=test, validation=test, folds=folds, device=device)
    sizes = dict.fromkeys(SPLITS, ClassSize(recordings=4, groups=4, minutes=0.2))
    classes = dict.fromkeys(corpus.index.classes, sizes)
    data = DataSummary(classes=classes, sources={}, unusable=0, duplicates=0)
    data.not_held_out = NOT_HELD_OUT if name == "motion" else {}
    details = compute_metric_details(predictions)
    quantization = QuantizationMetrics(float_accuracy=0.5, int8_accuracy=0.5)
    gates = check_gates(task, metrics, details, quantization, [4] * len(classes))
    verification = Verification(
        subject="",
        model=ModelParity(oracle="reference"),
        front_end_errors={"reference": 1},
        missed_gates=[gate.failure for gate in gates if gate.status == "missed"],
        gates=gates,
    )
    for record, path in (
        (metrics, paths.metrics),
        (verification, paths.verification),
        (details, paths.details),
        (bundle.interface, paths.interface),
        (bundle.decision, paths.decision),
        (data, paths.data_summary),
        (quantization, paths.quantization),
        (analyze_errors(corpus, corpus, corpus, bundle, runtime), paths.error_analysis),
    ):
        record.save(path)
    write_file(paths.curves, TaskPaths.from_task(name, ROOT).curves.read_bytes())


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    """Has a report in which kws misses every quality gate, and birds exceeds its RAM budget."""
    directory = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        params, inputs = load_params(), {name: create_task(name) for name in REPORTED_TASKS}
        small_board = params.get_task("birds").board.model_copy(update={"ram_bytes": 100})
        overrides = {
            "kws": {"verify": STRICT_GATES},
            "birds": {"verify": VerifyParams(**NO_GATES), "board": small_board},
            "motion": {"verify": VerifyParams(**NO_GATES)},
        }
        tasks = {name: params.get_task(name).model_copy(update=overrides[name]) for name in inputs}
        patch.setattr(type(params), "get_task", lambda _, name: tasks[name])
        patch.chdir(directory)
        for name, task in tasks.items():
            write_stage_outputs(name, task, *inputs[name])
        write_file(REPORT_PATH, render_report(params))
    return directory


@pytest.fixture
def page(browser, project_directory):
    """The report at a phone's size. Any console message or network request fails the test."""
    page, messages, requested_urls = (
        browser.new_page(viewport={"width": 360, "height": 740}),
        [],
        [],
    )
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_url := (project_directory / REPORT_PATH).as_uri())
    yield page
    page.close()
    assert not messages
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_url]


@pytest.mark.parametrize("width", [360, 1280])
def test_page_has_no_horizontal_overflow(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    script = (
        "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).map(node => node.id)"
    )
    assert page.locator("section").evaluate_all(script) == []


def test_page_is_under_2_mb(project_directory):
    assert (project_directory / REPORT_PATH).stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("name", "expected_headlines", "missed_gates"),
    [
        (
            "kws",
            ["Within budget", "Not exported"],
            ["Balanced accuracy", "Recall", "False alarms per hour"],
        ),
        ("birds", ["Over budget", "Not exported"], ["RAM, bytes"]),
        ("motion", ["Within budget", "Exported with warnings"], []),
    ],
)
def test_summary_lists_missed_gates(page, name, expected_headlines, missed_gates):
    cards = page.locator(f"#{name} .summary-card")
    assert cards.locator("strong").all_text_contents()[2:] == expected_headlines
    rows = page.locator(f"#{name} .gates tr:has(.missed) td:first-child")
    assert rows.all_text_contents() == missed_gates
    assert all(gate in cards.last.text_content() for gate in missed_gates)


def test_page_marks_metrics_that_are_not_held_out(page):
    assert "were held out" not in page.locator("main").text_content()
    assert "not held out" not in page.locator("#kws").text_content().lower()
    assert page.locator("#motion .summary-card span").first.text_content().endswith("not held out")
    note = page.locator("#motion .note").first.text_content()
    assert f"for “{MARKUP_LABELS[1]}”, its recordings are one session" in note


def test_model_card_and_printed_summary_mark_metrics_that_are_not_held_out(
    project_directory, monkeypatch, capsys
):
    params = load_params().model_copy(update={"tasks": ["motion"]})
    monkeypatch.chdir(project_directory)
    monkeypatch.setattr(report, "REPORT_PATH", project_directory / "motion.html")
    report.main(params)
    for text in (render_model_card("motion"), capsys.readouterr().out):
        assert "its recordings are one session" in text
        assert re.search(r"Balanced accuracy.*%\); not held out", text)
        assert "were held out" not in text
    assert "<img" not in render_model_card("motion")
    assert "were held out" in render_model_card("kws")


def test_slider_updates_metrics_and_resets(page, project_directory):
    sweep = ErrorAnalysis.load(TaskPaths.from_task("kws", project_directory).error_analysis).sweep
    panel = page.locator("#kws .sweep")

    def read_state():
        keys = "recall", "false_alarm_count"
        texts = [panel.locator(f"[data-metric={key}]").inner_text() for key in keys]
        return *texts, panel.locator(".cursor").get_attribute("cy")

    initial_state, point = read_state(), sweep.stops[sweep.chosen]
    assert initial_state[:2] == (f"{point.recall:.1%}", str(point.false_alarms))
    panel.locator("input").press("End")
    assert read_state()[:2] == ("0.0%", "0")
    assert all(new != old for new, old in zip(read_state(), initial_state, strict=True))
    panel.locator("button").click()
    assert read_state() == initial_state


def test_markup_in_labels_and_file_names_is_escaped(page):
    plot = page.locator("#kws .embedding")
    assert plot.locator("button").all_text_contents() == MARKUP_LABELS
    assert page.locator("#kws .example code").first.text_content().startswith(MARKUP_LABELS[0])
    plot.locator("circle").last.click()
    assert plot.locator("[role=status]").text_content().startswith(MARKUP_LABELS[0])
    assert page.locator("script").count() == 1
    assert page.evaluate("window.injected") is None


def test_embedding_plot_highlights_selected_class(page):
    page.locator("#birds .embedding button").last.click()
    titles = page.locator("#birds .embedding circle:not(.dimmed) title").all_text_contents()
    assert len(titles) == 3
    assert all(": species_63" in title for title in titles)


def test_error_examples_have_audio_spectrogram_or_acceleration_plot(page):
    player = page.locator("#kws audio").first
    player.click(position={"x": 1, "y": 1}, force=True)  # playback requires a user gesture
    assert 1 < player.evaluate("audio => audio.play().then(() => audio.duration)") < 2
    assert page.locator("#kws .example img").first.evaluate("image => image.naturalWidth") == 240
    assert page.locator("#motion .example").first.locator(".trace polyline").count() == 3
