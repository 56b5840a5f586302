"""Files that describe a model from beside it."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

from ....tools import InputError
from ...job import Job
from ..card import card_fields
from .esri import read_emd
from .exporters import read_geoai, read_mmdeploy, read_processor, read_transformers
from .mlm import read_mlm
from .statement import Statement, check_size, parse_json, read_json, translate


def sidecar_path(model: Path) -> Path:
    return model.with_suffix(".json")


def sidecar_paths(model: Path) -> list[Path]:
    """The descriptions that bear a model's name, weakest first."""
    paths = (model.with_suffix(".emd"), model.with_name(f"{model.name}.json"), sidecar_path(model))
    return [path for path in paths if path.is_file()]


def statements_beside(model: Path, input_name: str) -> list[Statement]:
    """An exporter's own files have fixed names, so they count only for a model that it made."""
    made_by: dict[str, Any] = {}
    if input_name == "pixel_values":
        made_by = {"config.json": read_transformers, "preprocessor_config.json": read_processor}
    elif model.stem == "end2end":
        made_by = {"pipeline.json": read_mmdeploy}
    folder = model.parent
    if folder.name == "onnx" and not any((folder / name).is_file() for name in made_by):
        folder = folder.parent  # as on the Hugging Face hub
    exported = [
        translate(read, read_json(folder / name), name)
        for name, read in made_by.items()
        if (folder / name).is_file()
    ]
    return exported + [read_description(path) for path in sidecar_paths(model)]


def read_description(path: Path) -> Statement:
    """One of our cards or part of one, an Esri or STAC MLM description, or GeoAI's sidecar."""
    document = _emd_inside(path) if path.suffix.lower() == ".dlpk" else read_json(path)
    keys = document.keys() if isinstance(document, dict) else set()
    if path.suffix.lower() in (".emd", ".dlpk") or "ModelType" in keys:
        return translate(read_emd, document, path.name)
    if keys & {"stac_version", "properties", "mlm:input"}:
        return translate(read_mlm, document, path.name)
    if keys & {"id2label", "input_height"}:
        return translate(read_geoai, document, path.name)
    return Statement(path.name, card_fields(document, str(path)))


def _emd_inside(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.filename.lower().endswith(".emd"):
                    check_size(member.file_size, path)
                    return parse_json(archive.read(member), f"{member.filename} in {path}")
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    raise InputError(f"{path} holds no .emd description.")


def warn_of_sidecars(new_model: Path, job: Job, used: str | None = None) -> None:
    for sidecar in sidecar_paths(new_model):
        if not (used and sidecar.samefile(used)):
            job.warn(f"{sidecar} lies beside the new model, and overrides its card.")
