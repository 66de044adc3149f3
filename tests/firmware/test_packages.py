"""The ESP-IDF components and Arduino libraries, extracted and built on the host."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from functools import cache
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.readers import stream_segments
from pipeline.export.exporter import build_arduino_zip
from pipeline.export.library import DetectorLibrary
from pipeline.params.task import load_params
from pipeline.project.repository import install_files
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from support.paths import ROOT, SUPPORT
from support.projects import Project
from support.system_packages import require_program
from support.tools import run_tool

TASKS = ("kws", "motion")
WARNING_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
C_COMPILER = ["cc", "-std=c99", *WARNING_FLAGS]
CPP_COMPILER = ["c++", "-std=c++17", *WARNING_FLAGS, f"-I{SUPPORT / 'arduino'}", "-xc++"]


def capture_output(*command, **options):
    return subprocess.check_output(command, encoding="utf-8", timeout=120, **options)


def run_tinyml(project, *arguments):
    result = project.run(sys.executable, "-m", "pipeline.cli", *arguments, "--json")
    return json.loads(result.stdout)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def extract_library(zip_file, output_directory):
    with ZipFile(zip_file) as archive:
        archive.extractall(output_directory)
        (library_name,) = {name.split("/")[0] for name in archive.namelist()}
    return output_directory / library_name


def compile_library(directory, *flags):
    """Compile as Arduino does: every C file under src/, with only src/ on the include path."""
    source_paths = sorted(directory.glob("src/**/*.c"))
    flags = [*flags, f"-I{directory / 'src'}", "-r", "-nostdlib", f"-o{directory}.o"]
    capture_output(*C_COMPILER, *flags, *source_paths)
    return directory


def link_program(compiler, source_paths, library_directories, output_directory):
    includes = [f"-I{directory / 'src'}" for directory in library_directories]
    objects = [f"{directory}.o" for directory in library_directories]
    require_program("g++" if compiler is CPP_COMPILER else "gcc", compiler[0])
    program_path = output_directory / "program"
    capture_output(*compiler, *source_paths, "-xnone", *includes, *objects, f"-o{program_path}")
    return program_path


def run_sketch(library_directory, samples_path, output_directory):
    source_paths = [library_directory / "examples/Detect/Detect.ino", SUPPORT / "arduino/main.cpp"]
    program_path = link_program(CPP_COMPILER, source_paths, [library_directory], output_directory)
    with samples_path.open("rb") as file:
        return capture_output(program_path, stdin=file).splitlines()


def replace_in_file(path, pattern, replacement):
    text, match_count = re.subn(pattern, replacement, path.read_text("utf-8"), count=1)
    assert match_count, f"{path} has no match for {pattern}"
    path.write_text(text, "utf-8")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Installed as by `tinyml new`, with the committed models, after `tinyml headers`."""
    project = Project(tmp_path_factory.mktemp("project"))
    install_files(project.root)
    shutil.copy(ROOT / "params.yaml", project.root)
    for name in ("models", "reports"):
        shutil.copytree(ROOT / name, project.root / name)
    assert "dist/kws" in run_tinyml(project, "headers")["packages"]
    return project


@pytest.fixture(scope="module")
def arduino_libraries(project, tmp_path_factory):
    """The directory of each task's compiled library."""
    directory = tmp_path_factory.mktemp("libraries")
    paths = {task: project.root / f"dist/{task}/{task}_detector_arduino.zip" for task in TASKS}
    return {task: compile_library(extract_library(paths[task], directory), "-Os") for task in TASKS}


@pytest.fixture
def copy_component(project, tmp_path):
    return lambda task: shutil.copytree(
        project.root / f"dist/{task}/{task}_detector", tmp_path / f"{task}_detector"
    )


@pytest.fixture(scope="module")
def sample_paths(signals):
    """Each task's signal as a file of raw int16."""
    paths = {task: signals[task].with_suffix(".raw") for task in TASKS}
    for task, path in paths.items():
        segments = stream_segments(signals[task], Bundle.load(task).interface.sensor)
        np.concatenate([block for _, blocks in segments for block in blocks]).tofile(path)
    return paths


@pytest.fixture(scope="module")
def detect_events(project, signals):
    """Returns the events of `tinyml detect` on a task's signal."""

    @cache
    def detect_events(task):
        events = run_tinyml(project, "detect", task, signals[task])["events"]
        assert events, f"expected events in {signals[task]}"
        return [(e["label"], e["start_s"], e["end_s"], e["score"]) for e in events]

    return detect_events


