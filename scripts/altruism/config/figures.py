"""The `figures` section of the config, and the files that make up one figure."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator
lazy import matplotlib
lazy import matplotlib.style as matplotlib_style

from altruism.config.ranges import Section
from altruism.parameters import INTEGER, NUMBER

ImageFormat = Literal["png", "pdf", "svg"]

_CAPTION_SUFFIX = ".caption.txt"
_DATA_SUFFIX = ".data.csv"
_PREVIEW_PNG_SUFFIX = ".preview.png"
_PREVIEW_PDF_SUFFIX = ".preview.pdf"


class FigureFiles(NamedTuple):
    """The files of one figure. The report uses `preview` and `vector`, whatever `formats` is."""

    images: tuple[Path, ...]
    caption: Path
    data: Path
    preview: Path
    vector: Path  # A PDF, which is one of `images` if `formats` includes it.

    @property
    def paths(self) -> list[str]:
        """Every file once, for the output of a rule."""
        files = (*self.images, self.caption, self.data, self.preview, self.vector)
        return [str(path) for path in dict.fromkeys(files)]

    @classmethod
    def from_paths(cls, paths: Iterable[str | Path]) -> Self:
        """The inverse of `paths`."""
        files = [Path(path) for path in paths]
        index = next(i for i, path in enumerate(files) if path.name.endswith(_CAPTION_SUFFIX))
        vector = next(path for path in files if path.suffix == ".pdf")
        return cls(tuple(files[:index]), files[index], files[index + 1], files[index + 2], vector)


def _normalize_formats(value: object) -> object:
    """Accept one format without a list, and upper case."""
    formats = value if isinstance(value, list | tuple) else [value]
    return [item.lower() if isinstance(item, str) else item for item in formats]


class FigureSettings(Section):
    """The size, style and file formats of every figure."""

    width_mm: Annotated[float, Field(ge=80, le=500), NUMBER] = Field(
        180, description="The width in millimetres; text keeps its size in points"
    )
    style: str | None = Field(None, description="The name of a Matplotlib style")
    rc_params: dict[str, object] = Field(
        {}, description="Matplotlib rcParams, which take precedence over `style`"
    )
    formats: Annotated[
        list[ImageFormat],
        Field(min_length=1),
        BeforeValidator(_normalize_formats, json_schema_input_type=list[ImageFormat] | ImageFormat),
    ] = Field(["png", "pdf"], description="The file formats")
    dpi: Annotated[int, Field(ge=50, le=1200), INTEGER] = Field(
        300, description="The resolution of PNG files, in dots per inch"
    )
    titles: bool = Field(True, description="Whether to draw each figure's title and `label`")

    @field_validator("style")
    @classmethod
    def _validate_style(cls, style: str | None) -> str | None:
        if style is None or style == "default" or style in matplotlib_style.available:
            return style
        raise ValueError(
            f"unknown Matplotlib style. Use one of {', '.join(matplotlib_style.available)}, "
            "or put your own settings under `figures.rc_params`"
        )

    @field_validator("rc_params")
    @classmethod
    def _validate_rc_params(cls, rc_params: dict[str, object]) -> dict[str, object]:
        for key, value in rc_params.items():
            if key not in matplotlib.RcParams.validate:
                raise ValueError(f"`{key}` is not a Matplotlib rcParam, such as `font.size`")
            matplotlib.RcParams({key: value})  # Raises ValueError for an invalid value.
        return rc_params

    def get_files(self, stem: str | Path) -> FigureFiles:
        """The files of the figure whose path without a suffix is `stem`."""
        return FigureFiles(
            images=tuple(Path(f"{stem}.{suffix}") for suffix in dict.fromkeys(self.formats)),
            caption=Path(f"{stem}{_CAPTION_SUFFIX}"),
            data=Path(f"{stem}{_DATA_SUFFIX}"),
            preview=Path(f"{stem}{_PREVIEW_PNG_SUFFIX}"),
            vector=Path(f"{stem}{'.pdf' if 'pdf' in self.formats else _PREVIEW_PDF_SUFFIX}"),
        )
