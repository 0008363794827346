"""A report: sections of text, tables and pictures, written as one self-contained page."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from .. import __version__
from ..io.atomic import atomic_write, refuse_to_overwrite


def encode_image(pixels: np.ndarray, image_format: str = "PNG") -> bytes:
    """The file for levels from 0 to 255, rounded and clipped."""
    buffer = BytesIO()
    Image.fromarray(np.clip(pixels, 0, 255).round().astype(np.uint8)).save(buffer, image_format)
    return buffer.getvalue()


@dataclass
class Picture:
    filename: str
    png: bytes
    caption: str
    wide: bool = False  # takes a whole row of the page, not half

    @property
    def data_url(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass
class Section:
    title: str
    text: str
    header: Sequence[str]
    table: Sequence[Sequence[str]]
    pictures: Sequence[Picture]
    other_files: dict[str, bytes] = field(default_factory=dict)


def write_report(
    folder: Path, title: str, sections: Sequence[Section], credit: str, inputs: Iterable[Path]
) -> Path:
    """Write the pictures and then report.html, sparing the inputs. Returns the page's path."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title, sections=sections, credit=credit, version=__version__
    )
    files: dict[str, bytes] = {}
    for section in sections:
        files |= {picture.filename: picture.png for picture in section.pictures}
        files |= section.other_files
    files["report.html"] = page.encode(errors="replace")
    refuse_to_overwrite(inputs, [folder / name for name in files])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    return folder / "report.html"