@pytest.fixture
def run_packages(sample_paths, tmp_path):
    """Returns the status line that packages_main.c prints, and each task's events."""

    def run_packages(compiler, *directories):
        program_path = link_program(compiler, [SUPPORT / "packages_main.c"], directories, tmp_path)
        status, *lines = capture_output(program_path, *sample_paths.values()).splitlines()
        events = {task: [] for task in TASKS}
        for task, label, start_ms, end_ms, score in (line.split("\t") for line in lines):
            events[task].append((label, int(start_ms) / 1000, int(end_ms) / 1000, float(score)))
        return status, events

    return run_packages


def test_two_libraries_in_cpp_match_detect_command(arduino_libraries, run_packages, detect_events):
    status, events = run_packages(CPP_COMPILER, *arduino_libraries.values())
    assert status == "2 started: portable, portable"
    assert events == {task: detect_events(task) for task in TASKS}


def test_components_use_simd_kernels_only_if_golden_vectors_match(
    copy_component, run_packages, detect_events
):
    directories = [*map(copy_component, TASKS)]
    kernels_path = directories[1] / "src/private/kernels_simd.c"
    stub = "static void run_stub(const tinyml_conv *l, int8_t *a, int32_t r) { (void)l; *a = r; }\n"
    replace_in_file(kernels_path, "= tinyml_run_conv_simd", "= run_stub")
    replace_in_file(kernels_path, "(?=TINYML_DEFINED const)", stub)
    for directory in directories:
        compile_library(directory, "-O1", "-DTINYML_VECTOR")
    status, events = run_packages(C_COMPILER, *directories)
    assert status == "2 started: vector, portable"
    assert events == {task: detect_events(task) for task in TASKS}


def test_detector_with_golden_vector_mismatch_reports_no_events(
    arduino_libraries, copy_component, run_packages, detect_events
):
    directory = copy_component("motion")
    replace_in_file(directory / "src/private/golden_vectors.h", r"0x\w{8}", "0")
    status, events = run_packages(C_COMPILER, arduino_libraries["kws"], compile_library(directory))
    assert status == "1 started: portable, none"
    assert events == {"kws": detect_events("kws"), "motion": []}


@pytest.mark.parametrize(
    ("task", "settings"),
    [("kws", "clock 42, data 41, 16000 Hz"), ("motion", "8 g at 208 Hz, 1000 dps at 208 Hz")],
)
def test_sketch_labels_match_detect_command(
    arduino_libraries, sample_paths, detect_events, tmp_path, task, settings
):
    labels = [label for label, *_ in detect_events(task)]
    assert run_sketch(arduino_libraries[task], sample_paths[task], tmp_path) == [settings, *labels]


@pytest.mark.parametrize(
    ("name", "gyro_range_dps", "expected_setting"), [("string", 250, 245), ("task", 0, -1)]
)
def test_sketch_supports_unusual_labels_task_names_and_ranges(
    sample_paths, tmp_path, name, gyro_range_dps, expected_setting
):
    bundle = Bundle.load("motion")
    sensor = bundle.interface.sensor.model_copy(update={"gyro_range_dps": gyro_range_dps})
    suffix = f' tinyml_listen {name}_task "*/ %s ??/ {{{{ é }}}} #include "tinyml/\\'
    classes = [label + suffix for label in bundle.interface.classes]
    interface = bundle.interface.model_copy(update={"sensor": sensor, "classes": classes})
    bundle = replace(bundle, name=name, interface=interface)
    runtime = Runtime(name, bundle.generate_sources())
    (content,) = build_arduino_zip(DetectorLibrary.from_bundle(bundle)).values()

    signal = np.fromfile(sample_paths["motion"], np.int16).reshape(-1, 6)
    signal[:, 3:] = signal[:, 3:].clip(-10 * gyro_range_dps, 10 * gyro_range_dps)
    labels = [event.label for event in runtime.detect_events([signal])[0]]
    assert set(labels) & set(classes)
    directory = compile_library(extract_library(BytesIO(content), tmp_path))
    settings = f"8 g at 208 Hz, {expected_setting} dps at 208 Hz"
    assert run_sketch(directory, sample_paths["motion"], tmp_path) == [settings, *labels]


