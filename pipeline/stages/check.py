"""Lists and inspects a task's recordings."""

from pipeline.common.paths import RAW_DIRECTORY, TaskPaths
from pipeline.datasets.audit.checks import (
    audit_recordings,
    require_usable_recordings,
    select_primary_audit,
)
from pipeline.datasets.catalog import list_recordings
from pipeline.params.task import ProjectParams
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    layouts = {source: params.sources[source].layout for source in task.data.sources}
    catalog = list_recordings(RAW_DIRECTORY, task.data, layouts)
    manifest, audit = audit_recordings(catalog, RAW_DIRECTORY, task.data.sensor, layouts)
    audit.save(paths.audit)
    for reason, count in audit.left_out.items():
        print(f"skipped {count} of {reason}")
    print(
        f"{audit.files} paths, {len(audit.problems)} with problems, "
        f"{len(audit.duplicates)} sets of duplicates: see {paths.audit}"
    )
    classes = [name for name in task.data.classes if name not in task.data.optional_classes]
    require_usable_recordings(audit, task.check, classes)
    if manifest.auxiliary_sources:
        require_usable_recordings(select_primary_audit(audit, manifest), task.check, [])
    manifest.save(paths.manifest)


if __name__ == "__main__":
    run_stage(main)