@pytest.mark.parametrize("task", TASKS)
def test_both_packages_contain_same_detector_model_card_and_license(
    project, arduino_libraries, copy_component, task
):
    library, component = read_files(arduino_libraries[task]), read_files(copy_component(task))
    assert {path for path in library if library[path] != component.get(path)} == {
        "library.properties",
        "examples/Detect/Detect.ino",
    }
    assert component["LICENSE"] == (ROOT / "LICENSE").read_bytes()
    assert component["MODEL_CARD.md"] == project.read_export(task)["MODEL_CARD.md"]


@pytest.mark.parametrize("task", TASKS)
def test_library_follows_arduino_specification(arduino_libraries, task):
    directory = arduino_libraries[task]
    lines = (directory / "library.properties").read_text("utf-8").splitlines()
    fields = dict(line.split("=", 1) for line in lines)
    assert fields.keys() >= {"version", "author", "maintainer", "sentence", "paragraph", "url"}
    assert fields["name"] == directory.name == f"{task}_detector"
    assert [path.name for path in directory.glob("src/*.h")] == [fields["includes"]]


def read_archive(path):
    with tarfile.open(path) as archive:
        members = (member for member in archive if member.isfile())
        return {m.name.removeprefix("./"): archive.extractfile(m).read() for m in members}


def test_component_manager_packs_the_whole_component(copy_component, tmp_path):
    directory = copy_component("motion")
    expected = read_files(directory)
    run_tool("compote", "manifest", "lint", cwd=directory)
    arguments = "component", "pack", "--name", "motion_detector", "--dest-dir", tmp_path
    run_tool("compote", *arguments, cwd=directory)
    packed = read_archive(tmp_path / "motion_detector_1.0.0.tgz")
    assert packed.keys() == expected.keys()
    replace_in_file(directory / "idf_component.yml", '"1.0.0"', '"one"')
    run_tool("compote", "manifest", "lint", cwd=directory, fails=True)


def test_platformio_packs_the_whole_library(arduino_libraries, tmp_path):
    directory = shutil.copytree(arduino_libraries["motion"], tmp_path / "library")
    run_tool("pio", "pkg", "pack", "--output", tmp_path, cwd=directory)
    assert read_archive(tmp_path / "motion_detector-1.0.0.tar.gz") == read_files(directory)
    replace_in_file(directory / "library.json", '"1.0.0"', '"one"')
    run_tool("pio", "pkg", "pack", cwd=directory, fails=True)


def test_version_parameter_reaches_header_and_manifests(project, tmp_path):
    copy = project.copy(tmp_path / "copy")
    replace_in_file(copy.root / "params.yaml", r"version: 1\.0\.0", "version: 2.10.3")
    run_tinyml(copy, "headers")
    library = extract_library(copy.root / "dist/motion/motion_detector_arduino.zip", tmp_path)
    files = read_files(library) | read_files(copy.root / "dist/motion/motion_detector")
    assert {path for path in files if b"2.10.3" in files[path]} == {
        "idf_component.yml",
        "library.json",
        "library.properties",
        "src/motion_detector.h",
    }


@pytest.mark.parametrize("version", ["2", "1.10", "v1.0.0", "01.0.0", '"1.0.0\\n"'])
def test_invalid_version_is_rejected(tmp_path, monkeypatch, version):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "params.yaml").read_text("utf-8")
    (tmp_path / "params.yaml").write_text(text.replace("1.0.0", version, 1), "utf-8")
    with pytest.raises(PipelineError, match=r"motion\.version.*three numbers"):
        load_params()


def test_name_too_long_for_arduino_is_rejected():
    with pytest.raises(PipelineError, match="shorten the task's name"):
        build_arduino_zip(
            DetectorLibrary.from_bundle(replace(Bundle.load("motion"), name="n" * 55))
        )


def test_export_is_reproducible_in_another_directory_and_removes_stale_files(project, tmp_path):
    copy = project.copy(tmp_path / "copy")
    (copy.root / "dist/kws/kws_detector/src/stale.c").touch()
    run_tinyml(copy, "headers")
    assert read_files(copy.root / "dist") == read_files(project.root / "dist")
    copy.run("git", "init")
    assert copy.run("git", "check-ignore", "dist").stdout == "dist\n"
